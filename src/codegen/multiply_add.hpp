// Contracts products and sums into `fma`. Weft does this itself, instead of leaving it to each
// compiler, so that all devices round alike.
#pragma once

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Contracts a floating product whose only use is a sum, unless the other term contains a product
/// too. Rounding only one of two products breaks their symmetry: `a * a - b * b` must be 0 for
/// equal numbers, or its root may be NaN. A running total, `total += a * b`, is still contracted.
void fuse_multiply_add(Kernel& kernel);

}  // namespace weft::detail::ir
