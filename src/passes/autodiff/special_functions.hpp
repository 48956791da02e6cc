// Formulas that derivatives and layers share. All hold over the whole range of float and double.
#pragma once

#include "graph/term.hpp"

namespace weft::detail {

/// Guards a divisor whose quotient is not chosen at 0, but must not be NaN there.
inline Term one_if_zero(const Term& x) { return choose(is_equal(x, 0), 1, x); }
/// Guards a factor that multiplies something which vanishes faster than it grows.
inline Term zero_if_infinite(const Term& x) { return choose(call(Op::isinf, x), 0, x); }
/// `-abs(x)`, but with the derivatives of one side at 0: for functions that are smooth there.
inline Term folded_down(const Term& x) { return choose(is_less(x, 0), x, -x); }

inline Term times_i(const Term& z) {
  return call(Op::make_complex, -call(Op::imag, z), call(Op::real, z));
}

/// `square(abs(x))`, of real or complex numbers, without the kink of `abs`.
Term squared_magnitude(const Term& x);
/// A power of two within a factor of two of `x`, which is positive.
Term power_of_two_near(const Term& x);

/// `exp(-rate * x * x)`, where the rate is a power of two.
Term gaussian(const Term& x, double rate);

/// `1 / (1 + exp(-x))` and its slope, given `decay`, which is `exp(-abs(x))`.
Term logistic(const Term& x, const Term& decay);
Term logistic_slope(const Term& decay);

Term sinc_slope(const Term& x);

}  // namespace weft::detail
