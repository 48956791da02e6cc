// Solves, and the factorings by elimination.
#include <cfloat>

#include "api/algebra.hpp"
#include "transform/term.hpp"

namespace weft::detail {
namespace {

using Routine = Factoring::Kind;

/// For each matrix.
Formula holds_any(const Term& truths) {
  return flattened(reduce(Reduction::any, truths.formula, Axes{1}, 0));
}

/// In a matrix of low rank the pivots may dwindle to a subnormal number, after which a library's
/// factors may be NaN. This tells for each matrix whether that happened.
Formula has_vanished(const Batch& batch, const Formula& factors) {
  const Formula pivots = diagonals_of(factors);
  if (count_of(pivots->shape) == 0) return zeros_of(Type::b8, {pivots->shape[0]});
  const bool is_wide = real_type(pivots->type) == Type::f64;
  const Formula columns = reshape(reduce(Reduction::max, operate(Op::abs, batch.a), Axes{1}, 0),
                                  {pivots->shape[0], -1});
  const Term least = call(
      Op::minimum,
      Term(part_along(columns, 1, 0, pivots->shape[1])) * (is_wide ? DBL_EPSILON : FLT_EPSILON),
      is_wide ? DBL_MIN : FLT_MIN);
  const auto overflows = [](const Formula& x) {
    return Term(holds_any(call(Op::logical_not, call(Op::isfinite, x))));
  };
  return (Term(holds_any(is_less(call(Op::abs, pivots), least))) & overflows(pivots) &
          call(Op::logical_not, overflows(columns)))
      .formula;
}

Tensor solve_by(const Batch& batch, const Factoring& routine, const Formula& b) {
  batch.require_square();
  const auto [sides, shape] = right_side(batch, b);
  Formulas factors = routine.kind == Routine::lu_solve ? lu_factors(batch.a) : Formulas{};
  const Formula pivots = diagonals_of(factors.empty() ? batch.a : factors[0]);
  Formula is_bad = holds_any(is_equal(pivots, 0));
  if (!factors.empty()) is_bad = (Term(is_bad) | has_vanished(batch, factors[0])).formula;
  is_bad =
      routine.unit_diagonal ? zeros_like(is_bad) : reported(is_bad, batch.name, "is singular.");
  const node::Solution how{routine, method_for(batch.a->type, batch.place)};

  // Each matrix takes all its right sides at once, so the axes along which it is broadcast join the
  // columns.
  const Shape all = broadcast_shapes(batch.shape, batch_of(sides->shape), batch.name);
  Axes own, shared;
  for (int axis = 0, skipped = all.rank() - batch.shape.rank(); axis < all.rank(); ++axis)
    (axis >= skipped && batch.shape[axis - skipped] != 1 ? own : shared).push_back(axis);
  const Shape whole = extended(all, {batch.rows, sides->shape.back()});
  const Axes order = extended(extended(own, shared), {all.rank() + 1, all.rank()});
  const Formula turned = reindex(broadcast(sides, whole, batch.name), permute_map(whole, order));
  std::int64_t width = whole.back();
  for (const std::int64_t axis : shared) width *= all[axis];
  const Formula flat = swapped(reshape(turned, {batch.a->shape[0], width, batch.rows}));
  const Formula x =
      reshape(swapped(Batch::spoiled(solved(how, batch.a, flat, factors), is_bad)), turned->shape);
  Axes back = order;
  for (int axis = 0; axis < order.rank(); ++axis) back[order[axis]] = axis;
  return evaluate_together({reshape(reindex(x, permute_map(x->shape, back)), shape)},
                           batch.place)[0];
}

/// In double.
Formulas sign_and_logarithm(const Batch& batch) {
  batch.require_square();
  const Formulas factors = lu_factors(batch.a);
  const Term pivots = choose(laid_along(has_vanished(batch, factors[0]), 0, 2), 0,
                             convert(diagonals_of(factors[0]), wide_type(batch.a->type)));
  const Term signs =
      call(Op::sign, pivots) * choose(is_equal(factors[1], Term(counting(batch.rows)) + 1), 1, -1);
  return {
      flattened(reduce(Reduction::prod, signs.formula, Axes{1}, 0)),
      flattened(reduce(Reduction::sum, call(Op::log, call(Op::abs, pivots)).formula, Axes{1}, 0))};
}

}  // namespace

Tensor solution_of(const Formula& a, const Formula& b) {
  return solve_by(Batch("solve", a, b), {Routine::lu_solve}, b);
}

Tensor triangular_solution_of(const Formula& a, const Formula& b, linalg::Triangle triangle,
                              linalg::Diagonal diagonal) {
  return solve_by(Batch("solve_triangular", a, b),
                  {Routine::triangular_solve, false, triangle == linalg::Triangle::lower,
                   diagonal == linalg::Diagonal::unit},
                  b);
}

Tensor inverse_matrix(const Formula& a) {
  const Batch batch("inv", a);
  return solve_by(batch, {Routine::lu_solve},
                  identity_matrix(batch.a->type, batch.rows, batch.rows));
}

std::vector<Tensor> log_determinant(const Formula& a) {
  const Batch batch("slogdet", a);
  const Formulas parts = sign_and_logarithm(batch);
  return batch.evaluated(
      {convert(parts[0], batch.a->type), convert(parts[1], real_type(batch.a->type))});
}

// By logarithms, so that no partial product overflows.
Tensor determinant(const Formula& a) {
  const Batch batch("det", a);
  const Formulas parts = sign_and_logarithm(batch);
  return batch.evaluated(
      {convert((Term(parts[0]) * call(Op::exp, parts[1])).formula, batch.a->type)})[0];
}

std::vector<Tensor> lu_parts(const Formula& a) {
  const Batch batch("lu", a);
  const Type type = batch.a->type;
  const Formulas factors = lu_factors(batch.a);
  const Formula both = Batch::spoiled(
      swapped(factors[0]), reported(has_vanished(batch, factors[0]), "lu",
                                    "has too low a rank for the device's library. Use qr or svd."));
  const std::int64_t rank = std::min(batch.rows, batch.columns);
  const Formula places =
      reshape(pivoted_rows(factors[1], batch.rows), {both->shape[0], batch.rows, 1});
  return batch.evaluated({convert(is_equal(places, counting(batch.rows)).formula, real_type(type)),
                          (Term(masked(part_along(both, 2, 0, rank), Op::less, 0)) +
                           identity_matrix(type, batch.rows, rank))
                              .formula,
                          masked(part_along(both, 1, 0, rank), Op::greater_equal, 0)});
}

Tensor cholesky_factor(const Formula& a) {
  const Batch batch("cholesky", a);
  batch.require_square();
  const Formulas made = cholesky_of(batch.a, method_for(batch.a->type, batch.place));
  // Not every library notices a NaN.
  const Term is_bad =
      call(Op::not_equal, made[1], 0) |
      holds_any(call(Op::logical_not, is_less(0, call(Op::real, diagonals_of(made[0])))));
  return batch.evaluated({Batch::spoiled(
      made[0], reported(is_bad.formula, "cholesky", "is not positive definite."))})[0];
}

}  // namespace weft::detail
