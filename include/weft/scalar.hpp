// Functions that let one template work on both plain numbers and Vals: Weft's `where`, `cast` and
// the like for plain numbers, and the standard library's functions for Vals.
//
// Most end in a parameter pack that must be empty. That makes them less specialised, so a function
// of the same name in `std` or in the user's program is preferred instead of being ambiguous.
#pragma once

#include <cmath>

#include "weft/math.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// No type satisfies this, so a parameter pack that it constrains must be empty.
template <class T>
concept Absent = false;

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

/// At least one Val, and otherwise only Vals or plain numbers.
template <class... A>
concept Vals = ((TracedNumber<A> || Scalar<A>)&&...) && (TracedNumber<A> || ...);

/// Real numbers that `?:` or `<` can mix without taking a negative one as unsigned.
template <class... A>
concept PlainReals = ((Scalar<A> && !is_complex_number<A>)&&...) &&
                     (!(std::is_signed_v<A> || ...) ||
                      !std::is_unsigned_v<std::common_type_t<A...>>);

template <class... A>
constexpr Type inexact_type() {
  constexpr Role roles[] = {argument_role<A>()...};
  return operand_type(Op::true_divide, roles);
}
/// The Val in which `<cmath>` would compute: integers count as double.
template <class... A>
using Inexact = Val<Native<inexact_type<A...>()>>;

}  // namespace detail

/// `condition ? a : b` for plain numbers and structs, except that both sides are computed.
template <detail::Arithmetic Condition, detail::Plain A, detail::Plain B, detail::Absent... Nothing>
[[nodiscard]] constexpr std::common_type_t<A, B> where(Condition condition, const A& a, const B& b,
                                                       Nothing... /*unused*/) {
  using Result = std::common_type_t<A, B>;
  return condition ? static_cast<Result>(a) : static_cast<Result>(b);
}

/// Converts a plain number by the same rules as an element.
template <detail::Numeric T, detail::Scalar A, detail::Absent... Nothing>
[[nodiscard]] constexpr T cast(A a, Nothing... /*unused*/) {
  if constexpr (std::is_same_v<T, bool>) {
    return a != A(0);
  } else if constexpr (detail::is_complex_number<A> && !detail::is_complex_number<T>) {
    return cast<T>(a.real());
  } else if constexpr (std::is_integral_v<T> && !std::is_integral_v<A>) {
    using Limits = std::numeric_limits<T>;
    const auto wide = static_cast<long double>(a);
    if (wide <= Limits::min()) return Limits::min();
    if (wide < Limits::max()) return static_cast<T>(wide);
    return wide >= Limits::max() ? Limits::max() : T(0);  // NaN fails every comparison.
  } else if constexpr (detail::is_half(detail::type_of<T>)) {
    return static_cast<double>(a);
  } else {
    return static_cast<T>(a);
  }
}

// `std::min` and `std::max`: the first argument wins unless another is strictly beyond it, so a NaN
// wins only if it comes first. The overload for two Vals of one type has the signature of the
// standard one, and is preferred to it because it is constrained.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_EXTREME(name, second_wins)                                                    \
  template <class A, class B, detail::Absent... Nothing>                                   \
  requires detail::Vals<A, B> || detail::PlainReals<A, B>                                  \
  [[nodiscard]] constexpr auto name(const A& a, const B& b, Nothing... /*unused*/) {       \
    return where(second_wins, b, a);                                                       \
  }                                                                                        \
  template <detail::TracedNumber A>                                                        \
  [[nodiscard]] auto name(const A& a, const A& b) {                                        \
    return where(second_wins, b, a);                                                       \
  }                                                                                        \
  template <detail::PlainReals A, detail::Absent... Nothing>                               \
  [[nodiscard]] constexpr A name(std::initializer_list<A> values, Nothing... /*unused*/) { \
    A best = *values.begin();                                                              \
    for (const A& value : values) best = weft::name(best, value);                          \
    return best;                                                                           \
  }                                                                                        \
  template <detail::TracedNumber A>                                                        \
  [[nodiscard]] auto name(std::initializer_list<A> values) {                               \
    Val<detail::Unlifted<A>> best = *values.begin();                                       \
    for (const A& value : values) best = weft::name(best, value);                          \
    return best;                                                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
WEFT_EXTREME(min, b < a)
WEFT_EXTREME(max, a < b)
#undef WEFT_EXTREME

/// `std::clamp`, with overloads as for `min`.
template <class A, class B, class C, detail::Absent... Nothing>
requires detail::Vals<A, B, C> || detail::PlainReals<A, B, C>
[[nodiscard]] constexpr auto clamp(const A& x, const B& low, const C& high, Nothing... /*unused*/) {
  return weft::min(weft::max(x, low), high);
}
template <detail::TracedNumber A>
[[nodiscard]] auto clamp(const A& x, const A& low, const A& high) {
  return weft::min(weft::max(x, low), high);
}

// `Inexact<A> x(a)` converts an integer, and only copies a Val that is floating already.
// NOLINTBEGIN(performance-unnecessary-copy-initialization)

/// C's `round`, which takes halves away from zero.
template <detail::Arithmetic A>
[[nodiscard]] auto round_half_away(A a) {
  return std::round(a);
}
template <detail::TracedNumber A>
[[nodiscard]] auto round_half_away(const A& a) {
  const detail::Inexact<A> x(a), whole = trunc(x);
  return where(fabs(x - whole) >= 0.5, whole + copysign(1, x), whole);
}

/// C's `remainder`: exactly `a - n * b`, where `n` is the integer nearest to `a / b`, or the even
/// one of two.
template <detail::Arithmetic A, detail::Arithmetic B>
[[nodiscard]] auto ieee_remainder(A a, B b) {
  return std::remainder(a, b);
}
template <class A, class B>
requires detail::Vals<A, B>
[[nodiscard]] auto ieee_remainder(const A& a, const B& b) {
  using T = detail::Inexact<A, B>;
  const T x(a), period = fabs(T(b));
  // Reducing modulo twice the period preserves the parity of `n`, which breaks ties.
  const T in_pair = fmod(fabs(x), period + period), once = in_pair - period;
  const T rest =
      where(in_pair + in_pair > period, where(once + once >= period, once - period, once), in_pair);
  return where(signbit(x), -rest, rest);
}

// The rest are functions of <cmath>, <complex> and <numeric> that have no namesake in NumPy.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_OF_ONE_VAL(name, result)                          \
  template <detail::TracedNumber A, detail::Absent... Nothing> \
  [[nodiscard]] auto name(const A& a, Nothing... /*unused*/) { \
    const detail::Inexact<A> x(a);                             \
    return result;                                             \
  }
#define WEFT_OF_TWO_VALS(name, result)                                     \
  template <class A, class B, detail::Absent... Nothing>                   \
  requires detail::Vals<A, B>                                              \
  [[nodiscard]] auto name(const A& a, const B& b, Nothing... /*unused*/) { \
    const detail::Inexact<A, B> x(a), y(b);                                \
    return result;                                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)
WEFT_OF_ONE_VAL(nearbyint, rint(x))
WEFT_OF_ONE_VAL(lrint, cast<std::int64_t>(rint(x)))
WEFT_OF_ONE_VAL(llrint, cast<std::int64_t>(rint(x)))
WEFT_OF_ONE_VAL(lround, cast<std::int64_t>(round_half_away(x)))
WEFT_OF_ONE_VAL(llround, cast<std::int64_t>(round_half_away(x)))
WEFT_OF_ONE_VAL(isnormal, isfinite(x) & (fabs(x) >= std::numeric_limits<decltype(x)>::min()))
WEFT_OF_ONE_VAL(arg, angle(x))
WEFT_OF_TWO_VALS(fdim, where(x <= y, 0, x - y))
WEFT_OF_TWO_VALS(isunordered, isnan(x) | isnan(y))
#undef WEFT_OF_TWO_VALS
#undef WEFT_OF_ONE_VAL

/// `std::norm`, the squared magnitude of one number. In contrast, `norm` of an array is its length.
template <detail::TracedNumber A, detail::Absent... Nothing>
[[nodiscard]] auto norm(const A& a, Nothing... /*unused*/) {
  const detail::Inexact<A> z(a);
  if constexpr (detail::is_complex_number<detail::Unlifted<A>>)
    return z.real() * z.real() + z.imag() * z.imag();
  else return z * z;
}

template <class A, class B, detail::Absent... Nothing>
requires detail::Vals<A, B>
[[nodiscard]] auto polar(const A& magnitude, const B& phase, Nothing... /*unused*/) {
  using T = detail::Inexact<A, B>;
  const T size(magnitude), turn(phase);
  return std::complex<T>(size * cos(turn), size * sin(turn));
}
template <detail::TracedNumber A>
[[nodiscard]] auto polar(const A& magnitude, const A& phase) {
  return weft::polar<A, detail::Inexact<A>>(magnitude, detail::Inexact<A>(phase));
}

template <class A, class B, class C, detail::Absent... Nothing>
requires detail::Vals<A, B, C>
[[nodiscard]] auto hypot(const A& x, const B& y, const C& z, Nothing... /*unused*/) {
  using T = detail::Inexact<A, B, C>;
  return hypot(hypot(T(x), T(y)), T(z));
}

/// Gives the fraction, and stores the whole part. Both have the sign of `x`.
template <class T>
Val<T> modf(const std::type_identity_t<Val<T>>& x, Val<T>* whole) {
  const Val<T> fraction = copysign(where(isinf(x), 0, x - trunc(x)), x);
  *whole = trunc(x);
  return fraction;
}

/// `std::lerp`, which is exact at both ends and monotonic between them.
template <class A, class B, class C, detail::Absent... Nothing>
requires detail::Vals<A, B, C>
[[nodiscard]] auto lerp(const A& from, const B& to, const C& fraction, Nothing... /*unused*/) {
  using T = detail::Inexact<A, B, C>;
  const T a(from), b(to), t(fraction), stepped = a + t * (b - a);
  // `b - a` may overflow if the signs differ. Otherwise rounding must not carry the result past b.
  const auto spans_zero = ((a <= 0) & (b >= 0)) | ((a >= 0) & (b <= 0));
  const T bounded = where((t > 1) == (b > a), weft::max(b, stepped), weft::min(b, stepped));
  return where(spans_zero, t * b + (1 - t) * a, where(t == 1, b, bounded));
}

// NOLINTEND(performance-unnecessary-copy-initialization)

/// `std::midpoint`, which never overflows. Of integers it rounds towards `a`.
template <class T, detail::Absent... Nothing>
[[nodiscard]] Val<T> midpoint(const Val<T>& a, const Val<T>& b, Nothing... /*unused*/) {
  if constexpr (std::is_integral_v<T>) {
    return (a & b) + ((a ^ b) >> 1) + where(a > b, (a ^ b) & 1, 0);
  } else {
    return where(isinf(a + b), a / 2 + b / 2, (a + b) / 2);
  }
}

// <complex> has templates for any `std::complex<T>`, which branch on values or lose accuracy. These
// are more specialised, and lead to the functions of `weft/math.hpp`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_COMPLEX_AS(name, op)                          \
  template <class T>                                       \
  [[nodiscard]] auto name(const std::complex<Val<T>>& z) { \
    return detail::call<detail::Op::op>(z);                \
  }
#define WEFT_COMPLEX(name) WEFT_COMPLEX_AS(name, name)
#define WEFT_COMPLEX_BINARY(name, op)                                                     \
  template <class T>                                                                      \
  [[nodiscard]] auto name(const std::complex<Val<T>>& a, const std::complex<Val<T>>& b) { \
    return detail::call<detail::Op::op>(a, b);                                            \
  }                                                                                       \
  template <class T>                                                                      \
  [[nodiscard]] auto name(const std::complex<Val<T>>& a, const Val<T>& b) {               \
    return detail::call<detail::Op::op>(a, b);                                            \
  }                                                                                       \
  template <class T>                                                                      \
  [[nodiscard]] auto name(const Val<T>& a, const std::complex<Val<T>>& b) {               \
    return detail::call<detail::Op::op>(a, b);                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
WEFT_COMPLEX(abs)  WEFT_COMPLEX_AS(arg, angle)  WEFT_COMPLEX(sqrt)
WEFT_COMPLEX(exp)  WEFT_COMPLEX(log)  WEFT_COMPLEX(log10)
WEFT_COMPLEX(sin)  WEFT_COMPLEX(cos)  WEFT_COMPLEX(tan)  WEFT_COMPLEX(asin)  WEFT_COMPLEX(acos)  WEFT_COMPLEX(atan)
WEFT_COMPLEX(sinh)  WEFT_COMPLEX(cosh)  WEFT_COMPLEX(tanh)  WEFT_COMPLEX(asinh)  WEFT_COMPLEX(acosh)  WEFT_COMPLEX(atanh)
WEFT_COMPLEX_BINARY(pow, pow)  WEFT_COMPLEX_BINARY(operator==, equal)  WEFT_COMPLEX_BINARY(operator!=, not_equal)
#undef WEFT_COMPLEX_BINARY
#undef WEFT_COMPLEX
#undef WEFT_COMPLEX_AS

template <class T, detail::Scalar B>
[[nodiscard]] auto pow(const std::complex<Val<T>>& z, B exponent) {
  return detail::call<detail::Op::pow>(z, exponent);
}
// clang-format on
template <class T>
[[nodiscard]] auto pow(const std::complex<Val<T>>& z, int exponent) {
  return detail::call<detail::Op::pow>(z, exponent);
}

}  // namespace weft
#pragma GCC visibility pop
