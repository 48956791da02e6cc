// Writes short reductions as elementwise formulas.
#pragma once

#include "core/target.hpp"
#include "graph/function.hpp"

namespace weft::detail {

/// Replaces each reduction over a few planes of an array by a formula of those planes, which fuses
/// with its neighbours. The bodies of loops are left for their own plans.
Function with_short_reductions_unrolled(const Function& function, const Target& target);

}  // namespace weft::detail
