// Unrolls loops by two.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Unrolls the long loops whose state has at most `max_bytes`, if they would copy that state or
/// hold only formulas and reductions. An iteration that cannot work in place then hands its state
/// to the next with no copy, and the two can fuse.
Function unrolled_by_two(const Function& function, std::int64_t max_bytes);

}  // namespace weft::detail
