// Formulas on the last two axes of an array, which hold its matrices.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// All but the last two extents.
Shape batch_of(const Shape& shape);

Formula swapped(Formula matrices);
Formula adjoint_of(Formula matrices);
/// The column minus the row, as a matrix of i64.
Formula diagonal_numbers(std::int64_t rows, std::int64_t columns);
/// Zero where `diagonal_numbers` does not stand in the relation to `diagonal`.
Formula masked(const Formula& matrices, Op relation, std::int64_t diagonal);
Formula identity_matrix(Type type, std::int64_t rows, std::int64_t columns);

}  // namespace weft::detail
