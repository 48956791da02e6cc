// Two turns of a loop in one body.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// For the function's long loops of formulas and reductions whose state has at most `max_bytes`. A
/// turn that cannot work in place then hands its state to the next with no copy, and the two fuse.
Function unrolled_by_two(const Function& function, std::int64_t max_bytes);

}  // namespace weft::detail
