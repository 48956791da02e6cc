// Powers and exponentials of matrices.
#include <bit>
#include <cmath>

#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/equilibration.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

// The exponential follows A. Al-Mohy and N. Higham, "A New Scaling and Squaring Algorithm for the
// Matrix Exponential" (2009). All matrices take the Padé approximant of the highest degree there.
constexpr int pade_degree = 13;
/// Up to this norm, the approximant's backward error is below the rounding of a double.
constexpr double pade_radius = 4.25;
/// The reciprocal of the first coefficient in the series of that error, which is of degree 27.
constexpr double pade_error_divisor = 113250775606021113483283660800000000.0;
/// A matrix whose norm has at most this binary exponent has a finite tenth power.
constexpr int max_norm_exponent = 100;

/// The numerator's coefficient of the power `k`.
double pade_coefficient(int k) {
  double coefficient = 1;
  for (int i = 0; i < k; ++i)
    coefficient *= (pade_degree - i) / ((2.0 * pade_degree - i) * (i + 1));
  return coefficient;
}

/// The binary logarithm of each matrix's 1-norm, of the shape (batch, 1, 1).
Term log_norms(const Formula& a) {
  const Formula sums = reduce(Reduction::sum, operate(Op::abs, a), Axes{1}, 0);
  return call(Op::log2, reduce(Reduction::max, sums, Axes{2}, 0));
}

/// A number of halvings as i32, rounded up. A matrix that is not finite gets none.
Formula halvings_from(const Term& logarithm) {
  const Term is_needed = is_less(0, logarithm) & call(Op::isfinite, logarithm);
  return convert(choose(is_needed, call(Op::ceil, logarithm), 0), Type::i32);
}

struct EvenPowers {
  explicit EvenPowers(const Formula& a)
      : first(a),
        second(matrix_product(a, a)),
        fourth(matrix_product(second, second)),
        sixth(matrix_product(second, fourth)) {}

  void halve(const Term& times) {
    for (const auto& [power, degree] :
         {std::pair(&first, 1), {&second, 2}, {&fourth, 4}, {&sixth, 6}})
      *power = scaled_by(*power, call(Op::ldexp, scalar(1, Type::f64, "expm"), times * -degree));
  }

  Formula first, second, fourth, sixth;
};

/// How often each matrix must be halved for the approximant. The norms of its powers may be far
/// below the powers of its norm, and each needless halving would cost accuracy.
Formula halvings_for(const EvenPowers& powers) {
  const Formula a = detach(powers.first), fourth = detach(powers.fourth),
                sixth = detach(powers.sixth);
  const Term root_6 = log_norms(sixth) / 6, root_8 = log_norms(matrix_product(fourth, fourth)) / 8,
             root_10 = log_norms(matrix_product(fourth, sixth)) / 10;
  const Term size = call(Op::maximum, root_8, call(Op::minimum, root_6, root_10));
  const Term by_powers = halvings_from(size - std::log2(pade_radius));

  // Powers that are small by cancellation still have large rounding errors. Those are bounded by
  // the powers of the magnitudes, whose norms a product with a row of ones gives.
  constexpr int degree = 2 * pade_degree + 1;
  const Formula magnitudes = scaled_by_power(operate(Op::abs, a), -by_powers);
  const Shape shape{a->shape[0], 1, a->shape[2]};
  const Formula row = make_parameter(Type::f64, shape),
                matrix = make_parameter(Type::f64, a->shape);
  const Formula sums =
      make_control({ControlFlow::Form::repeat,
                    {{{row, matrix}, {matrix_product(row, matrix)}}},
                    1,
                    0,
                    degree},
                   {broadcast(scalar(1, Type::f64, "expm"), shape, "expm"), magnitudes})
          .results[0];
  const Term norm = log_norms(magnitudes);
  const Term excess = log_norms(sums) - norm - std::log2(pade_error_divisor * DBL_EPSILON / 2);
  // The norm itself is a bound too, which serves where those powers overflow.
  return by_powers +
         halvings_from(call(Op::fmin, excess / (degree - 1), norm - std::log2(pade_radius)));
}

Formula pade_approximant(const EvenPowers& powers) {
  const Formula identity = identities_like(powers.first);
  const auto series = [&](int lowest) {
    const auto three_terms = [&](int k) {
      return pade_coefficient(k) * powers.second + pade_coefficient(k + 2) * powers.fourth +
             pade_coefficient(k + 4) * powers.sixth;
    };
    return matrix_product(powers.sixth, three_terms(lowest + 8)) + three_terms(lowest + 2) +
           pade_coefficient(lowest) * identity;
  };
  const Term even = series(0), odd = matrix_product(powers.first, series(1));
  // With the identity apart, a small matrix loses nothing to the solve.
  return identity + 2 * solved({Factoring::Kind::lu_solve}, even - odd, odd);
}

/// Puts the exact diagonal into each triangular matrix of `x`, which stands for the exponential of
/// a matrix with that diagonal halved so many times. Squaring would double its error each time.
Formula with_exact_diagonals(const Formula& x, const Formula& diagonals, const Term& halvings,
                             const Formula& is_triangular) {
  const Term is_known = is_triangular & is_equal(diagonal_numbers(x->shape[1], x->shape[1]), 0);
  const Term exact = call(Op::exp, scaled_by_power(diagonals, -halvings));
  return with_derivatives_of(choose(is_known, exact, x), x);
}

/// Squares each matrix as often as its count says. The loop runs for the largest count.
Formula squared_repeatedly(const Formula& x, const Formula& counts, const Formula& diagonals,
                           const Formula& is_triangular) {
  const Formulas operands{with_exact_diagonals(x, diagonals, counts, is_triangular), counts,
                          diagonals, is_triangular};
  Formulas p;
  for (const Formula& operand : operands)
    p.push_back(make_parameter(operand->type, operand->shape));
  const Term continues = is_less(0, p[1]), left = p[1] - 1;
  const Formula square = with_exact_diagonals(matrix_product(p[0], p[0]), p[2], left, p[3]);
  const Function step{p, {choose(continues, square, p[0]), left}};
  const Function test{p, {reshape(reduce(Reduction::any, continues, std::nullopt, 0), {})}};
  return make_control({ControlFlow::Form::while_loop, {step, test}, 2}, operands).results[0];
}

}  // namespace

Tensor matrix_exponential(const Formula& a) {
  const DefaultFloatMode float_mode;
  const Batch batch("expm", a, nullptr, Batch::Library::unless_small);
  batch.require_square();
  if (count_of(batch.a->shape) == 0) return batch.evaluated({batch.a})[0];

  // The solve would pivot in a lower triangle, and fill the other with rounding errors.
  const Formula wide = convert(batch.a, wide_type(batch.a->type));
  const auto is_zero_where = [&](Op side) {
    return reduce(Reduction::all, is_equal(masked(wide, side, 0), 0), Axes{1, 2}, 0);
  };
  const Formula is_lower = is_zero_where(Op::greater);
  const auto upright = [&](const Formula& x) { return choose(is_lower, swapped(x), x); };
  const Formula matrices = upright(wide);

  const int growth = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(batch.rows)));
  const Term for_range =
      halvings_from(call(Op::log2, largest_size(matrices)) + (growth - max_norm_exponent));
  EvenPowers powers(scaled_by(matrices, call(Op::ldexp, scalar(1, Type::f64, "expm"), -for_range)));
  const Formula halvings = halvings_for(powers);
  powers.halve(halvings);
  const Formula exponentials = squared_repeatedly(pade_approximant(powers), for_range + halvings,
                                                  detach(as_row(diagonals_of(matrices))),
                                                  is_lower | is_zero_where(Op::less));
  return batch.evaluated({convert(upright(exponentials), batch.a->type)})[0];
}

Tensor power_of_matrices(const Formula& a, std::int64_t exponent) {
  const bool is_whole = kind_of(a->type) < Kind::floating;
  if (is_whole && exponent < 0)
    throw Unsupported(
        text("matrix_power: the power {} of a matrix of {} has fractions. Pass cast<double>(a).",
             exponent, name_of(a->type)));
  const Batch batch("matrix_power", a, nullptr,
                    exponent < 0 ? Batch::Library::unless_small : Batch::Library::never);
  batch.require_square();
  Formula square = is_whole ? reshape(a, batch.a->shape) : batch.a, power;
  if (exponent < 0)
    square = inverses_of(square, matrix_check(square->shape[0], batch.name, "is singular."));
  const auto bits = static_cast<std::uint64_t>(exponent);
  for (std::uint64_t left = exponent < 0 ? 0 - bits : bits; left > 0; left /= 2) {
    if (left % 2 == 1) power = power ? matrix_product(power, square) : square;
    if (left > 1) square = matrix_product(square, square);
  }
  return batch.evaluated({power ? power : identities_like(square)})[0];
}

}  // namespace weft::detail
