// Scales matrices, calls the library's routines on them, and checks their pivots.
#include "ops/linalg/general.hpp"

#include <cfloat>
#include <cmath>
#include <numbers>

#include "frontend/jit/trace.hpp"
#include "graph/term.hpp"
#include "ops/linalg/equilibration.hpp"

namespace weft::detail {
namespace {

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
struct ScaledSystem {
  Formula solution(const Factoring& routine, const Formula& sides) const {
    const auto by_columns = [&](const Formula& x) {
      return scaled_by(x, swapped(scaled.factors(scaled.columns)));
    };
    const Formula x = solved_by_library(
        routine, scaled.matrices,
        routine.adjoint ? by_columns(sides) : scaled.with_scaled_rows(sides), factors);
    return routine.adjoint ? scaled.with_scaled_rows(x) : by_columns(x);
  }

  Equilibrated scaled;
  Formulas factors;
  Formula is_singular;
};

ScaledSystem general_system(const Formula& a, const Formula& sides) {
  const ScaledLu lu(a, true, sides);
  ScaledSystem system{lu.scaled, lu.factors,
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

/// A triangle has no check if its diagonal is of ones, or if it is a factor in a derivative.
ScaledSystem triangular_system(const Formula& a, bool is_checked) {
  if (!is_checked) return {unscaled(a), {}, zeros_of(Type::b8, {a->shape[0]})};
  return {by_diagonal(a), {}, holds_any(is_equal(diagonals_of(a), 0))};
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

Formula general_solution(const Factoring& routine, const Formula& a, const Formula& sides,
                         const MatrixCheck& check) {
  const ScaledSystem system = routine.kind == Factoring::Kind::lu_solve
                                  ? general_system(a, routine.adjoint ? nullptr : sides)
                                  : triangular_system(a, check.label != 0);
  return with_nan_where(system.solution(routine, sides), reported(system.is_singular, check));
}

Formula general_cholesky(const Formula& a, const MatrixCheck& check) {
  const Equilibrated scaled = by_diagonal(a);
  const Formulas made = call_routine({Factoring::Kind::cholesky}, {swapped(scaled.matrices)});
  const Formula factor = masked(swapped(made[0]), Op::less_equal, 0);
  // Not every library notices a NaN.
  const Term is_bad =
      call(Op::not_equal, made[1], 0) |
      holds_any(call(Op::logical_not, is_less(0, call(Op::real, diagonals_of(factor)))));
  const Formula root = as_cholesky_factor(factor, scaled.matrices);
  return with_nan_where(scaled_by(root, scaled.factors(operate(Op::negative, scaled.rows))),
                        reported(is_bad, check));
}

Formula checked_by_pivots(const Formula& solutions, const Formula& factors,
                          const MatrixCheck& check) {
  return with_nan_where(solutions,
                        reported(holds_any(is_subnormal_or_zero(diagonals_of(factors))), check));
}

Formulas general_lu(const Formula& a, Device device) {
  const std::int64_t rows = a->shape[1];
  const ScaledLu lu(a, false);
  const Formulas factors = reliable_factors(lu, device);
  const Formula scaled = swapped(factors[0]);
  const Formula upper =
      scaled_by(scaled, lu.scaled.factors(operate(Op::negative, lu.scaled.columns)));
  return {choose(is_less(diagonal_numbers(rows, a->shape[2]), 0), scaled, upper),
          reshape(pivoted_rows(factors[1], rows), {a->shape[0], rows, 1})};
}

Formula general_determinants(const Formula& a) {
  const Determinant det(a);
  // Many fractions together may leave the range too.
  const Term twos = call(Op::rint, det.logarithm / std::numbers::ln2);
  const Term more = convert(choose(call(Op::isfinite, twos), twos, 0), Type::i64);
  const Term fraction = call(Op::exp, det.logarithm - more * std::numbers::ln2);
  return scaled_by_power(scaled_by(det.sign, fraction), more + det.exponent);
}

Formulas general_log_determinants(const Formula& a) {
  const Determinant det(a);
  const Term logarithm = det.logarithm + det.exponent * std::numbers::ln2;
  return {convert(det.sign, a->type), convert(logarithm, real_type(a->type))};
}

}  // namespace weft::detail
