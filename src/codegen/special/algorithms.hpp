// The algorithm of each special function. Those of one argument compute in its type.
#pragma once

#include "codegen/special/writing.hpp"

namespace weft::detail::ir {

// The order is 0 or 1. The scaled forms are `exp(-abs(x))` times I, and `exp(x)` times K.
Value bessel_j(int order, Value x);
Value bessel_y(int order, Value x);
Value bessel_i(int order, Value x, bool is_scaled);
Value bessel_k(int order, Value x, bool is_scaled);

Value digamma(Value x);
Value erfinv(Value x);
Value erfcinv(Value x);

/// Of a distribution: the probability below `x` or above it, or the density there.
enum class Quantity : std::uint8_t { below, above, density };
/// These take doubles, and iterate until what remains is below `tolerance`.
Value gamma_distribution(Quantity quantity, Value a, Value x, double tolerance);
Value beta_distribution(Quantity quantity, Value a, Value b, Value x, double tolerance);

}  // namespace weft::detail::ir
