// Elementwise operators and functions, with NumPy's names and broadcasting. Each takes Arrays,
// Views, Exprs and C++ scalars, and gives an Expr.
#pragma once

#include <utility>

#include "weft/array.hpp"

namespace weft {
namespace detail {

template <class A>
Operand operand_of(const A& argument) {
  if constexpr (ArrayLike<A>) return formula_of(argument);
  else return Literal(argument);
}

template <Op Operation, class... A>
auto call(const A&... arguments) {
  constexpr Role roles[] = {role_of<A>()...};
  static_assert(accepts(Operation, roles),
                "weft: this function does not take elements of this type; see the list in the "
                "manual, or cast");
  Operand operands[] = {operand_of(arguments)...};
  return make_expr<Native<result_type(Operation, operand_type(Operation, roles))>>(
      elementwise(Operation, operands));
}

template <Op Operation, class Destination, class B>
void update(Destination& destination, const B& b) {
  const auto result = call<Operation>(destination, b);
  static_assert(FitsWithoutCast<decltype(result), ValueOf<Destination>>,
                "weft: the result is wider than the left side; cast the right side");
  copy(destination, result);
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_UNARY_AS(name, op)             \
  template <detail::ArrayLike A>            \
  [[nodiscard]] auto name(const A& a) {     \
    return detail::call<detail::Op::op>(a); \
  }
#define WEFT_BINARY_AS(name, op)  \
  template <class A, class B>     \
  requires detail::Operands<A, B> \
  [[nodiscard]] auto name(const A& a, const B& b) { return detail::call<detail::Op::op>(a, b); }
#define WEFT_UNARY(name) WEFT_UNARY_AS(name, name)
#define WEFT_BINARY(name) WEFT_BINARY_AS(name, name)
#define WEFT_OPERATOR(symbol, op) \
  WEFT_BINARY(op)                 \
  WEFT_BINARY_AS(operator symbol, op)
#define WEFT_UPDATING_OPERATOR(symbol, op)               \
  WEFT_OPERATOR(symbol, op)                              \
  template <detail::Writable A, detail::ArrayOrScalar B> \
  A&& operator symbol##=(A&& a, const B& b) {            \
    detail::update<detail::Op::op>(a, b);                \
    return std::forward<A>(a);                           \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off

// Arithmetic. On integers `/`, `divide`, `%` and `fmod` truncate, as in C++, and `floor_divide`,
// `mod` and `remainder` floor, as in NumPy. Overflow wraps, and division by zero gives 0.
WEFT_UPDATING_OPERATOR(+, add)  WEFT_UPDATING_OPERATOR(-, subtract)
WEFT_UPDATING_OPERATOR(*, multiply)  WEFT_UPDATING_OPERATOR(/, divide)  WEFT_UPDATING_OPERATOR(%, fmod)
WEFT_BINARY(true_divide)  WEFT_BINARY(floor_divide)  WEFT_BINARY(mod)  WEFT_BINARY_AS(remainder, mod)
WEFT_UNARY(negative)  WEFT_UNARY_AS(operator-, negative)  WEFT_UNARY(positive)  WEFT_UNARY_AS(operator+, positive)
WEFT_UNARY(abs)  WEFT_UNARY_AS(absolute, abs)  WEFT_UNARY(fabs)  WEFT_UNARY(sign)
WEFT_UNARY(square)  WEFT_UNARY(reciprocal)  WEFT_BINARY(pow)  WEFT_BINARY_AS(power, pow)
WEFT_BINARY(gcd)  WEFT_BINARY(lcm)

// The first two give NaN if either operand is NaN; the others ignore it.
WEFT_BINARY(minimum)  WEFT_BINARY(maximum)  WEFT_BINARY(fmin)  WEFT_BINARY(fmax)

// Comparison and logic give bool.
WEFT_OPERATOR(==, equal)  WEFT_OPERATOR(!=, not_equal)  WEFT_OPERATOR(<, less)
WEFT_OPERATOR(<=, less_equal)  WEFT_OPERATOR(>, greater)  WEFT_OPERATOR(>=, greater_equal)
WEFT_OPERATOR(&&, logical_and)  WEFT_OPERATOR(||, logical_or)  WEFT_BINARY(logical_xor)
WEFT_UNARY(logical_not)  WEFT_UNARY_AS(operator!, logical_not)

// Bits. A shift by the width or more, or by a negative count, shifts everything out.
WEFT_UPDATING_OPERATOR(&, bitwise_and)  WEFT_UPDATING_OPERATOR(|, bitwise_or)  WEFT_UPDATING_OPERATOR(^, bitwise_xor)
WEFT_UPDATING_OPERATOR(<<, left_shift)  WEFT_UPDATING_OPERATOR(>>, right_shift)
WEFT_UNARY(bitwise_not)  WEFT_UNARY_AS(invert, bitwise_not)  WEFT_UNARY_AS(operator~, bitwise_not)
WEFT_UNARY(bitwise_count)

// Rounding, and the parts of a floating number. `round` and `rint` take halves to even.
WEFT_UNARY(floor)  WEFT_UNARY(ceil)  WEFT_UNARY(trunc)  WEFT_UNARY(round)  WEFT_UNARY(rint)
WEFT_UNARY(isnan)  WEFT_UNARY(isinf)  WEFT_UNARY(isfinite)  WEFT_UNARY(signbit)
WEFT_BINARY(copysign)  WEFT_BINARY(nextafter)  WEFT_BINARY(ldexp)  WEFT_BINARY(heaviside)

// Roots, exponentials and logarithms.
WEFT_UNARY(sqrt)  WEFT_UNARY(rsqrt)  WEFT_UNARY(cbrt)  WEFT_BINARY(hypot)
WEFT_UNARY(exp)  WEFT_UNARY(exp2)  WEFT_UNARY(expm1)
WEFT_UNARY(log)  WEFT_UNARY(log2)  WEFT_UNARY(log10)  WEFT_UNARY(log1p)
WEFT_BINARY(logaddexp)  WEFT_BINARY(logaddexp2)

// Trigonometric and hyperbolic functions, under the names of both C and NumPy.
WEFT_UNARY(sin)  WEFT_UNARY(cos)  WEFT_UNARY(tan)  WEFT_UNARY(sinc)
WEFT_UNARY(asin)  WEFT_UNARY(acos)  WEFT_UNARY(atan)  WEFT_BINARY(atan2)
WEFT_UNARY_AS(arcsin, asin)  WEFT_UNARY_AS(arccos, acos)  WEFT_UNARY_AS(arctan, atan)  WEFT_BINARY_AS(arctan2, atan2)
WEFT_UNARY(sinh)  WEFT_UNARY(cosh)  WEFT_UNARY(tanh)
WEFT_UNARY(asinh)  WEFT_UNARY(acosh)  WEFT_UNARY(atanh)
WEFT_UNARY_AS(arcsinh, asinh)  WEFT_UNARY_AS(arccosh, acosh)  WEFT_UNARY_AS(arctanh, atanh)
WEFT_UNARY(deg2rad)  WEFT_UNARY(rad2deg)  WEFT_UNARY_AS(radians, deg2rad)  WEFT_UNARY_AS(degrees, rad2deg)

// Special functions, under the names of both C and SciPy.
WEFT_UNARY(erf)  WEFT_UNARY(erfc)  WEFT_UNARY(gamma)  WEFT_UNARY_AS(tgamma, gamma)
WEFT_UNARY(lgamma)  WEFT_UNARY_AS(gammaln, lgamma)

// Complex numbers. `make_complex` takes the real and imaginary parts.
WEFT_UNARY(real)  WEFT_UNARY(imag)  WEFT_UNARY(conj)  WEFT_UNARY_AS(conjugate, conj)
WEFT_UNARY(angle)  WEFT_BINARY(make_complex)

// clang-format on

#undef WEFT_UPDATING_OPERATOR
#undef WEFT_OPERATOR
#undef WEFT_BINARY
#undef WEFT_UNARY
#undef WEFT_BINARY_AS
#undef WEFT_UNARY_AS

    /// `a * b + c`, rounded once.
    template <class A, class B, class C>
requires detail::Operands<A, B, C>
[[nodiscard]] auto fma(const A& a, const B& b, const C& c) {
  return detail::call<detail::Op::fma>(a, b, c);
}

/// `a` where the condition is not zero, else `b`. Both are computed.
template <class Condition, class A, class B>
requires detail::Operands<Condition, A, B>
[[nodiscard]] auto where(const Condition& condition, const A& a, const B& b) {
  return detail::call<detail::Op::where>(condition, a, b);
}

/// Within `[low, high]`; either bound may be `none`.
template <detail::ArrayLike A, class Low, class High>
[[nodiscard]] auto clip(const A& a, const Low& low, const High& high) {
  if constexpr (std::is_same_v<High, None>) return maximum(a, low);
  else if constexpr (std::is_same_v<Low, None>) return minimum(a, high);
  else return minimum(maximum(a, low), high);
}

/// `floor_divide` and `mod`.
template <class A, class B>
requires detail::Operands<A, B>
[[nodiscard]] auto divmod(const A& a, const B& b) {
  return std::pair(floor_divide(a, b), mod(a, b));
}

/// Whether `|a - b| <= absolute + relative * |b|`. Equal infinities are close, and NaN is close to
/// nothing.
template <class A, class B>
requires detail::Operands<A, B>
[[nodiscard]] auto isclose(const A& a, const B& b, double relative = 1e-5, double absolute = 1e-8) {
  constexpr detail::Role roles[] = {detail::role_of<A>(), detail::role_of<B>()};
  using Inexact = detail::Native<detail::operand_type(detail::Op::true_divide, roles)>;
  const auto x = detail::make_expr<Inexact>(detail::formula_as<Inexact>(a));
  const auto y = detail::make_expr<Inexact>(detail::formula_as<Inexact>(b));
  return ((abs(x - y) <= absolute + relative * abs(y)) & isfinite(y)) | (x == y);
}

/// With NaN as 0, and infinities as the largest finite numbers.
template <detail::ArrayLike A>
[[nodiscard]] auto nan_to_num(const A& a) {
  using T = detail::ValueOf<A>;
  if constexpr (detail::is_complex_number<T>) {
    return make_complex(nan_to_num(real(a)), nan_to_num(imag(a)));
  } else {
    return where(isnan(a), false,
                 clip(a, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()));
  }
}

/// Converts each element. Floating to integer truncates, saturates, and takes NaN to 0; integer to
/// integer wraps; complex to real drops the imaginary part.
template <class T, detail::ArrayLike A>
[[nodiscard]] Expr<T> cast(const A& a) {
  return detail::make_expr<T>(detail::formula_as<T>(a));
}

}  // namespace weft
