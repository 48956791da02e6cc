// Solves, inverses, determinants, and the LU and Cholesky factorisations.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "frontend/jit/trace.hpp"
#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/factorisation.hpp"

namespace weft::detail {
namespace {

using Routine = Factoring::Kind;

/// Whether any flag is set in each row, where a row stands for a matrix.
Formula holds_any(const Term& truths) {
  return flattened(reduce(Reduction::any, truths, Axes{1}, 0));
}

/// Fills each bad matrix with NaN. It multiplies rather than selects, so the gradient is NaN too.
Formula with_nan_where(const Formula& matrices, const Formula& is_bad) {
  const Formula nan = scalar(NAN, real_type(matrices->type), "solve");
  return scaled_by(matrices, choose(laid_along(is_bad, 0, 3), nan, 1));
}

Term is_subnormal_or_zero(const Formula& x) {
  return is_less(call(Op::abs, x), real_type(x->type) == Type::f64 ? DBL_MIN : FLT_MIN);
}

/// The factors of the scaled matrices.
struct ScaledLu {
  ScaledLu(const Formula& a, bool scales_rows, const Formula& sides = nullptr)
      : scaled(for_elimination(a, scales_rows, sides)), factors(lu_factors(scaled.matrices)) {}

  /// Whether each matrix's pivots underflowed. In a matrix of low rank they may do so in spite of
  /// the scaling, and a library's factors may then be NaN.
  Formula has_underflowed() const {
    const Formula pivots = diagonals_of(factors[0]);
    const std::int64_t count = pivots->shape[0];
    if (count_of(pivots->shape) == 0) return zeros_of(Type::b8, {count});
    const auto holds_non_finite = [&](const Formula& x) {
      return Term(holds_any(call(Op::logical_not, call(Op::isfinite, reshape(x, {count, -1})))));
    };
    return holds_any(is_subnormal_or_zero(pivots)) & holds_non_finite(pivots) &
           call(Op::logical_not, holds_non_finite(scaled.largest));
  }

  Equilibrated scaled;
  Formulas factors;
};

/// What a solve hands to the library, and whether each matrix is singular.
struct LinearSystem {
  Formula solution(const Factoring& routine, const Formula& sides) const {
    return scaled_by(solved(routine, scaled.matrices, scaled.with_scaled_rows(sides), factors),
                     swapped(scaled.factors(scaled.columns)));
  }

  Equilibrated scaled;
  Formulas factors;
  Formula is_singular;
};

LinearSystem general_system(const Formula& a, const Formula& sides) {
  const ScaledLu lu(a, true, sides);
  LinearSystem system{lu.scaled, lu.factors,
                      holds_any(is_subnormal_or_zero(diagonals_of(lu.factors[0])))};
  if (count_of(a->shape) == 0) return system;
  Equilibrated& scaled = system.scaled;
  scaled.columns = for_substitution(lu.scaled.columns, diagonals_of(lu.factors[0]));
  scaled.matrices = scaled_by(scaled.with_scaled_rows(a), scaled.factors(scaled.columns));
  // The factors are column-major, and only `u` has the scales of the columns.
  const Formula back = swapped(scaled.factors(scaled.columns - lu.scaled.columns));
  const Term is_of_l = is_less(0, diagonal_numbers(a->shape[1], a->shape[1]));
  system.factors[0] = scaled_by(lu.factors[0], choose(is_of_l, 1, back));
  return system;
}

LinearSystem triangular_system(const Formula& a, bool has_unit_diagonal) {
  if (has_unit_diagonal) return {unscaled(a), {}, zeros_of(Type::b8, {a->shape[0]})};
  return {by_diagonal(a), {}, holds_any(is_equal(diagonals_of(a), 0))};
}

Tensor solve_by(const Batch& batch, const Factoring& routine, const Formula& b) {
  batch.require_square();
  const auto [sides, shape] = right_side(batch, b);

  // Each matrix takes all its right-hand sides at once, so the axes along which it is broadcast
  // join the columns.
  const Shape all = broadcast_shapes(batch.shape, batch_of(sides->shape), batch.name);
  Axes distinct, shared;
  for (int axis = 0, skipped = all.rank() - batch.shape.rank(); axis < all.rank(); ++axis)
    (axis >= skipped && batch.shape[axis - skipped] != 1 ? distinct : shared).push_back(axis);
  const Shape whole = extended(all, {batch.rows, sides->shape.back()});
  const Axes order = extended(extended(distinct, shared), {all.rank() + 1, all.rank()});
  const Formula arranged = permuted(broadcast(sides, whole, batch.name), order);
  std::int64_t width = whole.back();
  for (const std::int64_t axis : shared) width *= all[axis];
  const Formula flat = swapped(reshape(arranged, {batch.a->shape[0], width, batch.rows}));

  const LinearSystem system = routine.kind == Routine::lu_solve
                                  ? general_system(batch.a, flat)
                                  : triangular_system(batch.a, routine.unit_diagonal);
  const Formula is_bad = routine.unit_diagonal
                             ? system.is_singular
                             : reported(system.is_singular, batch.name, "is singular.");
  const Formula found = system.solution(routine, flat);
  const Formula x = reshape(swapped(with_nan_where(found, is_bad)), arranged->shape);
  Axes back = order;
  for (int axis = 0; axis < order.rank(); ++axis) back[order[axis]] = axis;
  return evaluate_together({reshape(permuted(x, back), shape)}, batch.place)[0];
}

/// `sign * exp(logarithm) * 2^exponent`, in double. No partial product overflows, and the powers of
/// two are kept apart so that large ones cost the logarithm no digits.
struct Determinant {
  explicit Determinant(const Formula& a) {
    const ScaledLu lu(a, true);
    const Formula pivots = choose(laid_along(lu.has_underflowed(), 0, 2), 0,
                                  convert(diagonals_of(lu.factors[0]), wide_type(a->type)));
    const Formula exponents = binary_exponents(operate(Op::abs, pivots));
    const Formula fractions = scaled_by_power(pivots, operate(Op::negative, exponents));
    const Term is_in_place = is_equal(lu.factors[1], iota(a->shape[1]) + 1);
    const auto over_pivots = [](Reduction reduction, const Term& terms) {
      return flattened(reduce(reduction, terms, Axes{1}, 0));
    };
    sign = over_pivots(Reduction::prod, call(Op::sign, fractions) * choose(is_in_place, 1, -1));
    logarithm = over_pivots(Reduction::sum, call(Op::log, call(Op::abs, fractions)));
    exponent = over_pivots(Reduction::sum, exponents - reshape(lu.scaled.rows, pivots->shape) -
                                               reshape(lu.scaled.columns, pivots->shape));
  }

  Formula sign, logarithm, exponent;
};

/// The library's factors, unless their pivots underflowed: then those of Weft's own loop, which
/// divides by each pivot. cuBLAS's batched routine also goes wrong after a pivot of exactly 0.
Formulas reliable_factors(const ScaledLu& lu, Device device) {
  const Formula& a = lu.scaled.matrices;
  if (count_of(a->shape) == 0) return lu.factors;
  const Formulas operands{lu.factors[0], lu.factors[1], a};
  Formulas parameters;
  for (const Formula& operand : operands)
    parameters.push_back(make_parameter(operand->type, operand->shape));
  const Formula is_unsound = !device.is_cpu() && (a->shape[0] > 1 || is_batching())
                                 ? holds_any(is_subnormal_or_zero(diagonals_of(lu.factors[0])))
                                 : lu.has_underflowed();
  const Formula has_underflowed = reshape(reduce(Reduction::any, is_unsound, Axes{0}, 0), {});
  return make_control({ControlFlow::Form::branch,
                       {{parameters, lu_by_loop(swapped(parameters[2]))},
                        {parameters, {parameters[0], parameters[1]}}},
                       2},
                      operands, has_underflowed)
      .results;
}

}  // namespace

Formula inverses_of(const Formula& a) {
  const Formula sides =
      broadcast(identity_matrix(a->type, a->shape[1], a->shape[1]), a->shape, "inv");
  const LinearSystem system = general_system(a, nullptr);
  return with_nan_where(system.solution({Routine::lu_solve}, sides), system.is_singular);
}

Formula determinants_of(const Formula& a) {
  const Determinant det(a);
  // Many fractions together may leave the range too.
  const Term twos = call(Op::rint, det.logarithm / std::numbers::ln2);
  const Term more = convert(choose(call(Op::isfinite, twos), twos, 0), Type::i64);
  const Term fraction = call(Op::exp, det.logarithm - more * std::numbers::ln2);
  return scaled_by_power(scaled_by(det.sign, fraction), more + det.exponent);
}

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
  batch.require_square();
  const Determinant det(batch.a);
  const Term logarithm = det.logarithm + det.exponent * std::numbers::ln2;
  return batch.evaluated(with_rule(
      MatrixRule::slogdet,
      {convert(det.sign, batch.a->type), convert(logarithm, real_type(batch.a->type))}, {batch.a}));
}

Tensor determinant(const Formula& a) {
  const Batch batch("det", a);
  batch.require_square();
  const Formula value = with_rule(MatrixRule::det, {determinants_of(batch.a)}, {batch.a})[0];
  return batch.evaluated({convert(value, batch.a->type)})[0];
}

std::vector<Tensor> lu_parts(const Formula& a) {
  const Batch batch("lu", a);
  const Type type = batch.a->type;
  const ScaledLu lu(batch.a, false);
  const Formulas factors = reliable_factors(lu, batch.place.device);
  const Formula scaled = swapped(factors[0]);
  const Formula upper =
      scaled_by(scaled, lu.scaled.factors(operate(Op::negative, lu.scaled.columns)));
  const std::int64_t rank = std::min(batch.rows, batch.columns);
  const Formula places =
      reshape(pivoted_rows(factors[1], batch.rows), {scaled->shape[0], batch.rows, 1});
  const Term is_of_l = is_less(diagonal_numbers(batch.rows, batch.columns), 0);
  const Formula both =
      with_rule(MatrixRule::lu, {choose(is_of_l, scaled, upper)}, {batch.a, places})[0];
  return batch.evaluated(
      {convert(is_equal(places, iota(batch.rows)), real_type(type)),
       masked(part_along(both, 2, 0, rank), Op::less, 0) + identity_matrix(type, batch.rows, rank),
       masked(part_along(both, 1, 0, rank), Op::greater_equal, 0)});
}

Tensor cholesky_factor(const Formula& a) {
  const Batch batch("cholesky", a);
  batch.require_square();
  const Equilibrated scaled = by_diagonal(batch.a);
  const Formulas made = cholesky_of(scaled.matrices);
  // Not every library notices a NaN.
  const Term is_bad =
      call(Op::not_equal, made[1], 0) |
      holds_any(call(Op::logical_not, is_less(0, call(Op::real, diagonals_of(made[0])))));
  const Formula factor = scaled_by(made[0], scaled.factors(operate(Op::negative, scaled.rows)));
  return batch.evaluated(
      {with_nan_where(factor, reported(is_bad, "cholesky", "is not positive definite."))})[0];
}

}  // namespace weft::detail
