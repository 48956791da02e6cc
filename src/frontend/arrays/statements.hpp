// Where every statement ends: in this thread's trace, or else on a device.
#pragma once

#include "exec/execute.hpp"
#include "support/for_parts.hpp"

namespace weft::detail {

/// `what` begins the message of the TraceError.
WEFT_FOR_PARTS void refuse_while_tracing(const char* what);

/// As `execute`.
void run_statement(const Tensor& destination, const Formula& formula);

/// As `execute_together`.
std::vector<Tensor> evaluate_together(const std::vector<Formula>& results, Place place);

}  // namespace weft::detail
