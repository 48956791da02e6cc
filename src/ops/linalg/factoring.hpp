// Factorings and solves as nodes. All matrices here have one batch axis, and one of BLAS's types.
#pragma once

#include "ops/matmul/products.hpp"

namespace weft::detail {

/// What becomes of each operand that the routine writes; see `Factoring`. To the graph a
/// column-major matrix is its transpose. Operand 1, the status, is added here.
Formulas factored(const Factoring& routine, Formulas operands);
/// For an operand that a routine only writes.
inline Formula blank(Type type, const Shape& shape) {
  return plain_node(node::Undef{}, type, shape, {});
}

/// The column-major factors, and the pivots.
Formulas lu_factors(const Formula& a);
/// For each of so many rows, the row of the factors that the pivots take it to, as i64.
Formula pivoted_rows(const Formula& pivots, std::int64_t rows);

/// With a derivative by `a` and `b`. `factors` are those of `a`, or none if it is triangular.
Formula solved(const Factoring& routine, const Formula& a, const Formula& b,
               const Formulas& factors);
/// The lower factor, with a derivative, and the status.
Formulas cholesky_of(const Formula& a);

/// The same truths, one for each matrix. Using them reports the first that holds as a LinalgError:
/// "<operation>: the matrix <fault>".
Formula reported(const Formula& is_bad, const char* operation, const char* fault);

Formula diagonals_of(const Formula& matrices);

}  // namespace weft::detail
