// The matrix product operation.
#pragma once

#include "graph/op_def.hpp"
#include "ops/libraries.hpp"
#include "ops/matmul/matrices.hpp"

namespace weft::detail {

/// The user's choices for a product, which the products in its derivative inherit.
struct ProductOptions {
  bool allows_tf32 = false;
  Preference preference = preference_of(Setting::matmul);
};

/// An operand in the type that a product of `type` takes. A real one stays real.
Formula as_factor(const Formula& x, Type type);

/// The product of (..., m, k) and (..., k, n), whose batch axes broadcast. They have one type, or
/// one is complex and the other has the type of its parts.
Formula matrix_product(Formula a, Formula b, const ProductOptions& options = {});

/// The product of operands of one rank, without a copy of a large one that has masked lines. Null
/// if neither is such an operand.
Formula thin_masked_product(const Formula& a, const Formula& b, const ProductOptions& options);

/// A product of operands of one rank, by the device's BLAS or else by Weft's own kernel. If
/// their types differ, `b` is the complex one.
Formula product_call(Formula a, Formula b, bool by_library, bool allows_tf32);
/// Weft's own kernel. On the CPU `b` must be row-major.
void schedule_tiled_product(const LibraryProduct& product, const std::vector<BufferRef>& buffers,
                            const Target& target, Plan& plan);

}  // namespace weft::detail
