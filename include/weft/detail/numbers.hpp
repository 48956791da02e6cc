// A parameter that takes numbers from the host, where an array would do too.
#pragma once

#include <initializer_list>
#include <vector>

#include "weft/array.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// One real number, a container of them, or a braced list of any depth.
struct NumberList {
  template <class T>
  requires std::is_arithmetic_v<T> NumberList(T one) : values(1, static_cast<double>(one)) {}
  template <class Range>
  requires(!ArrayLike<Range> && std::is_arithmetic_v<typename Range::value_type>)
      NumberList(const Range& range)
      : values(range.begin(), range.end()), shape(values.size()) {}
  /// Throws ShapeError if the parts differ in shape.
  NumberList(std::initializer_list<NumberList> parts);

  /// A copy of them on the device, as doubles.
  Formula on(Device device) const;

  std::vector<double> values;
  Shape shape;
};

template <class A>
concept ArrayOrNumbers =
    (ArrayLike<A> && Numeric<ValueOf<A>>) || std::is_constructible_v<NumberList, const A&>;

template <ArrayOrNumbers A>
Formula formula_on(const A& a, Device device) {
  if constexpr (ArrayLike<A>) return formula_of(a);
  else return NumberList(a).on(device);
}

/// Numbers from the host count as weak doubles in promotion.
template <ArrayOrNumbers A>
constexpr Role role_of_numbers() {
  if constexpr (ArrayLike<A>) return role_of<A>();
  else return role_of<double>();
}

}  // namespace weft::detail
#pragma GCC visibility pop
