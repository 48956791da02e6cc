// Linear interpolation in a table.
#pragma once

#include "weft/detail/numbers.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// A number, or `none`.
struct OptionalNumber {
  OptionalNumber() = default;
  OptionalNumber(None /*absent*/) {}
  template <Scalar T>
  OptionalNumber(T number) : value(number) {}

  std::optional<Literal> value;
};

}  // namespace detail

struct InterpOptions {
  detail::OptionalNumber left = {};   ///< the result below `xp`; by default the first of `fp`
  detail::OptionalNumber right = {};  ///< the result above `xp`; by default the last of `fp`
  /// If set, the function repeats with this period, and `xp` may be in any order.
  detail::OptionalNumber period = {};
};

namespace detail {

Tensor interpolated(const Formula& x, const Formula& xp, const Formula& fp, Type type,
                    const InterpOptions& options);

}  // namespace detail

/// At each `x`, the piecewise linear function through the points (`xp`, `fp`). The result has the
/// arrays' common type, or is double for integers. If `xp` decreases anywhere or holds a NaN, that
/// is an IndexError in the data.
template <detail::ArrayOrNumbers X = detail::NumberList,
          detail::ArrayOrNumbers Xp = detail::NumberList,
          detail::ArrayOrNumbers Fp = detail::NumberList>
[[nodiscard]] auto interp(const X& x, const Xp& xp, const Fp& fp,
                          const InterpOptions& options = {}) {
  using namespace detail;
  constexpr Role roles[] = {role_of_numbers<X>(), role_of_numbers<Xp>(), role_of_numbers<Fp>()};
  static_assert(!is_complex(roles[0].type) && !is_complex(roles[1].type),
                "weft: only fp may be complex in interp");
  constexpr Type type = operand_type(Op::divide, roles);
  const Device where = [&] {
    if constexpr (Stored<Xp>) return xp.place().device;
    else if constexpr (Stored<Fp>) return fp.place().device;
    else if constexpr (ArrayLike<X>) return place_of(formula_of(x)).device;
    else return default_device();
  }();
  return make_array<Native<type>>(interpolated(formula_on(x, where), formula_on(xp, where),
                                               formula_on(fp, where), type, options));
}
/// The same with NumPy's order of arguments.
template <detail::ArrayOrNumbers X = detail::NumberList,
          detail::ArrayOrNumbers Xp = detail::NumberList,
          detail::ArrayOrNumbers Fp = detail::NumberList, class Left>
requires std::is_convertible_v<Left, detail::OptionalNumber>
[[nodiscard]] auto interp(const X& x, const Xp& xp, const Fp& fp, Left left,
                          detail::OptionalNumber right = none,
                          detail::OptionalNumber period = none) {
  return interp(x, xp, fp, InterpOptions{left, right, period});
}

}  // namespace weft
#pragma GCC visibility pop
