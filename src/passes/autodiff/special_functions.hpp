// Formulas that derivatives and layers share. All take float or double, and hold over its whole
// range.
#pragma once

#include "graph/term.hpp"

namespace weft::detail {

/// For a divisor whose quotient is then not chosen, and must not be NaN.
inline Term one_if_zero(const Term& x) { return choose(is_equal(x, 0), 1, x); }
/// For a factor of something that vanishes faster than it grows.
inline Term zero_if_infinite(const Term& x) { return choose(call(Op::isinf, x), 0, x); }
/// `-abs(x)`, but with the derivatives of one side at 0: for functions that are smooth there.
inline Term folded_down(const Term& x) { return choose(is_less(x, 0), x, -x); }

/// `square(abs(x))`, of real or complex numbers, without the kink of `abs`.
Term squared_magnitude(const Term& x);
/// Within a factor of two of `x`, which is positive.
Term power_of_two_near(const Term& x);

/// `exp(-rate * x * x)`, where the rate is a power of two.
Term gaussian(const Term& x, double rate);

/// `1 / (1 + exp(-x))` and its slope, given `decay`, which is `exp(-abs(x))`.
Term logistic(const Term& x, const Term& decay);
Term logistic_slope(const Term& decay);

Term digamma(const Term& x);
Term sinc_slope(const Term& x);

}  // namespace weft::detail
