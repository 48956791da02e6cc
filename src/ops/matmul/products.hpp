// The matrix product operation.
#pragma once

#include "graph/op_def.hpp"
#include "graph/side_formula.hpp"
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

/// How a product was selected to run.
struct ProductCall {
  bool by_library;
  bool allows_tf32;
  bool may_leave_library;  ///< for Weft's own kernel, where that can take the consumer too
  Addends adds = {};
};

/// A product of operands of one rank, by the device's BLAS or else by Weft's own kernel. If
/// their types differ, `b` is the complex one. The operands are `a`, `b` and any addends.
Formula product_call(Formulas operands, const ProductCall& call);
/// Whether a product can take the matrices with their present layout.
bool suits_product(const BufferRef& matrices);
/// Whether matrices that suit a product also consist of aligned vectors, as tensor cores need.
bool has_aligned_vectors(const BufferRef& matrices);

/// The product together with what follows it, where that is faster than storing the product.
std::optional<Substitution> fused_product(const Formula& node, const ProductCall& call,
                                          const Neighbours& around);

enum class Lines : std::uint8_t { none, rows, columns };

/// What Weft's own kernel does with the elements of a product.
struct Epilogue {
  Side consumer;
  /// If set, each of these lines of the consumer's values is reduced, instead of being stored.
  Lines reduces = Lines::none;
  Reduction reduction = Reduction::sum;
  Shape reduced_shape = {};  ///< has an element for each line of the batch
  Side result = consumer;    ///< the consumer of the reduction, or else `consumer` again
};

/// Weft's own kernel. The buffers are those of `OpDef::schedule`, and begin with `a` and `b`.
void schedule_tiled_product(const Epilogue& epilogue, const std::vector<BufferRef>& buffers,
                            const Target& target, Plan& plan);

/// The extents of the part of a product that Weft's kernel computes at once, padding included.
struct ProductTile {
  int rows, columns;
};
ProductTile cpu_tile_of(Type type, const Target& target);
int gpu_tile_side(Type type, std::int64_t rows, std::int64_t columns);
/// Whether Weft's own kernel on the CPU is faster than a BLAS, for a product of this shape.
bool beats_host_blas(Type type, const Shape& shape, std::int64_t depth);

}  // namespace weft::detail
