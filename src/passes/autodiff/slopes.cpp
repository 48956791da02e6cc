// The table of slopes.
//
// A slope must not cancel, and must not overflow on the way to a result that fits. The same holds
// for its own derivative, so where the chain rule would fail, the second derivative is given too.
#include <cstring>
#include <numbers>

#include "passes/autodiff/derivatives.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using std::numbers::ln2;

Term square(const Term& x) { return call(Op::square, x); }
Term root(const Term& x) { return call(Op::sqrt, x); }

[[noreturn]] void throw_no_slope(Op op) {
  throw_bug(text("{} has no derivative", rule_of(op).name));
}

/// `slope` is `1 / sqrt(c + sign * x * x)` or its negative.
Term inverse_root_slope(const Term& x, const Term& slope, int sign) {
  return with_slope(slope, x, -sign * zero_if_infinite(x) * slope * slope * slope);
}

Term cbrt_slope(const Term& x, const Term& y) {
  const Term slope = square(1 / y) / 3;
  return with_slope(slope, x, -2.0 / 3 * slope / x);
}

Term atan_slope(const Term& x) {
  const Term is_large = is_less(1, call(Op::abs, x));
  const Term small = choose(is_large, 1 / choose(is_large, x, 1), x);
  const Term below = 1 + square(small);
  const Term slope = choose(is_large, square(small), 1) / below;
  return with_slope(slope, x, -2 * small * slope / below);
}

Term atanh_slope(const Term& x) {
  const Term slope = 1 / ((1 - x) * (1 + x));
  return with_slope(slope, x, 2 * x * square(slope));
}

/// From `x`, since `1 - y * y` loses every digit as `y` rounds to 1.
Term tanh_slope(const Term& x, const Term& y) {
  const Term slope = 4 * logistic_slope(call(Op::exp, 2 * folded_down(x)));
  return with_slope(slope, x, -2 * y * slope);
}

Term erf_slope(const Term& x) {
  const Term slope = 2 * std::numbers::inv_sqrtpi * gaussian(x, 1);
  return with_slope(slope, x, -2 * (zero_if_infinite(x) * slope));
}

/// `1 - y * y`, where `y` is `tanh(z)`. Far from the imaginary axis that would cancel.
Term complex_tanh_slope(const Term& z, const Term& y) {
  const Term across = call(Op::real, z);
  const Term is_far = is_less(1, call(Op::abs, across));
  const Term left = choose(is_far, choose(is_less(across, 0), z, -z), -1);
  return choose(is_far, 4 * logistic_slope(call(Op::exp, 2 * left)), (1 - y) * (1 + y));
}

/// For the functions whose real slopes compare numbers, and so do not work for complex ones.
std::optional<Term> complex_slope(Op op, const Term& z, const Term& y) {
  // Dividing by each factor in turn keeps their product from overflowing.
  const auto arc = [](const Term& w) { return 1 / root(1 - w) / root(1 + w); };
  const auto area = [](const Term& w) { return 1 / (1 - w) / (1 + w); };
  // clang-format off
  switch (op) {
    case Op::tan:   return complex_tanh_slope(times_i(z), times_i(y));
    case Op::tanh:  return complex_tanh_slope(z, y);
    case Op::asin:  return arc(z);
    case Op::acos:  return -arc(z);
    case Op::asinh: return arc(times_i(z));
    case Op::acosh: return 1 / root(z - 1) / root(z + 1);
    case Op::atan:  return area(times_i(z));
    case Op::atanh: return area(z);
    default:        return std::nullopt;
  }
  // clang-format on
}

/// A point of the plane, divided by its larger coordinate so that its squares stay in range.
struct ScaledPoint {
  ScaledPoint(const Term& a, const Term& b)
      : scale(one_if_zero(detach(call(Op::maximum, call(Op::abs, a), call(Op::abs, b))))),
        u(scaled(a)),
        v(scaled(b)),
        squared_length(one_if_zero(square(u) + square(v))) {}

  Term scaled(const Term& x) const {
    return choose(call(Op::isinf, x), call(Op::sign, x), zero_if_infinite(x) / scale);
  }

  Term scale, u, v;
  Term squared_length;  ///< from 1 to 2; 1 at the origin
};

Term hypot_slope(const Term& x, const Term& other) {
  const ScaledPoint point(x, other);
  const Term length = root(point.squared_length);
  const Term bend = point.v / (length * point.squared_length);
  return with_slopes(point.u / length, x, bend / point.scale * point.v, other,
                     -bend * point.u / point.scale);
}

/// The derivative of `atan2(x, other)` with respect to `x`.
Term atan2_slope(const Term& x, const Term& other) {
  const ScaledPoint point(x, other);
  const auto over_squares = [&](const Term& value) {
    return value / square(point.squared_length) / point.scale / point.scale;
  };
  // `u * u - v * v`, from the coordinates themselves, which have not been rounded.
  const Term a = 0.5 * zero_if_infinite(x);
  const Term b = 0.5 * zero_if_infinite(other);
  const Term difference = 4 * ((a - b) / point.scale) * ((a + b) / point.scale);
  return with_slopes(point.v / point.squared_length / point.scale, x,
                     over_squares(-2 * point.u * point.v), other, over_squares(difference));
}

/// The logistic function of the difference. `power` is `exp` or `exp2`.
Term logaddexp_slope(const Term& x, const Term& other, Op power) {
  const double base_log = power == Op::exp ? 1 : ln2;
  const Term gap = choose(call(Op::isinf, x) & is_equal(x, other), 0, x - other);
  // The exponential magnifies the difference's rounding error, so Knuth's two-sum recovers it.
  const Term share = gap - x;
  const Term rounding = (x - (gap - share)) - (other + share);
  const Term lost = choose(is_less(call(Op::abs, rounding), 1), rounding, 0);
  const Term decay =
      call(power, folded_down(gap)) * detach(1 + base_log * choose(is_less(gap, 0), lost, -lost));
  return with_slope(logistic(gap, decay), gap, base_log * logistic_slope(decay));
}

/// From here on, subtracting 1 rounds.
double exact_integer_limit(Type type) { return type == Type::f32 ? 0x1p24 : 0x1p53; }

/// Whether it is a constant such as 3, whose power needs no care.
bool is_simple_exponent(const Formula& exponent) {
  const auto* constant = exponent->as<node::Argument>();
  if (constant == nullptr) return false;
  const auto read = [&](auto number) -> double {
    std::memcpy(&number, constant->bits.data(), sizeof number);
    return number;
  };
  const double value = exponent->type == Type::f32 ? read(0.0F) : read(0.0);
  return value >= 0.5 && value < exact_integer_limit(exponent->type);
}

/// `factor * pow(a, b - 1)`. Where `b - 1` would round, it is `factor * pow(a, b) / a`.
Term times_lower_power(const Term& factor, const Term& a, const Term& b) {
  // With a huge exponent, only a base near 1 gives a result in range.
  const Term is_huge = is_less(exact_integer_limit(b.formula->type), b) &
                       is_less(call(Op::abs, call(Op::abs, a) - 1), 1e-3);
  const Term divides = (is_less(b, 0.5) & call(Op::isfinite, a) & a) | is_huge;
  const Term base = choose(is_equal(factor, 0), one_if_zero(a), a);
  const Term power = call(Op::pow, base, choose(divides, b, b - 1));
  return choose(is_equal(power, 0), zero_if_infinite(factor), factor) * power /
         choose(divides, a, 1);
}

Term pow_slope(bool first, const Term& a, const Term& b, const Term& y) {
  if (is_complex(y.formula->type)) {
    return first ? b * call(Op::pow, choose(is_equal(b, 0), one_if_zero(a), a), b - 1)
                 : y * call(Op::log, one_if_zero(a));
  }
  if (first && is_simple_exponent(b)) return b * call(Op::pow, a, b - 1);
  if (first) return times_lower_power(b, a, b);
  const Term logarithm =
      call(Op::log, choose(is_equal(y, 0) & call(Op::isinf, a), 1, one_if_zero(a)));
  const Term slope = y * logarithm;
  const Term factor = 1 + b * choose(is_equal(b, 0), zero_if_infinite(logarithm), logarithm);
  return with_slopes(slope, a, times_lower_power(factor, a, b), b, slope * logarithm);
}

}  // namespace

Term slope_of(Op op, const Term& x, const Term& y) {
  if (is_complex(x.formula->type)) {
    if (const std::optional<Term> slope = complex_slope(op, x, y)) return *slope;
  }
  // clang-format off
  switch (op) {
    case Op::reciprocal: return -square(y);
    case Op::sqrt:       return 0.5 / y;
    case Op::rsqrt:      return -0.5 * y / x;
    case Op::cbrt:       return cbrt_slope(x, y);
    case Op::exp:        return y;
    case Op::exp2:       return ln2 * y;
    case Op::expm1:      return call(Op::exp, x);
    case Op::log:        return 1 / x;
    case Op::log2:       return std::numbers::log2e / x;
    case Op::log10:      return std::numbers::log10e / x;
    case Op::log1p:      return 1 / (1 + x);
    case Op::sin:        return call(Op::cos, x);
    case Op::cos:        return -call(Op::sin, x);
    case Op::tan:        return 1 + square(y);
    case Op::asin:       return inverse_root_slope(x, 1 / root((1 - x) * (1 + x)), -1);
    case Op::acos:       return inverse_root_slope(x, -1 / root((1 - x) * (1 + x)), -1);
    case Op::atan:       return atan_slope(x);
    case Op::sinc:       return sinc_slope(x);
    case Op::sinh:       return call(Op::cosh, x);
    case Op::cosh:       return call(Op::sinh, x);
    case Op::tanh:       return tanh_slope(x, y);
    case Op::asinh:      return inverse_root_slope(x, 0.5 / call(Op::hypot, 0.5 * x, 0.5), 1);
    case Op::acosh:      return inverse_root_slope(x, 1 / root(x - 1) / root(x + 1), 1);
    case Op::atanh:      return atanh_slope(x);
    case Op::erf:        return erf_slope(x);
    case Op::erfc:       return -erf_slope(x);
    case Op::gamma:      return y * call(Op::digamma, x);
    case Op::lgamma:     return call(Op::digamma, x);
    default:             throw_no_slope(op);
  }
  // clang-format on
}

Term slope_of(Op op, bool first, const Term& a, const Term& b, const Term& y) {
  const Term& x = first ? a : b;
  const Term& other = first ? b : a;
  // clang-format off
  switch (op) {
    case Op::pow:        return pow_slope(first, a, b, y);
    case Op::hypot:      return hypot_slope(x, other);
    case Op::atan2:      return first ? atan2_slope(a, b) : -atan2_slope(b, a);
    case Op::logaddexp:  return logaddexp_slope(x, other, Op::exp);
    case Op::logaddexp2: return logaddexp_slope(x, other, Op::exp2);
    default:             throw_no_slope(op);
  }
  // clang-format on
}

}  // namespace weft::detail
