// Contracts products and sums into `fma`. It is done here rather than by each compiler, so that all
// devices round alike.
#pragma once

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Contracts a floating product whose only use is a sum, unless the other term holds a product too.
/// Rounding one of two products breaks their symmetry: `a * a - b * b` must be 0 for equal numbers,
/// or its root may be NaN. Only a running total, `total += a * b`, is contracted at each step.
void fuse_multiply_add(Kernel& kernel);

}  // namespace weft::detail::ir
