// Two turns of a loop in one body.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// For the function's long loops of formulas and reductions whose state has at most `most_bytes`. A
/// turn that cannot work in place then hands its state to the next with no copy, and the two fuse.
Function with_doubled_turns(const Function& function, std::int64_t most_bytes);

}  // namespace weft::detail
