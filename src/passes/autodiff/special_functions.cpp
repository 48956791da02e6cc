// Each of these is written so that its derivative, by the chain rule, is accurate too.
#include "passes/autodiff/special_functions.hpp"

#include <numbers>

namespace weft::detail {

Term squared_magnitude(const Term& x) {
  if (!is_complex(x.formula->type)) return call(Op::square, x);
  return call(Op::square, call(Op::real, x)) + call(Op::square, call(Op::imag, x));
}

// Adding a number to a far larger multiple of itself rounds it to one bit, or to zero if it had
// only one. Unlike `log2` and `ldexp` this calls no library, so compilers hoist it out of loops.
Term power_of_two_near(const Term& x) {
  const Term is_large = is_less(1, x);
  const Term one = scalar(1, x.formula->type, "scale");
  const Term reduced = x * choose(is_large, 0x1p-64, one);
  const Term multiple = reduced * (x.formula->type == Type::f32 ? 0x1p24 : 0x1p53);
  const Term rounded = (multiple + reduced) - multiple;
  return choose(is_equal(rounded, 0), reduced, rounded) * choose(is_large, 0x1p63, one);
}

Term gaussian(const Term& x, double rate) {
  // The exponential magnifies the square's rounding error hundreds of times, so that is corrected.
  const Term squared = call(Op::square, x);
  const Term rounding = choose(is_less(squared, 1e4), call(Op::fma, x, x, -squared), 0);
  return call(Op::exp, -rate * squared) * detach(1 - rate * rounding);
}

Term logistic(const Term& x, const Term& decay) {
  // This multiplies, because a select after the exponential would keep the CPU from vectorising.
  const Term step = convert(is_less(0, x), x.formula->type);
  return (step + (1 - step) * decay) / (1 + decay);
}

Term logistic_slope(const Term& decay) { return decay / call(Op::square, 1 + decay); }

Term sinc_slope(const Term& x) {
  using std::numbers::pi;
  // The closed form cancels near 0, where the Taylor series takes its place.
  const Term is_near = is_less(call(Op::abs, x), 0.5);
  const Term near = choose(is_near, x, 0);
  const Term squared = call(Op::square, near);
  std::vector<double> terms{-pi * pi / 3};
  for (int k = 1; k < (x.formula->type == Type::f32 ? 7 : 12); ++k)
    terms.push_back(terms.back() * -pi * pi / (2 * k * (2 * k + 3)));
  Term series = terms.back();
  for (auto term = terms.rbegin() + 1; term != terms.rend(); ++term)
    series = series * squared + *term;

  const Term is_infinite = call(Op::isinf, x);
  const Term far = choose(is_near | is_infinite, 1, x);
  const Term angle = pi * (far - 2 * call(Op::rint, 0.5 * far));
  const Term closed = (call(Op::cos, angle) - call(Op::sin, angle) / pi / far) / far;
  return choose(is_near, near * series, choose(is_infinite, 0, closed));
}

}  // namespace weft::detail
