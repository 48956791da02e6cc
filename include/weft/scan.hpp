// Running totals. Each runs immediately, fused with its argument's formula, and gives an Array.
// With no axis they go through all elements in row-major order, and give a vector.
#pragma once

#include "weft/array.hpp"
#include "weft/math.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Whether each result includes the element at its own position.
enum class Inclusion : std::uint8_t { inclusive, exclusive };
inline constexpr Inclusion inclusive = Inclusion::inclusive;
/// Each result covers only the elements before it. The first is the identity, or `init`.
inline constexpr Inclusion exclusive = Inclusion::exclusive;

namespace detail {

Tensor accumulated(Reduction reduction, Formula terms, Bound axis, bool exclusive);
Tensor scanned(Formula terms, Bound axis, Formula start, Formula operation, bool exclusive);

template <Reduction Kind, class Wanted, class A>
auto accumulate_array(const A& a, Bound axis, Inclusion inclusion) {
  static_assert(Numeric<ValueOf<A>>,
                "weft: scan one field(x, &S::m) of structs, or use scan(x, init, op)");
  static_assert(!needs_order(Kind) || !is_complex_number<ValueOf<A>>,
                "weft: complex numbers have no order");
  using T = std::conditional_t<std::is_void_v<Wanted>, ReducedType<Kind, A>, Wanted>;
  return make_array<T>(accumulated(Kind, formula_as<T>(a), axis, inclusion == exclusive));
}

/// Records a user's operation on two elements, as a formula of the two `scan_side`s.
template <class T, class Op>
Formula binary_operation(Op& op) {
  const Formula sides[] = {scan_side(0, type_of<T>), scan_side(1, type_of<T>)};
  const auto body = [&] {
    const Val<T> total = op(lift<T>(sides[0]), lift<T>(sides[1]));
    return current<T>(total);
  };
  return record_map(sides, body);
}

}  // namespace detail

#define WEFT_SCAN(name, reduction)                                                        \
  template <class T = void, detail::ArrayLike A>                                          \
  [[nodiscard]] auto name(const A& a, detail::Bound axis = none,                          \
                          Inclusion inclusion = inclusive) {                              \
    return detail::accumulate_array<detail::Reduction::reduction, T>(a, axis, inclusion); \
  }                                                                                       \
  template <class T = void, detail::ArrayLike A>                                          \
  [[nodiscard]] auto name(const A& a, Inclusion inclusion) {                              \
    return detail::accumulate_array<detail::Reduction::reduction, T>(a, none, inclusion); \
  }

/// Integers and bool give 64-bit integers, unless `T` is given. Floating types accumulate in
/// double.
WEFT_SCAN(cumsum, sum)
WEFT_SCAN(cumprod, prod)
/// Every result from the first NaN onward is NaN.
WEFT_SCAN(cummin, min)
WEFT_SCAN(cummax, max)

#undef WEFT_SCAN

/// `nancumsum` treats NaN as 0, and `nancumprod` treats it as 1.
template <class T = void, detail::ArrayLike A, class... Options>
[[nodiscard]] auto nancumsum(const A& a, Options... options) {
  return cumsum<T>(where(isnan(a), false, a), options...);
}
template <class T = void, detail::ArrayLike A, class... Options>
[[nodiscard]] auto nancumprod(const A& a, Options... options) {
  return cumprod<T>(where(isnan(a), true, a), options...);
}

/// `op(init, x[0])`, `op(op(init, x[0]), x[1])`, and so on. `op` is recorded as the function of
/// `map` is. It must be associative, and need not commute.
template <detail::ArrayLike A, detail::FitsWithoutCast<detail::ValueOf<A>> Init, class Op>
requires(!detail::ArrayLike<Init>)
    [[nodiscard]] Array<detail::ValueOf<A>> scan(const A& x, const Init& init, Op op,
                                                 detail::Bound axis = none,
                                                 Inclusion inclusion = inclusive) {
  using T = detail::ValueOf<A>;
  return detail::make_array<T>(
      detail::scanned(detail::formula_of(x), axis, detail::formula_as<T>(init),
                      detail::binary_operation<T>(op), inclusion == exclusive));
}
template <detail::ArrayLike A, class Init, class Op>
[[nodiscard]] auto scan(const A& x, const Init& init, Op op, Inclusion inclusion) {
  return scan(x, init, op, none, inclusion);
}

}  // namespace weft
#pragma GCC visibility pop
