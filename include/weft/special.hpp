// Special functions, with SciPy's names and meanings. Each takes Arrays, Views and Exprs and gives
// an Expr, or takes Vals and gives a Val, or takes only plain numbers and gives one.
#pragma once

#include <cmath>

#include "weft/math.hpp"
#include "weft/reduce.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

double special_of_numbers(Op op, std::initializer_list<double> arguments);

template <class... A>
concept SpecialArguments = Arguments<A...> ||(Scalar<A>&&...);

template <Op Operation, class... A>
auto call_special(const A&... arguments) {
  if constexpr ((Scalar<A> && ...)) {
    constexpr Role roles[] = {{static_type_of<Underlying<A>>, false}...};
    static_assert(accepts(Operation, roles), "weft: the special functions take real numbers");
    using T = Native<operand_type(Operation, roles)>;
    return static_cast<T>(special_of_numbers(Operation, {static_cast<double>(arguments)...}));
  } else {
    return call<Operation>(arguments...);
  }
}

}  // namespace detail
namespace special {

#define WEFT_SPECIAL_AS(name, op)                   \
  template <detail::SpecialArguments X>             \
  [[nodiscard]] auto name(const X& x) {             \
    return detail::call_special<detail::Op::op>(x); \
  }
#define WEFT_SPECIAL(name) WEFT_SPECIAL_AS(name, name)
// clang-format off

// Bessel functions of the first and second kinds.
WEFT_SPECIAL(j0)  WEFT_SPECIAL(j1)  WEFT_SPECIAL(y0)  WEFT_SPECIAL(y1)
// Modified Bessel functions; then I times `exp(-abs(x))`, and K times `exp(x)`.
WEFT_SPECIAL(i0)   WEFT_SPECIAL(i1)   WEFT_SPECIAL(k0)   WEFT_SPECIAL(k1)
WEFT_SPECIAL(i0e)  WEFT_SPECIAL(i1e)  WEFT_SPECIAL(k0e)  WEFT_SPECIAL(k1e)
// The derivative of `lgamma`, and the inverses of `erf` and `erfc`.
WEFT_SPECIAL(digamma)  WEFT_SPECIAL_AS(psi, digamma)  WEFT_SPECIAL(erfinv)  WEFT_SPECIAL(erfcinv)

#undef WEFT_SPECIAL
#undef WEFT_SPECIAL_AS

// SciPy has these here too.
using weft::erf, weft::erfc, weft::gamma, weft::gammaln, weft::logsumexp;
template <detail::Scalar X> [[nodiscard]] auto erf(X x) { return std::erf(x); }
template <detail::Scalar X> [[nodiscard]] auto erfc(X x) { return std::erfc(x); }
template <detail::Scalar X> [[nodiscard]] auto gamma(X x) { return std::tgamma(x); }
template <detail::Scalar X> [[nodiscard]] auto gammaln(X x) { return std::lgamma(x); }
// clang-format on

/// The regularised lower incomplete gamma function, P.
template <class A, class X>
requires detail::SpecialArguments<A, X>
[[nodiscard]] auto gammainc(const A& a, const X& x) {
  return detail::call_special<detail::Op::gammainc>(a, x);
}
/// `1 - gammainc(a, x)`, without cancellation.
template <class A, class X>
requires detail::SpecialArguments<A, X>
[[nodiscard]] auto gammaincc(const A& a, const X& x) {
  return detail::call_special<detail::Op::gammaincc>(a, x);
}

/// The regularised incomplete beta function.
template <class A, class B, class X>
requires detail::SpecialArguments<A, B, X>
[[nodiscard]] auto betainc(const A& a, const B& b, const X& x) {
  return detail::call_special<detail::Op::betainc>(a, b, x);
}
/// `1 - betainc(a, b, x)`, without cancellation.
template <class A, class B, class X>
requires detail::SpecialArguments<A, B, X>
[[nodiscard]] auto betaincc(const A& a, const B& b, const X& x) {
  return detail::call_special<detail::Op::betaincc>(a, b, x);
}

}  // namespace special
}  // namespace weft
#pragma GCC visibility pop
