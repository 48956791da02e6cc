// The activations of neural networks.
#include <numbers>

#include "passes/autodiff/special_functions.hpp"
#include "support/float_mode.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/nn.hpp"

namespace weft::detail {
namespace {

/// Beyond this the normal density and its tail are 0 in double.
constexpr double normal_reach = 40;

Term decay_of(const Term& x) { return call(Op::exp, folded_down(x)); }

/// The second derivative is given in closed form, because the chain rule would cancel near 0.
Term sigmoid_slope(const Term& x) {
  const Term slope = logistic_slope(decay_of(x));
  return with_slope(slope, x, -slope * call(Op::tanh, 0.5 * x));
}

Term sigmoid_of(const Term& x) {
  const Term value = logistic(x, decay_of(x));
  return is_differentiating() ? with_slope(value, x, sigmoid_slope(x)) : value;
}

Term softplus_of(const Term& x) {
  const Term value = call(Op::logaddexp, x, 0);
  return is_differentiating() ? with_slope(value, x, sigmoid_of(x)) : value;
}

Term silu_of(const Term& x) {
  const Term sigmoid = sigmoid_of(x);
  Term value = choose(is_equal(sigmoid, 0), 0, x) * sigmoid;
  if (!is_differentiating()) return value;
  return with_slope(value, x, sigmoid + zero_if_infinite(x) * sigmoid_slope(x));
}

/// The probability that a standard normal number is below `x`, which is finite or positive.
Term normal_probability(const Term& x) {
  // Corrects for the rounding of `t`, which `erfc(t)` magnifies by `2 * t * t` in the lower tail.
  constexpr double rate = -std::numbers::sqrt2 / 2;
  constexpr double rate_rounding = 4.833646656726457e-17;  // the exact rate minus this double
  const double single_rounding = x.formula->type == Type::f32 ? rate - static_cast<float>(rate) : 0;
  const Term tail = call(Op::minimum, x, 0);
  const Term t = rate * tail;
  const Term rounding = call(Op::fma, tail, rate, -t) + (rate_rounding + single_rounding) * tail;
  return 0.5 * call(Op::erfc, rate * x) * detach(1 - 2 * t * rounding);
}

/// `gelu` for a result that is rounded to 16 bits, in a third of the instructions. It is within a
/// hundredth of that type's spacing, in the lower tail too.
Term short_gelu(const Term& x, Type result) {
  // Minimax polynomials for log2 of the normal tail. Beyond their reach, `t` times the tail is
  // too small for the result's type.
  constexpr double up_to_6[] = {-1.79381393e-6, 6.07268308e-5, -9.23190919e-4, 8.47686673e-3,
                                -5.38909745e-2, -0.458541554,  -1.15121438,    -1};
  constexpr double up_to_14[] = {
      -1.61955868e-9, 1.23057917e-7,  -4.09619484e-6, 7.89910656e-5, -9.8707066e-4,
      8.52528408e-3,  -5.36367753e-2, -0.459117979,   -1.15090671,   -1};
  using Coefficients = std::span<const double>;
  const bool is_f16 = result == Type::f16;
  const Coefficients coefficients = is_f16 ? Coefficients(up_to_6) : Coefficients(up_to_14);
  const Term size = call(Op::abs, x), reach = is_f16 ? 6 : 14;
  const Term t = choose(is_less(size, reach), size, reach);
  Term exponent = coefficients[0];
  for (const double next : coefficients.subspan(1)) exponent = call(Op::fma, exponent, t, next);
  return call(Op::fma, -t, call(Op::exp2, exponent), choose(is_less(x, 0), 0, x));
}

Term gelu_of(const Term& x, Type result) {
  const Term bounded = call(Op::maximum, x, -normal_reach);
  const Term probability = normal_probability(bounded);
  Term value = is_half(result) ? short_gelu(x, result) : bounded * probability;
  if (!is_differentiating()) return value;
  const Term near = call(Op::minimum, bounded, normal_reach);
  const Term density = std::numbers::inv_sqrtpi / std::numbers::sqrt2 * gaussian(near, 0.5);
  const Term curvature = call(Op::fma, -near, near, 2) * density;
  return with_slope(value, x, with_slope(probability + near * density, x, curvature));
}

Term activation_of(const Term& x, Activation activation, double parameter, Type result) {
  const Term is_off = call(Op::less_equal, x, 0);
  switch (activation) {
    case Activation::relu: return choose(is_off, 0, x);
    case Activation::leaky_relu: return choose(is_off, parameter * x, x);
    case Activation::elu:
      return choose(is_off, parameter * call(Op::expm1, choose(is_off, x, 0)), x);
    case Activation::gelu: return gelu_of(x, result);
    case Activation::silu: return silu_of(x);
    case Activation::sigmoid: return sigmoid_of(x);
    default: return softplus_of(x);
  }
}

}  // namespace

Formula activated(const Formula& x, Activation activation, double parameter) {
  const DefaultFloatMode float_mode;
  const Formula wide = convert(x, promote(x->type, Type::f32));
  return convert(activation_of(wide, activation, parameter, x->type), x->type);
}

}  // namespace weft::detail
