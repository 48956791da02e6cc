// Lets primitives take the formulas around them into their own kernels.
#pragma once

#include "core/target.hpp"
#include "graph/function.hpp"

namespace weft::detail {

/// Offers each primitive its neighbours, through `OpDef::fuse`. Bodies are not entered.
Function with_fused_primitives(const Function& function, Device device, const Target& target,
                               bool is_statement);

}  // namespace weft::detail
