// The incomplete gamma and beta functions, as the tails of their distributions.
//
// The smaller tail is computed, and the other is its complement. Three methods cover all
// parameters, each in fewer than 100 steps: a power series where the density has a pole, a
// quadrature near the mean of a narrow distribution, and a continued fraction elsewhere. The gamma
// distribution is the beta distribution's limit as one parameter grows, and so shares all three.
//
// This code is also differentiated by `a` and `b`. So no loop stops at a term that vanishes only
// because a parameter is an integer, and nothing cancels that has a large derivative.
#include <cmath>
#include <numbers>

#include "codegen/special/algorithms.hpp"
#include "codegen/special/coefficients.hpp"

namespace weft::detail::ir {
namespace {

/// Stirling's series is accurate from here on. Smaller arguments are raised by this much.
constexpr int stirling_start = 8;
/// The power series serves up to this `b * x`. It cancels beyond, and the fraction is slow before.
constexpr double series_reach = 1.5;
/// The quadrature serves within so many standard deviations, if both parameters are this large.
constexpr double quadrature_reach = 4, quadrature_start = 100;
/// An iteration that has not converged by then gives NaN.
constexpr double max_steps = 400;
/// Below this exponent, a tail is 0 in double.
constexpr double least_exponent = -760;

Value real_piecewise(std::initializer_list<Piece> pieces, const std::function<Value()>& otherwise) {
  return piecewise(Type::f64, pieces, otherwise);
}

/// `log(x * y)`, even if the product underflows.
Value log_of_product(Value x, Value y) {
  const auto apart = [&] { return call(Op::log, {x}) + call(Op::log, {maximum(y, 1e-320)}); };
  return real_piecewise({{x * y < 1e-280, apart}}, [&] { return call(Op::log, {x * y}); });
}

/// What `lgamma(w + 1)` has beyond `w * log(w) - w + log(2 * pi * w) / 2`.
Value stirling_rest(Value w) {
  const Value inverse = 1 / w;
  return inverse * polynomial(tables::stirling, inverse * inverse);
}

/// `stirling_rest(w + a) - stirling_rest(w)`, by divided differences.
Value stirling_step(Value w, Value a) {
  const Value p = 1 / w, q = 1 / (w + a);
  Value at_q = number_like(w, 0), difference = at_q;
  for (std::size_t i = std::size(tables::stirling); i-- > 0;) {
    difference = difference * (p * p) + at_q;
    at_q = at_q * (q * q) + static_cast<double>(tables::stirling[i]);
  }
  return -a * p * q * (at_q + p * (p + q) * difference);
}

/// `a * log(a / m) + m - a`, where `gap` is `a - m`, `share` is `gap / a`, and `m` is within a
/// factor of two of `a`.
Value deviance(Value gap, Value share) {
  const Value v = share / (2 - share);
  const Value series = power_series(v * v, 1.0 / 9, 1.0L / 3,
                                    [](long double k) { return (2 * k + 1) / (2 * k + 3); });
  return gap * v * (1 + (1 + v) * v * series);
}

/// `factor * exp(exponent)`.
struct Exponential {
  Value exponent, factor;
};

/// `pow(m, a) * exp(-m) / gamma(a + 1)`, where `m` is `n * x` and `gap` is `a - m`.
Exponential poisson_term(Value a, Value gap, Value n, Value x) {
  const Value is_small = a < stirling_start;
  const Value w = select(is_small, a + stirling_start, a);
  const Value share = gap / w;
  const Value is_near = (a >= stirling_start) & (share < 0.5) & (share > -1);
  const Value exponent = real_piecewise({{is_near, [&] { return -deviance(gap, share); }}}, [&] {
    const Value rounding_of_w = select(is_small, (w - stirling_start) - a, 0);
    return a * log_of_product(x, n / w) + gap + rounding_of_w;
  });
  Value rising = a + 1, power = w;
  for (int k = 2; k < stirling_start; ++k) {
    rising = rising * (a + k);
    power = power * w;
  }
  const Value steps = select(is_small, std::exp(stirling_start) * rising / power, 1);
  const double scale = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return {exponent - stirling_rest(w), scale * steps / call(Op::sqrt, {w})};
}

/// The point `x` of a beta distribution, in quantities that stay finite as `a` or `b` grows.
struct BetaPoint {
  Value inverse_a, inverse_b;
  Value x, y;  ///< their sum is 1
  Value bx;
  Value gap;  ///< `a - (a + b) * x`, which is positive below the mean
};

/// The even part of the classical fraction, as DiDonato and Morris arrange it, by Steed's method.
Value tail_by_fraction(const BetaPoint& at, double tolerance) {
  const Value r = at.inverse_a;
  const Value first = (1 + r) / (1 + at.gap);
  const Mutable quotient(first), term(first), bound(first), sum(first), scale(1 / (1 + r));
  iterate(*r.builder, [&](Value k) {
    const Value s = scale.get(), next_s = scale.set(1 / (1 + (2 * k + 1) * r));
    const Value c = (1 + (k - 1) * r) * s;
    const Value vanishing = at.bx - k * at.x;
    const Value carried = k * c * (c * at.x + at.bx * r * s) * quotient.get();
    const Value denominator =
        k + k * (vanishing * r) * s + (1 + k * r) * next_s * (at.gap + 1 + k * (1 + at.y));
    const Value ratio = carried * quotient.set(1 / (denominator + carried * vanishing));
    const Value total = sum.get() + term.set(-(ratio * vanishing) * term.get());
    const Value largest = maximum(call(Op::abs, {vanishing}), at.x);
    const Value is_done = bound.set(bound.get() * (ratio * largest)) < tolerance * total;
    sum.set(select(is_done | (k < max_steps), total, NAN));
    return is_done | (k >= max_steps);
  });
  return sum.get();
}

/// Gauss's rule, from the point to where the density has fallen by `exp(-40)`.
Value tail_by_quadrature(const BetaPoint& at) {
  const auto exponent_at = [&](Value gap) {
    return deviance(gap, gap * at.inverse_a) + deviance(-gap, -gap * at.inverse_b);
  };
  const Value precision = at.inverse_a + at.inverse_b;
  const Value deviation = 1 / call(Op::sqrt, {precision});
  const Value reach = call(Op::sqrt, {at.gap * precision * at.gap + 80});
  const Value skew = 1 - reach * deviation * (at.inverse_a - at.inverse_b) * (1.0 / 6);
  const Value radius = 0.5 * (deviation * reach * skew * skew - at.gap);
  const Value start = exponent_at(at.gap);

  constexpr int pairs = std::size(tables::gauss_nodes);
  const Mutable sum(number_like(start, 0));
  iterate(*start.builder, [&](Value k) {
    const Value pair = select(k > pairs, k - pairs, k);
    // A node is taken as its distance from the nearer end, where the integrand is steepest.
    Value inset = number_like(k, 0), weight = inset;
    for (int i = 0; i < pairs; ++i) {
      inset = select(equal(pair, i + 1), static_cast<double>(1 - tables::gauss_nodes[i]), inset);
      weight = select(equal(pair, i + 1), static_cast<double>(tables::gauss_weights[i]), weight);
    }
    const Value gap = at.gap + radius * select(k > pairs, inset, 2 - inset);
    const Value divisor = (1 - gap * at.inverse_a) * (1 + gap * at.inverse_b);
    sum.set(sum.get() + weight * call(Op::exp, {start - exponent_at(gap)}) / divisor);
    return k >= 2 * pairs;
  });
  return precision * radius * sum.get();
}

/// The probability below the point, or with `complements` that above it. `power` is
/// `pow(x, a) * pow(y, b) / beta(a, b)`. The gap is at least -0.5, and `a` is above 1.
Value tail_from(const BetaPoint& at, const Exponential& power, Value complements,
                double tolerance) {
  const Value is_narrow = maximum(at.inverse_a, at.inverse_b) <= 1 / quadrature_start;
  const Value is_central =
      at.gap * (at.inverse_a + at.inverse_b) * at.gap < quadrature_reach * quadrature_reach;
  const Value tail = real_piecewise(
      {{power.exponent < least_exponent, [&] { return number_like(at.gap, 0); }}}, [&] {
        const Value ratio =
            real_piecewise({{is_narrow & is_central, [&] { return tail_by_quadrature(at); }}},
                           [&] { return tail_by_fraction(at, tolerance); });
        return power.factor * ratio * call(Op::exp, {power.exponent});
      });
  return select(complements, 1 - tail, tail);
}

/// The same by the power series, for an `a` of at most 1. `log_power` is the logarithm of
/// `pow(x, a) * gamma(a + b) / gamma(b)`. Every term of the result's logarithm is proportional to
/// `a`, so the complement is accurate even if `a` is tiny.
Value tail_by_series(Value a, Value bx, Value x, Value log_power, Value complements,
                     double tolerance) {
  const Mutable term(number_like(a, 1)), bound(number_like(a, 1)), sum(number_like(a, 0));
  iterate(*a.builder, [&](Value k) {
    const Value ratio = (k * x - bx) / k;
    const Value total = sum.get() + term.set(term.get() * ratio) / (a + k);
    const Value largest = maximum(call(Op::abs, {ratio}), x / k);
    const Value is_done = bound.set(bound.get() * largest) < tolerance;
    sum.set(select(is_done | (k < max_steps), total, NAN));
    return is_done | (k >= max_steps);
  });
  const Value logarithm =
      log_power - a * fitted(tables::log_factorial, a) + call(Op::log1p, {a * sum.get()});
  return real_piecewise({{complements, [&] { return 0 - call(Op::expm1, {logarithm}); }}},
                        [&] { return call(Op::exp, {logarithm}); });
}

/// The `log_power` of `tail_by_series`.
Value log_of_rising_power(Value a, Value b, Value x) {
  // The first step of the recurrence stands apart, since `a / b` or its derivative may overflow.
  const Value first_step = real_piecewise({{a < b, [&] { return -call(Op::log1p, {a / b}); }}},
                                          [&] { return call(Op::log, {b / (a + b)}); });
  Value excess = a / (b + 1);
  for (int k = 2; k < stirling_start; ++k) excess = excess + (1 + excess) * (a / (b + k));
  const Value w = b + stirling_start;
  return a * log_of_product(x, w + a) - deviance(-a, -a / w) - 0.5 * call(Op::log1p, {a / w}) +
         stirling_step(w, a) - call(Op::log1p, {excess}) + first_step;
}

/// `power / divisor`, which may be in range though the power is not.
Value density_from(const Exponential& power, Value divisor) {
  const Value root = call(Op::exp, {0.5 * power.exponent});
  return root * power.factor / divisor * root;
}

/// At an end of the support, where the density goes as `scale * pow(distance, a - 1)`.
Value density_at_end(Value a, Term scale) {
  return select(equal(a, 1), scale, select(a < 1, INFINITY, number_like(a, 0)));
}

/// NaN, and so is each of its derivatives by the parameter.
Value undefined_in(Value parameter) { return call(Op::exp, {parameter + NAN}); }

/// Whether the quantity is the complement of the tail that is computed.
Value complements_tail(Quantity quantity, Value is_lower) {
  return quantity == Quantity::below ? !is_lower : is_lower;
}

Value inside_gamma(Quantity quantity, Value a, Value x, double tolerance) {
  const Value zero = number_like(a, 0), one = number_like(a, 1), gap = a - x;
  const auto power = [&] {
    const Exponential term = poisson_term(a, gap, one, x);
    return Exponential{term.exponent, a * term.factor};
  };
  if (quantity == Quantity::density) return density_from(power(), x);

  const Value takes_series = (a <= 1) & (x <= series_reach);
  const Value is_lower = takes_series | (gap >= -0.5);
  const Value complements = complements_tail(quantity, is_lower);
  const auto by_series = [&] {
    return tail_by_series(a, x, zero, a * call(Op::log, {x}), complements, tolerance);
  };
  return real_piecewise({{takes_series, by_series}}, [&] {
    const auto either = [&](Value lower, Value upper) { return select(is_lower, lower, upper); };
    const BetaPoint at{either(1 / a, zero), either(zero, 1 / a), either(zero, one),
                       either(one, zero),   either(x, a),        either(gap, -gap)};
    return tail_from(at, power(), complements, tolerance);
  });
}

Value inside_beta(Quantity quantity, Value a, Value b, Value x, double tolerance) {
  // If the sum overflows, the distribution is a step that halving does not move. A parameter of
  // -0 loses its sign, which its reciprocal would show.
  const Value scale = select(call(Op::isinf, {a + b}), 0.5, number_like(a, 1));
  a = call(Op::abs, {a}) * scale;
  b = call(Op::abs, {b}) * scale;
  const Value y = 1 - x, n = a + b;
  const Value rounding_of_n = minimum(a, b) - (n - maximum(a, b));
  const Value gap = call(Op::fma, {-rounding_of_n, x, call(Op::fma, {-n, x, a})});
  const auto power = [&] {
    const Exponential left = poisson_term(a, gap, n, x), right = poisson_term(b, -gap, n, y);
    const Exponential whole = poisson_term(n, number_like(a, 0), n, number_like(a, 1));
    const Value variance = select(a < b, a * (b / n), b * (a / n));
    return Exponential{left.exponent + right.exponent - whole.exponent,
                       variance * (left.factor * (right.factor / whole.factor))};
  };
  if (quantity == Quantity::density) return density_from(power(), x * y);

  const Value is_near_0 = (a <= 1) & (x <= 0.5) & (b * x <= series_reach);
  const Value is_near_1 = (b <= 1) & (y <= 0.5) & (a * y <= series_reach);
  const Value is_lower = is_near_0 | ((!is_near_1) & (gap >= x - 0.5));
  const Value complements = complements_tail(quantity, is_lower);
  // The upper tail is the lower tail of the mirror image.
  const auto either = [&](Value lower, Value upper) { return select(is_lower, lower, upper); };
  const Value p = either(a, b), q = either(b, a), t = either(x, y);
  const auto by_series = [&] {
    return tail_by_series(p, q * t, t, log_of_rising_power(p, q, t), complements, tolerance);
  };
  return real_piecewise({{is_near_0 | is_near_1, by_series}}, [&] {
    const BetaPoint at{1 / p, 1 / q, t, either(y, x), q * t, either(gap, -gap)};
    return tail_from(at, power(), complements, tolerance);
  });
}

/// A probability where all of the distribution is on one side of the point.
Value certainty(Quantity quantity, Value is_all_below) {
  const Value zero = is_all_below.builder->constant(Type::f64, 0);
  return select(quantity == Quantity::below ? is_all_below : !is_all_below, 1, zero);
}

}  // namespace

Value gamma_distribution(Quantity quantity, Value a, Value x, double tolerance) {
  const Value is_valid =
      (a >= 0) & (x >= 0) & (maximum(a, x) > 0) & !call(Op::isinf, {minimum(a, x)});
  const Value is_limit = equal(x, 0) | call(Op::isinf, {maximum(a, x)});
  const auto limit = [&] {
    if (quantity != Quantity::density) return certainty(quantity, x > a);
    return select(equal(x, 0), density_at_end(a, 1), 0);
  };
  return real_piecewise({{!is_valid, [&] { return undefined_in(a); }}, {is_limit, limit}},
                        [&] { return inside_gamma(quantity, call(Op::abs, {a}), x, tolerance); });
}

Value beta_distribution(Quantity quantity, Value a, Value b, Value x, double tolerance) {
  const Value is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & (maximum(a, b) > 0) &
                         !call(Op::isinf, {minimum(a, b)});
  const Value is_end = equal(x, 0) | equal(x, 1);
  const Value is_limit = is_end | call(Op::isinf, {maximum(a, b)});
  const auto limit = [&] {
    if (quantity != Quantity::density)
      return certainty(quantity, equal(x, 1) | ((x > 0) & (b > a)));
    return select(is_end, select(equal(x, 0), density_at_end(a, b), density_at_end(b, a)), 0);
  };
  return real_piecewise({{!is_valid, [&] { return undefined_in(a + b); }}, {is_limit, limit}},
                        [&] { return inside_beta(quantity, a, b, x, tolerance); });
}

}  // namespace weft::detail::ir
