// Lists of integers: shapes, strides and axes.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "weft/core/small_vector.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// The largest rank of an array.
inline constexpr int max_rank = 32;

namespace detail {

template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<std::remove_cv_t<T>, bool>;

/// Saturates, so that an unsigned value that has wrapped around is out of range, instead of
/// becoming a negative index that counts from the end.
template <Integer I>
constexpr std::int64_t to_index(I value) noexcept {
  if constexpr (std::is_unsigned_v<I> && sizeof(I) >= sizeof(std::int64_t)) {
    if (value > static_cast<I>(INT64_MAX)) return INT64_MAX;
  }
  return static_cast<std::int64_t>(value);
}

/// A parameter that accepts any integer type, but no floating type.
struct Int {
  template <Integer I>
  constexpr Int(I number) noexcept : value(to_index(number)) {}
  constexpr operator std::int64_t() const noexcept { return value; }
  std::int64_t value;
};

}  // namespace detail

/// The extents of an array, slowest axis first. Built from integers of any type, or a range of
/// them.
class Shape : public detail::SmallVector<std::int64_t, 6> {
 public:
  Shape() = default;
  template <detail::Integer... I>
  Shape(I... extents) {
    (push_back(detail::to_index(extents)), ...);
  }
  template <class Range>
  requires detail::Integer<typename Range::value_type> &&
      (!std::is_same_v<Range, Shape>)&&requires(const Range& range) {
    range.begin() != range.end();
  }
  Shape(const Range& extents) {
    for (auto extent : extents) push_back(detail::to_index(extent));
  }

  int rank() const noexcept { return static_cast<int>(size()); }
};

/// Distances between neighbours along each axis, in elements.
using Strides = Shape;
/// Axis numbers; a negative one counts from the last.
using Axes = Shape;

/// Formats the shape as a Python tuple: `(3, 4)`, `(5,)`, `()`.
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace weft
#pragma GCC visibility pop
