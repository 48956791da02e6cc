// The matrix product operation.
#pragma once

#include "ops/libraries.hpp"
#include "ops/matmul/matrices.hpp"

namespace weft::detail {

/// What the user has asked of a product, and of those in its derivative.
struct ProductOptions {
  bool allows_tf32 = false;
  Preference preference = preference_of(Setting::matmul);
};

/// Of (..., m, k) and (..., k, n), which have one type and whose batch axes broadcast.
Formula matrix_product(Formula a, Formula b, const ProductOptions& options = {});

}  // namespace weft::detail
