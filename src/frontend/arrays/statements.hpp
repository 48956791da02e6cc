// Sends each statement to this thread's trace if there is one, or else to a device.
#pragma once

#include "exec/execute.hpp"
#include "support/for_parts.hpp"

namespace weft::detail {

/// `what` begins the message of the TraceError.
WEFT_FOR_PARTS void refuse_while_tracing(const char* what);

/// Records the statement, or calls `execute`.
void run_statement(const Tensor& destination, const Formula& formula);

/// Records the formulas, or calls `execute_together`.
std::vector<Tensor> evaluate_together(const std::vector<Formula>& results, Place place);

}  // namespace weft::detail
