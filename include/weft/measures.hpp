// Products and comparisons of whole arrays. Each gives a 0-d Array; read it with `item()`.
#pragma once

#include "weft/array.hpp"
#include "weft/math.hpp"
#include "weft/reduce.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor inner_product(const Formula& a, const Formula& b, bool conjugates);
Tensor are_equal(const Formula& a, const Formula& b, bool equal_nan);

template <class... A>
concept NumericArrays = ((ArrayLike<A> && Numeric<ValueOf<A>>)&&...);

template <class... A>
constexpr Type common_of() {
  Type type = Type::b8;
  ((type = promote(type, static_type_of<ValueOf<A>>)), ...);
  return type;
}
template <class... A>
using Common = Native<common_of<A...>()>;

template <class A, class B>
auto product_array(const A& a, const B& b, bool conjugates) {
  return make_array<Common<A, B>>(inner_product(formula_of(a), formula_of(b), conjugates));
}

}  // namespace detail

/// The sum of the products of two vectors, in their common type.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto dot(const A& a, const B& b) { return detail::product_array(a, b, false); }
/// Like `dot`, but over all elements, and with `a` conjugated.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto vdot(const A& a, const B& b) { return detail::product_array(a, b, true); }

struct EqualNan {
  explicit EqualNan() = default;
};
/// Makes NaN equal, or close, to NaN.
inline constexpr EqualNan equal_nan{};

/// `all(isclose(a, b, relative, absolute))`.
template <class A, class B>
requires detail::Operands<A, B>
[[nodiscard]] auto allclose(const A& a, const B& b, double relative = 1e-5,
                            double absolute = 1e-8) {
  return all(isclose(a, b, relative, absolute));
}
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto allclose(const A& a, const B& b, double relative, double absolute,
                            EqualNan /*tag*/) {
  return all(isclose(a, b, relative, absolute) | (isnan(a) & isnan(b)));
}

template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto allclose(const A& a, const B& b, EqualNan tag) {
  return allclose(a, b, 1e-5, 1e-8, tag);
}

/// Whether the shapes are the same, and all elements equal.
template <class A, class B, std::same_as<EqualNan>... Option>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto array_equal(const A& a, const B& b, Option... /*option*/) {
  return detail::make_array<detail::Later<bool, A>>(
      detail::are_equal(detail::formula_of(a), detail::formula_of(b), sizeof...(Option) > 0));
}

}  // namespace weft
#pragma GCC visibility pop
