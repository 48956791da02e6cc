// Errors in the data as a result, since StableHLO has no other way to report one.
#pragma once

#include "graph/function.hpp"
#include "support/for_parts.hpp"

namespace weft::detail {

/// If the function checks its data, the same with one more result: its status word, a 0-d u64 as in
/// `core/reports.hpp`. Its loops then end at the first fault.
WEFT_FOR_PARTS Function with_status(const Function& function);

}  // namespace weft::detail
