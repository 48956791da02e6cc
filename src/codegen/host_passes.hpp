// Rewrites a kernel so that one host thread can run a whole group.
#pragma once

#include "codegen/ir.hpp"
#include "core/target.hpp"

namespace weft::detail::ir {

/// Wraps a group's code in a loop over its items, turns shuffles into array accesses, and turns
/// math in loops over lanes into vector calls. Then it splits the loops wherever lanes synchronise.
void lower_for_host(Kernel& kernel, const Target& target);

/// Splits the `lanes` or `items` loop at each barrier and vector call inside it, and returns its
/// replacement. Control flow around a split must be the same for all lanes. Values that are live
/// across a split are spilled to arrays with one element for each lane.
Block split_at_barriers(Kernel& kernel, Id loop);

}  // namespace weft::detail::ir
