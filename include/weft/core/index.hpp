// The subscripts of `a(...)`, and the index maps that describe views.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "weft/core/shape.hpp"

#pragma GCC visibility push(default)
namespace weft {

struct None {};
struct NewAxis {};
struct Ellipsis {};
/// The open end of a `range`, or no axis.
inline constexpr None none;
/// Inserts an axis of extent 1.
inline constexpr NewAxis newaxis;
/// Stands for as many `all()` as the array needs.
inline constexpr Ellipsis ellipsis;

namespace detail {

struct Bound : std::optional<std::int64_t> {
  constexpr Bound(None /*open*/) {}
  template <Integer I>
  constexpr Bound(I value) : optional(to_index(value)) {}
};

/// An open end is stored as a bound beyond any extent.
struct RangeParts {
  std::int64_t start = INT64_MIN;
  std::int64_t stop = INT64_MAX;
  std::int64_t step = 1;
};

struct Subscript;

}  // namespace detail

/// The result of `range` and `all()`. The default is a whole axis.
class Range {
  friend struct detail::Subscript;
  friend constexpr Range range(detail::Bound start, detail::Bound stop, detail::Int step);

  detail::RangeParts parts_;
};

/// A Python slice: negative bounds count from the end, and bounds beyond the axis are clipped.
constexpr Range range(detail::Bound start, detail::Bound stop, detail::Int step) {
  Range made;
  made.parts_ = {start.value_or(step > 0 ? INT64_MIN : INT64_MAX),
                 stop.value_or(step > 0 ? INT64_MAX : INT64_MIN), step};
  return made;
}
constexpr Range range(detail::Bound start, detail::Bound stop) { return range(start, stop, 1); }
constexpr Range range(detail::Bound stop) { return range(none, stop, 1); }
/// A whole axis.
constexpr Range all() { return {}; }

/// How `pad` fills the border, with NumPy's meanings.
enum class PadMode : std::uint8_t { constant, edge, wrap, reflect, symmetric };

namespace detail {

struct Subscript {
  enum class Form : std::uint8_t { index, range, new_axis, ellipsis };

  template <Integer I>
  constexpr Subscript(I position) : form(Form::index), index(to_index(position)) {}
  constexpr Subscript(Range slice) : form(Form::range), range(slice.parts_) {}
  constexpr Subscript(NewAxis /*tag*/) : form(Form::new_axis) {}
  constexpr Subscript(Ellipsis /*tag*/) : form(Form::ellipsis) {}

  Form form;
  std::int64_t index = 0;
  RangeParts range;
};

/// Maps the coordinates of a view, such as a slice or a transpose, to those of its source. The same
/// map is applied to the strides of an array in memory and to the coordinates of a formula.
struct IndexMap {
  /// The source's coordinate is `start + step * coordinate[axis]`. If `step` is 0, `axis` is
  /// unused.
  struct Source {
    std::int64_t start;
    std::int64_t step;
    std::int64_t axis;
  };

  Shape shape;
  SmallVector<Source, 5> sources;  ///< one for each axis of the source
};

// Each takes the source's shape first, and throws ShapeError or IndexError for a bad argument.
IndexMap slice_map(const Shape& shape, std::span<const Subscript> subscripts);
IndexMap permute_map(const Shape& shape, const Axes& order);
IndexMap transpose_map(const Shape& shape);
IndexMap swap_axes_map(const Shape& shape, std::int64_t first, std::int64_t second);
IndexMap move_axis_map(const Shape& shape, std::int64_t from, std::int64_t to);
IndexMap flip_map(const Shape& shape, const std::optional<Axes>& axes);
IndexMap squeeze_map(const Shape& shape, const std::optional<Axes>& axes);
IndexMap expand_dims_map(const Shape& shape, const Axes& axes);
/// Leading axes of extent 1 may be dropped, as assignment allows.
IndexMap broadcast_map(const Shape& shape, const Shape& target, const char* operation);
IndexMap diagonal_map(const Shape& shape, std::int64_t offset, std::int64_t first,
                      std::int64_t second);

[[noreturn]] void refuse_broadcast(const Shape& shape, const Shape& target, const char* operation);

/// Converts `axis`, which may be negative, to 0 to `rank - 1`. Throws a ShapeError that names
/// `operation` if it is out of range.
int normal_axis(std::int64_t axis, int rank, const char* operation);

/// The number of elements of a valid shape.
inline std::int64_t count_of(const Shape& shape) noexcept {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
