// Jacobi's preconditioner.
#include <cmath>

#include "core/reports.hpp"
#include "ops/evaluation.hpp"
#include "support/text.hpp"
#include "weft/krylov.hpp"

namespace weft::detail {
namespace {

void require_square_for_jacobi(const Shape& shape) {
  if (shape.rank() != 2 || shape[0] != shape[1])
    throw ShapeError(
        text("jacobi: it takes a square matrix, and the shape is {}.", to_string(shape)));
}

}  // namespace

Formula diagonal_for_jacobi(const Formula& matrix) {
  require_square_for_jacobi(matrix->shape);
  return reindex(matrix, diagonal_map(matrix->shape, 0, 0, 1));
}

Tensor inverse_diagonal(const Shape& matrix, const Formula& diagonal) {
  require_square_for_jacobi(matrix);
  const std::uint64_t label = label_number(
      "jacobi: row {} (from 0) has 0 on the diagonal. Reorder the rows, or use another "
      "preconditioner.",
      Fault::matrix);
  const Formula row = choose(is_equal(diagonal, 0), iota(matrix[0]) + Term(1), 0);
  const Formula checked =
      make_node(node::Check{1, false, label}, Type::i64, row->shape, {row}, "jacobi");
  return evaluate(choose(is_less(checked, 0), double{NAN}, 1 / Term(diagonal)));
}

Formula with_scaled_rows(const Formula& factors, const Formula& x) {
  if (x->shape.empty() || x->shape[0] != factors->shape[0]) {
    throw ShapeError(text("jacobi: its matrix has {} rows, and it is applied to the shape {}.",
                          factors->shape[0], to_string(x->shape)));
  }
  return Term(laid_along(factors, 0, x->shape.rank())) * x;
}

}  // namespace weft::detail
