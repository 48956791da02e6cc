// Moves the slices that a while_loop reads in every iteration out of that loop.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// The derivative of a while_loop replays it, and so needs all its operands. After this pass an
/// enclosing loop stores only the slices, and not the arrays that they come from. The function
/// must not print.
Function with_reads_hoisted(const Function& function);

}  // namespace weft::detail
