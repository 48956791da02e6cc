// The derivatives of the LU and QR factorisations.
#include <algorithm>
#include <cmath>

#include "ops/linalg/derivatives/rules.hpp"

namespace weft::detail {
namespace {

Formula leading(const Formula& x, std::int64_t rows, std::int64_t columns) {
  return part_along(part_along(x, 1, 0, rows), 2, 0, columns);
}

/// Appends columns of zeros.
Formula widened_to(const Formula& x, std::int64_t columns) {
  return concatenate({x, zeros_of(x->type, {x->shape[0], x->shape[1], columns - x->shape[2]})}, 2);
}

/// The most pivots that any live element of a matrix depends on, given the count for each element.
Formula pivots_needed(const Region& live, const Formula& counts) {
  const Formula needed = choose(live.mask(), counts, 0);
  return reduce(Reduction::max, needed, Axes{1, 2}, 0);
}

/// `x` times the inverse of the adjoint of an upper triangle. Beyond the `needed` pivots, the
/// columns of `x` are 0, so the triangle's are replaced, and may have zeros on the diagonal.
Formula over_adjoint(const Formula& x, const Formula& upper, const Formula& needed) {
  const std::int64_t size = upper->shape[1];
  const Formula regular =
      choose(is_less(iota(size), needed), upper, identity_matrix(upper->type, size, size));
  return adjoint_of(solved({Factoring::Kind::triangular_solve}, regular, adjoint_of(x)));
}

/// The cotangent of the first columns of a complete `q`.
///
/// It is a product of as many reflections as there are first columns, so `q - 1` has that rank, and
/// its last columns are its first ones times a matrix `x`. That fixes how the last columns turn.
/// There is no such `x` if a reflection was skipped, because its column was already triangular.
Formula through_reflections(const Formula& q, const Formula& g, std::int64_t rank) {
  const Complement parts(q, g, rank);
  const Formula one = identity_matrix(q->type, rank, rank);
  const Formula corner = leading(q, rank, rank) - one;
  const Formula pivots = call(Op::abs, diagonals_of(lu_factors(detach(corner))[0]));
  const Term is_regular =
      as_row(reduce(Reduction::all, is_less(std::sqrt(epsilon_of(q->type)), pivots), Axes{1}, 0));
  const Formula regular = choose(is_regular, corner, one);
  const Formula solution = solved({Factoring::Kind::lu_solve, true}, regular,
                                  adjoint_of(part_along(parts.first, 1, rank, q->shape[1])));
  const Formula x = choose(is_regular, solution, 0);
  const Formula turned = matrix_product(parts.by_turns, adjoint_of(x));
  return parts.by_first + 2 * matrix_product(parts.last, turned) -
         matrix_product(parts.first, matrix_product(x, turned)) +
         parts.nan_if_turned(call(Op::logical_not, is_regular));
}

}  // namespace

bool uses_complement(const Region& live, std::int64_t rank) {
  IndexMap first = identity_map(live.shape());
  first.shape[2] = rank;
  return live.shape()[2] > rank && !live.without(first).is_empty();
}

Complement::Complement(const Formula& basis, const Formula& g, std::int64_t rank)
    : first(part_along(basis, 2, 0, rank)), last(part_along(basis, 2, rank, basis->shape[2])) {
  const Formula by_last = part_along(g, 2, rank, basis->shape[2]);
  by_first =
      part_along(g, 2, 0, rank) - matrix_product(last, matrix_product(adjoint_of(by_last), first));
  by_turns = skew_part(matrix_product(adjoint_of(last), by_last));
  scale = largest_size(g) * std::sqrt(basis->shape[1]);
}

Formula Complement::nan_if_turned(const Term& is_unknown) const {
  const Type real = real_type(first->type);
  const Term is_turned = is_less(scale * std::sqrt(epsilon_of(real)), largest_size(by_turns));
  const Formula factor = choose(is_unknown & is_turned, scalar(NAN, real, "grad"), 0);
  return factor * convert(reduce(Reduction::sum, by_turns, Axes{1, 2}, 0), first->type);
}

Formulas through_lu(const MatrixStep& step) {
  const Formula& both = step.results[0];
  const Formula g = step.cotangent(0);
  const std::int64_t rows = both->shape[1], columns = both->shape[2],
                     rank = std::min(rows, columns);
  const Formula needed = pivots_needed(
      step.live(0), call(Op::minimum, laid_along(iota(rows), 1, 3), iota(columns) + 1));
  const Formula l =
      masked(leading(both, rank, rank), Op::less, 0) + identity_matrix(both->type, rank, rank);
  const Formula u = masked(leading(both, rank, columns), Op::greater_equal, 0);
  const Formula by_l = masked(leading(g, rank, rank), Op::less, 0);
  Formula by_u = masked(leading(g, rank, columns), Op::greater_equal, 0);

  Formulas parts(1);
  if (rows > rank) {
    // The extra rows of `l` are those of the matrix, divided by `u`.
    parts.push_back(over_adjoint(part_along(g, 1, rank, rows), u, needed));
    const Formula more = matrix_product(adjoint_of(part_along(both, 1, rank, rows)), parts[1]);
    by_u = by_u - masked(more, Op::greater_equal, 0);
  }
  const Formula below = masked(
      matrix_product(adjoint_of(l), by_l) - matrix_product(by_u, adjoint_of(u)), Op::less, 0);
  parts[0] =
      solved({Factoring::Kind::triangular_solve, true, true, true}, l,
             by_u + widened_to(over_adjoint(below, leading(u, rank, rank), needed), columns));
  return {gather_along(concatenate(parts, 1), step.inputs[1], 1)};
}

Formulas through_qr(const MatrixStep& step) {
  const Formula& a = step.inputs[0];
  const std::int64_t rows = a->shape[1], columns = a->shape[2], rank = std::min(rows, columns);
  const std::int64_t width = step.results[0]->shape[2];
  const Formula q = leading(step.results[0], rows, rank);
  const Formula r = leading(step.results[1], rank, columns);
  const Formula by_r = masked(leading(step.cotangent(1), rank, columns), Op::greater_equal, 0);
  const Formula by_q = uses_complement(step.live(0), rank)
                           ? through_reflections(step.results[0], step.cotangent(0), rank)
                           : leading(step.cotangent(0), rows, rank);

  Formula needed = call(Op::maximum, pivots_needed(step.live(0), iota(width) + 1),
                        pivots_needed(step.live(1), laid_along(iota(width), 1, 3) + 1));
  // The other columns of a real, square `q` fix its last one.
  if (rows == rank && !is_complex(a->type)) needed = call(Op::minimum, needed, rank - 1);

  const Formula inner = matrix_product(adjoint_of(q), by_q);
  const Formula turns = skew_part(inner - matrix_product(by_r, adjoint_of(r)));
  const Formula lower = masked(turns, Op::less, 0) + masked(turns, Op::less_equal, 0);
  const Formula corner = leading(r, rank, rank);
  if (rows == rank)
    return {matrix_product(q, by_r + widened_to(over_adjoint(lower, corner, needed), columns))};
  return {matrix_product(q, by_r) +
          over_adjoint(by_q + matrix_product(q, lower - inner), corner, needed)};
}

}  // namespace weft::detail
