// Bessel functions of the orders 0 and 1.
//
// The vendors' J and Y have only absolute error bounds. These keep their digits near a zero: the
// first zeros are factors, and for the others the phase is summed in more than double precision.
#include <cmath>
#include <numbers>

#include "codegen/special/algorithms.hpp"
#include "codegen/special/coefficients.hpp"

namespace weft::detail::ir {
namespace {

// Where the fits in powers of `x` give way to those in powers of its reciprocal. See fit.py.
constexpr double oscillation_start = 3, growth_start = 8, decay_start = 1;
/// Up to here, a multiple of pi in two doubles reduces the phase.
constexpr double largest_reduced = 0x1p45;

/// `x * x - zero * zero`.
Value vanishing_at(const Zero& zero, Value x) { return distance_from(zero, x) * (x + zero.high); }

Value j_near_origin(int order, Value x) {
  const Value square = x * x;
  if (order == 1) return x * fitted(tables::j1_near, square);
  // The series makes the maximum exactly 1.
  return select(square < 0x1p-16, 1 - square * (0.25 - square * (1.0 / 64)),
                vanishing_at(tables::j0_zero, x) * fitted(tables::j0_near, square));
}

/// `sin(x - quarters * pi / 4 + lead / x + rest)`, where `x` is at most `largest_reduced`.
Value reduced_sine(Value x, int quarters, double lead, Value rest) {
  Builder& out = *x.builder;
  const auto wide = [&](Value value) { return out.convert(value, Type::f64); };
  const Value turns = call(Op::rint, {wide(x) * std::numbers::inv_pi - 0.25 * quarters});
  const Value multiple = -4 * turns - quarters;
  const Value inverse = 1 / x;
  const Value inverse_rounding = call(Op::fma, {-inverse, x, 1}) * inverse;
  // Near a zero the first sum is exact, and each later one is rounded only after it has cancelled.
  Value sum = call(Op::fma, {multiple, tables::quarter_pi.high, wide(x)});
  sum = call(Op::fma, {wide(inverse), lead, sum}) + multiple * tables::quarter_pi.low;
  const Value angle = out.convert(sum, x.type()) + (lead * inverse_rounding + rest);

  const Value square = angle * angle;
  const Value series = power_series(square, 3, -1.0L / 6,
                                    [](long double k) { return -1 / ((2 * k + 2) * (2 * k + 3)); });
  const Value sine = angle + angle * square * series;
  return select(equal(call(Op::rint, {0.5 * turns}), 0.5 * turns), sine, -sine);
}

/// J and Y are their modulus times the sine of a phase, which is near `x - quarters * pi / 4`.
Value oscillation(int order, int quarters, Value x) {
  const double lead = (4 * order - 1) / 8.0;
  const Value inverse = 1 / x, v = 1 / (x * x + 16);
  const auto by_reduction = [&] {
    const Value rest = fitted(order == 0 ? tables::phase0 : tables::phase1, v);
    return reduced_sine(x, quarters, lead, rest * v * inverse);
  };
  const Value sine = piecewise(x.type(), {{x <= largest_reduced, by_reduction}}, [&] {
    const double shift = quarters * std::numbers::pi / 4;
    const double c = std::copysign(std::numbers::sqrt2 / 2, std::cos(shift));
    const double s = std::copysign(std::numbers::sqrt2 / 2, std::sin(shift));
    const Value small = lead * inverse;
    return call(Op::sin, {x}) * (c + s * small) + call(Op::cos, {x}) * (c * small - s);
  });
  const Value modulus = fitted(order == 0 ? tables::modulus0 : tables::modulus1, v);
  return modulus / call(Op::sqrt, {x}) * sine;
}

Value y_near_origin(int order, Value x) {
  const Zero& zero = order == 0 ? tables::y0_zero : tables::y1_zero;
  const Value log_of_ratio = piecewise(
      x.type(), {{x < zero.high / 2, [&] { return call(Op::log, {x}) - std::log(zero.high); }}},
      [&] { return call(Op::log1p, {distance_from(zero, x) * (1 / zero.high)}); });
  const Value singular = 2 * std::numbers::inv_pi * log_of_ratio * j_near_origin(order, x);
  const Value regular =
      vanishing_at(zero, x) * fitted(order == 0 ? tables::y0_near : tables::y1_near, x * x);
  return order == 0 ? singular + regular : select(equal(x, 0), -INFINITY, singular + regular / x);
}

/// Taylor's series, whose terms are all positive.
Value i_near_origin(int order, Value x, double reach) {
  if (order == 0)
    return power_series(x * x, reach * reach, 1, [](long double k) { return 1 / (4 * k * k); });
  return x * power_series(x * x, reach * reach, 0.5,
                          [](long double k) { return 1 / (4 * k * (k + 1)); });
}

}  // namespace

Value bessel_j(int order, Value x) {
  const Value size = call(Op::abs, {x});
  const auto near = [&] { return j_near_origin(order, order == 0 ? size : x); };
  return piecewise(x.type(), {{size < oscillation_start, near}}, [&] {
    const Value value = oscillation(order, 2 * order - 1, size);
    return order == 0 ? value : select(x < 0, -value, value);
  });
}

Value bessel_y(int order, Value x) {
  return piecewise(x.type(), {{x < oscillation_start, [&] { return y_near_origin(order, x); }}},
                   [&] { return oscillation(order, 2 * order + 1, x); });
}

Value bessel_i(int order, Value x, bool is_scaled) {
  const Value size = call(Op::abs, {x});
  const auto near = [&] {
    const Value series = i_near_origin(order, size, growth_start);
    return is_scaled ? series * call(Op::exp, {-size}) : series;
  };
  const Value value = piecewise(x.type(), {{size < growth_start, near}}, [&] {
    const Value scaled =
        fitted(order == 0 ? tables::i0_far : tables::i1_far, 1 / size) / call(Op::sqrt, {size});
    if (is_scaled) return scaled;
    // The whole exponential would overflow before the result does.
    const Value root = call(Op::exp, {0.5 * size});
    return scaled * root * root;
  });
  return order == 0 ? value : select(x < 0, -value, value);
}

Value bessel_k(int order, Value x, bool is_scaled) {
  const auto near = [&] {
    const Value singular = call(Op::log, {x}) * i_near_origin(order, x, decay_start);
    const Value regular = fitted(order == 0 ? tables::k0_near : tables::k1_near, x * x);
    const Value value =
        order == 0 ? regular - singular : select(equal(x, 0), INFINITY, regular / x + singular);
    return is_scaled ? value * call(Op::exp, {x}) : value;
  };
  return piecewise(x.type(), {{x < decay_start, near}}, [&] {
    const Value scaled =
        fitted(order == 0 ? tables::k0_far : tables::k1_far, 1 / (x + 3)) / call(Op::sqrt, {x});
    return is_scaled ? scaled : scaled * call(Op::exp, {-x});
  });
}

}  // namespace weft::detail::ir
