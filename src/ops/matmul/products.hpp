// Products of matrices, dense and sparse.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Of (..., m, k) and (..., k, n), which have one type and whose batch axes broadcast.
Formula matrix_product(Formula a, Formula b, const ProductMethod& method);
/// Whether that product is a plain formula: bound by memory, or too small for a GPU's tiles.
bool is_thin_product(const Shape& a, const Shape& b, bool has_groups);

/// A matrix in compressed rows. Its positions are never outside it, and each occurs once.
struct SparseRows {
  Formula starts;  ///< one more than the rows
  Formula columns;
  Formula values;

  std::int64_t height() const { return starts->shape[0] - 1; }
  /// As i64, for each value.
  Formula rows() const;
};
/// `dense` is a matrix of the values' type.
Formula sparse_product(const SparseRows& matrix, const Formula& dense);
/// Adds each value, times row `from` of `dense`, to row `to` of a matrix of so many rows.
Formula scattered_product(const Formula& values, const Formula& dense, const Formula& from,
                          const Formula& to, std::int64_t rows);

// On the last two axes.
Formula swapped(Formula matrices);
Formula adjoint_of(Formula matrices);
/// Column less row, as a matrix of i64.
Formula diagonal_numbers(std::int64_t rows, std::int64_t columns);
/// Zero where `diagonal_numbers` does not stand in the relation to `diagonal`.
Formula masked(const Formula& matrices, Op relation, std::int64_t diagonal);
Formula identity_matrix(Type type, std::int64_t rows, std::int64_t columns);

/// All but the last two extents.
Shape batch_of(const Shape& shape);

}  // namespace weft::detail
