// Formulas on the last two axes of an array, which hold its matrices.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// All but the last two extents.
Shape batch_of(const Shape& shape);
Shape product_shape(const Shape& a, const Shape& b);

/// The transpose, and the conjugate transpose.
Formula swapped(Formula matrices);
Formula adjoint_of(Formula matrices);
/// The column minus the row, as a matrix of i64.
Formula diagonal_numbers(std::int64_t rows, std::int64_t columns);
/// Keeps the elements for which `relation(column - row, diagonal)` holds, and zeroes the rest.
Formula masked(const Formula& matrices, Op relation, std::int64_t diagonal);
Formula identity_matrix(Type type, std::int64_t rows, std::int64_t columns);

}  // namespace weft::detail
