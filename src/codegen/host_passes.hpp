// Rewrites a kernel so that one host thread can run a whole group.
#pragma once

#include "codegen/ir.hpp"
#include "core/target.hpp"

namespace weft::detail::ir {

/// Wraps a group's code in a loop over its items, sends shuffles through an array and math in lane
/// loops to the vector library, and then cuts those loops wherever all lanes must have arrived.
void lower_for_host(Kernel& kernel, const Target& target);

/// Cuts the `lanes` or `items` loop `loop` at each barrier and vector call inside it, and returns
/// what replaces it. Control around a cut must be the same for all lanes. Values that live across
/// a cut move to arrays with an element a lane.
Block split_at_barriers(Kernel& kernel, Id loop);

}  // namespace weft::detail::ir
