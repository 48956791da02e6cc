// Elementwise operators and functions, with NumPy's names and broadcasting. Each takes Arrays,
// Views, Exprs and C++ scalars, and gives an Expr; or takes Vals and scalars, and gives a Val.
#pragma once

#include <utility>

#include "weft/array.hpp"
#include "weft/tracked.hpp"
#include "weft/val.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// The arguments of an elementwise function: arrays or Vals, and scalars beside either. A mixture
/// of arrays and Vals is let in, so that `call` can refuse it with a short message.
template <class... A>
concept Arguments = ((ArrayOrScalar<A> || TracedNumber<A>)&&...) &&
                    ((ArrayLike<A> || TracedNumber<A>) || ...);

template <class A>
Operand operand_of(const A& argument) {
  if constexpr (ArrayLike<A>) return {formula_of(argument), IsTracked<A>};
  else if constexpr (Scalar<A>) return Literal(argument);
  else return current<Underlying<A>>(argument);
}

template <class A>
constexpr Role argument_role() {
  if constexpr (ArrayOrScalar<A>) return role_of<A>();
  else return {static_type_of<Underlying<A>>, false};
}

/// A Val if any of the arguments is one, else an Expr. A `std::complex` of Vals stays one.
template <class T, class... A>
auto result_of(Formula formula) {  // NOLINT(performance-unnecessary-value-param)
  constexpr bool is_traced = (Traced<A> || ...);
  static_assert(!is_traced || !(ArrayLike<A> || ...),
                "weft: arrays and Vals do not mix. Pass the array to map, or to launch as a Ref");
  if constexpr (!is_traced) return make_expr<T>(std::move(formula));
  else if constexpr (is_complex_number<T> && (is_complex_of_vals<A> || ...))
    return declared_as<std::complex<Val<typename T::value_type>>>(formula);
  else return lift<T>(formula);
}

template <Op Operation, class... A>
auto call(const A&... arguments);

/// `std::complex` applies a real operand to each part, where NumPy first makes it complex. The two
/// differ in the sign of a zero, which chooses the side of a branch cut, and at infinities.
template <Op Operation, class A, class B>
auto call_on_parts(const A& a, const B& b) {
  const auto join = [](const auto& re, const auto& im) {
    using Part = std::remove_cvref_t<decltype(re)>;
    return std::complex<Part>(re, Part(im));
  };
  if constexpr (is_complex_of_vals<A>) {
    if constexpr (Operation == Op::add || Operation == Op::subtract)
      return join(call<Operation>(a.real(), b), a.imag());
    else return join(call<Operation>(a.real(), b), call<Operation>(a.imag(), b));
  } else if constexpr (Operation == Op::subtract) {
    return join(call<Operation>(a, b.real()), call<Op::negative>(b.imag()));
  } else {
    return call_on_parts<Operation>(b, a);
  }
}

template <Op Operation, class... A>
inline constexpr bool works_on_parts = false;
template <Op Operation, class A, class B>
requires(is_complex_of_vals<A> ||
         is_complex_of_vals<B>) inline constexpr bool works_on_parts<Operation, A, B> =
    !(is_complex(argument_role<A>().type) && is_complex(argument_role<B>().type)) &&
    (Operation == Op::add || Operation == Op::subtract || Operation == Op::multiply ||
     (Operation == Op::divide && is_complex_of_vals<A>));

template <Op Operation, class... A>
auto call(const A&... arguments) {
  constexpr Role roles[] = {argument_role<A>()...};
  static_assert(accepts(Operation, roles),
                "weft: this function does not take elements of this type; see the list in the "
                "manual, or cast");
  if constexpr (works_on_parts<Operation, A...>) {
    return call_on_parts<Operation>(arguments...);
  } else {
    Operand operands[] = {operand_of(arguments)...};
    using T = Native<result_type(Operation, operand_type(Operation, roles))>;
    if constexpr ((Weak<A> && ...))
      return Internals::make<Tracked<T>>(elementwise(Operation, operands));
    else return result_of<T, A...>(elementwise(Operation, operands));
  }
}

template <class T, class A>
Formula converted(const A& argument) {
  if constexpr (Traced<A>) return current<T>(argument);
  else return formula_as<T>(argument);
}

template <class A>
auto element_sample() {
  if constexpr (ArrayLike<A>) return std::type_identity<ValueOf<A>>();
  else return std::type_identity<Underlying<A>>();
}
template <class A>
using ElementIn = typename decltype(element_sample<A>())::type;

/// The types that may be the left side of `+=`.
template <class A>
concept Updatable = Writable<A> || IsIndexed<A> || TracedNumber<A>;

template <Op Operation, class Destination, class B>
Destination&& update(Destination&& destination, const B& b) {
  using Result = decltype(call<Operation>(destination, b));
  constexpr bool fits = widens_to<ElementIn<Result>, ElementIn<Destination>>();
  static_assert(fits, "weft: the result is wider than the left side; cast the right side");
  static_assert(!IsIndexed<Destination> || !std::is_reference_v<Destination>,
                "weft: assign to a(indices) itself, or store its elements in an Array");
  if constexpr (fits && IsIndexed<Destination> && !Traced<B>) {
    Internals::state(destination).update(Operation, operand_of(b));
  } else if constexpr (fits) {
    const Result result = call<Operation>(destination, b);
    if constexpr (Traced<Destination>) static_cast<Destination&&>(destination) = result;
    else if constexpr (!Traced<B>) copy(destination, result);
  }
  return static_cast<Destination&&>(destination);
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_UNARY_AS(name, op)             \
  template <detail::Arguments A>            \
  [[nodiscard]] auto name(const A& a) {     \
    return detail::call<detail::Op::op>(a); \
  }
// A scalar goes by value, so that a lambda may use a local constexpr one without capturing it.
#define WEFT_BINARY_AS(name, op)                                                                 \
  template <detail::Arguments A, detail::Arguments B>                                            \
  requires detail::Arguments<A, B>                                                               \
  [[nodiscard]] auto name(const A& a, const B& b) { return detail::call<detail::Op::op>(a, b); } \
  template <detail::Arguments A, detail::Scalar B>                                               \
  [[nodiscard]] auto name(const A& a, B b) {                                                     \
    return detail::call<detail::Op::op>(a, b);                                                   \
  }                                                                                              \
  template <detail::Scalar A, detail::Arguments B>                                               \
  [[nodiscard]] auto name(A a, const B& b) {                                                     \
    return detail::call<detail::Op::op>(a, b);                                                   \
  }
#define WEFT_UNARY(name) WEFT_UNARY_AS(name, name)
#define WEFT_BINARY(name) WEFT_BINARY_AS(name, name)
#define WEFT_OPERATOR(symbol, op) \
  WEFT_BINARY(op)                 \
  WEFT_BINARY_AS(operator symbol, op)
#define WEFT_UPDATING_OPERATOR(symbol, op)                                          \
  WEFT_OPERATOR(symbol, op)                                                         \
  template <detail::Updatable A, detail::Arguments B>                               \
  requires detail::Arguments<A, B> A && operator symbol##=(A&& a, const B& b) {     \
    return detail::update<detail::Op::op>(static_cast<A&&>(a), b);                  \
  }                                                                                 \
  template <detail::Updatable A, detail::Scalar B>                                  \
  A&& operator symbol##=(A&& a, B b) {                                              \
    return detail::update<detail::Op::op>(static_cast<A&&>(a), b);                  \
  }                                                                                 \
  template <detail::Scalar A, detail::TracedNumber B>                               \
  A& operator symbol##=(A& a, const B& /*b*/) {                                     \
    static_assert(sizeof(B) == 0,                                                   \
                  "weft: a plain variable cannot hold a Val; declare it as a Val"); \
    return a;                                                                       \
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
WEFT_BINARY(logical_and)  WEFT_BINARY(logical_or)  WEFT_BINARY(logical_xor)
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

#undef WEFT_UPDATING_OPERATOR
#undef WEFT_OPERATOR
#undef WEFT_BINARY
#undef WEFT_UNARY
#undef WEFT_BINARY_AS
#undef WEFT_UNARY_AS

// Not defined for Vals, because readers would expect these operators to short-circuit.
template <class A, class B>
requires detail::Operands<A, B>
[[nodiscard]] auto operator&&(const A& a, const B& b) { return logical_and(a, b); }
template <class A, class B>
requires detail::Operands<A, B>
[[nodiscard]] auto operator||(const A& a, const B& b) { return logical_or(a, b); }

// clang-format on

template <class T>
Val<T>& operator++(Val<T>& a) {
  return a += 1;
}
template <class T>
Val<T>& operator--(Val<T>& a) {
  return a -= 1;
}

template <class T>
Val<T> operator++(Val<T>& a, int) {
  return std::exchange(a, a + 1);
}
template <class T>
Val<T> operator--(Val<T>& a, int) {
  return std::exchange(a, a - 1);
}

// `x(i) += q` for structs, by the user's operator for the struct of Vals or for `Val<S>`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_STRUCT_UPDATE(symbol)                                                  \
  template <detail::Record T, class B>                                              \
  void operator symbol(detail::Accessed<T>&& element, const B& b) {                 \
    constexpr bool takes_members = requires(detail::Lifted<T> s) { s symbol b; };   \
    std::conditional_t<takes_members, detail::Lifted<T>, Val<T>> changed = element; \
    changed symbol b;                                                               \
    std::move(element) = changed;                                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
WEFT_STRUCT_UPDATE(+=)
WEFT_STRUCT_UPDATE(-=)
WEFT_STRUCT_UPDATE(*=)
WEFT_STRUCT_UPDATE(/=)
#undef WEFT_STRUCT_UPDATE

/// `a * b + c`, rounded once.
template <class A, class B, class C>
requires detail::Arguments<A, B, C>
[[nodiscard]] auto fma(const A& a, const B& b, const C& c) {
  return detail::call<detail::Op::fma>(a, b, c);
}

/// `a` where the condition is not zero, else `b`. Both are computed.
template <class Condition, class A, class B>
requires detail::Arguments<Condition, A, B> &&(!detail::Record<detail::ElementIn<A>>)
    [[nodiscard]] auto where(const Condition& condition, const A& a, const B& b) {
  return detail::call<detail::Op::where>(condition, a, b);
}

/// The same for structs of one type.
template <class Condition, class A, class B>
requires(detail::Arguments<Condition> ||
         (detail::Scalar<Condition> && (detail::Traced<A> || detail::Traced<B>))) &&
    detail::Record<detail::ElementIn<A>>&& std::
        is_same_v<detail::ElementIn<A>, detail::ElementIn<B>> [[nodiscard]] auto where(
            const Condition& condition, const A& a, const B& b) {
  detail::Operand operands[] = {detail::operand_of(condition), detail::operand_of(a),
                                detail::operand_of(b)};
  return detail::result_of<detail::ElementIn<A>, Condition, A, B>(
      detail::elementwise(detail::Op::where, operands));
}

/// Within `[low, high]`; either bound may be `none`.
template <detail::Arguments A, class Low, class High>
[[nodiscard]] auto clip(const A& a, const Low& low, const High& high) {
  if constexpr (std::is_same_v<High, None>) return maximum(a, low);
  else if constexpr (std::is_same_v<Low, None>) return minimum(a, high);
  else return minimum(maximum(a, low), high);
}

/// `floor_divide` and `mod`.
template <class A, class B>
requires detail::Arguments<A, B>
[[nodiscard]] auto divmod(const A& a, const B& b) {
  return std::pair(floor_divide(a, b), mod(a, b));
}

/// Whether `|a - b| <= absolute + relative * |b|`. Equal infinities are close, and NaN is close to
/// nothing.
template <class A, class B>
requires detail::Arguments<A, B>
[[nodiscard]] auto isclose(const A& a, const B& b, double relative = 1e-5, double absolute = 1e-8) {
  constexpr detail::Role roles[] = {detail::argument_role<A>(), detail::argument_role<B>()};
  using Inexact = detail::Native<detail::operand_type(detail::Op::true_divide, roles)>;
  const auto x = detail::result_of<Inexact, A, B>(detail::converted<Inexact>(a));
  const auto y = detail::result_of<Inexact, A, B>(detail::converted<Inexact>(b));
  return ((abs(x - y) <= absolute + relative * abs(y)) & isfinite(y)) | (x == y);
}

/// With NaN as 0, and infinities as the largest finite numbers.
template <detail::Arguments A>
[[nodiscard]] auto nan_to_num(const A& a) {
  using T = detail::ElementIn<A>;
  if constexpr (detail::is_complex_number<T>) {
    return make_complex(nan_to_num(real(a)), nan_to_num(imag(a)));
  } else {
    return where(isnan(a), false,
                 clip(a, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()));
  }
}

/// Converts each element. Floating to integer truncates, saturates, and takes NaN to 0; integer to
/// integer wraps; complex to real drops the imaginary part.
template <class T, detail::Arguments A>
[[nodiscard]] auto cast(const A& a) {
  static_assert(detail::Numeric<T> && detail::Numeric<detail::ElementIn<A>>,
                "weft: cast converts numbers; use map for structs");
  return detail::result_of<T, A>(detail::converted<T>(a));
}

// The calls below mean one thing to NumPy and another to C++, so a template would give one result
// for `double` and another for `Val<double>`. Argument-dependent lookup finds these overloads
// through Val's base, and prefers them. A qualified call such as `weft::round(x)` does not see
// them.
namespace detail::val_bases {

template <class... A>
concept AllIntegers = ((kind_of(argument_role<A>().type) <= Kind::integer) && ...);
template <class... A>
concept AllBool = ((argument_role<A>().type == Type::b8) && ...);
template <class... A>
concept AnyTraced = (Traced<A> || ...);

template <Arguments A>
requires(!AllIntegers<A>) auto round(const A& a) {
  static_assert(sizeof(A) == 0,
                "weft: round takes halves away from zero in C, and to even in NumPy. Write "
                "round_half_away(x) for the first, or rint(x) for the second");
  return weft::round(a);
}

// Each overload is a more constrained twin of one that WEFT_BINARY_AS declares.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_REFUSE(name, Condition, message) \
  template <Arguments A, Arguments B>         \
  requires Arguments<A, B> && Condition<A, B> \
  auto name(const A& a, const B& b) {         \
    static_assert(sizeof(A) == 0, message);   \
    return weft::name(a, b);                  \
  }                                           \
  template <Arguments A, Scalar B>            \
  requires Condition<A, B>                    \
  auto name(const A& a, B b) {                \
    static_assert(sizeof(A) == 0, message);   \
    return weft::name(a, b);                  \
  }                                           \
  template <Scalar A, Arguments B>            \
  requires Condition<A, B>                    \
  auto name(A a, const B& b) {                \
    static_assert(sizeof(A) == 0, message);   \
    return weft::name(a, b);                  \
  }
// NOLINTEND(bugprone-macro-parentheses)
WEFT_REFUSE(remainder, AnyTraced,
            "weft: remainder rounds the quotient to nearest in C, and down in NumPy. Write "
            "ieee_remainder(x, y) for the first, or mod(x, y) for the second")
WEFT_REFUSE(pow, AllIntegers,
            "weft: pow of integers gives a double in C, and an integer in NumPy. Write "
            "pow(cast<double>(x), n) for the first, or power(x, n) for the second")
WEFT_REFUSE(operator+, AllBool,
            "weft: a sum of bools counts in C++, and is a logical or in NumPy. Write "
            "cast<int>(a) + b for the first, or a | b for the second")
#undef WEFT_REFUSE

}  // namespace detail::val_bases

}  // namespace weft
#pragma GCC visibility pop
