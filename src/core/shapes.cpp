// Checks and rules for shapes and axes.
#include "core/shapes.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace weft::detail {

void check_shape(const Shape& shape, const char* operation) {
  constexpr std::int64_t max_elements = std::int64_t{1} << 50;
  if (shape.rank() > max_rank) {
    throw ShapeError(
        text("{}: the rank is {}, and the limit is {}.", operation, shape.rank(), max_rank));
  }
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) {
      throw ShapeError(
          text("{}: the shape {} has a negative extent.", operation, to_string(shape)));
    }
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) ||
        count > max_elements) {
      throw ShapeError(text("{}: the shape {} is too large; the limit is 2^50 elements.", operation,
                            to_string(shape)));
    }
  }
}

int normal_axis(std::int64_t axis, int rank, const char* operation) {
  if (axis < -rank || axis >= rank) {
    throw ShapeError(
        text("{}: axis {} does not exist in an array of rank {}.", operation, axis, rank));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet axis_set(const std::optional<Axes>& axes, int rank, const char* operation) {
  if (!axes) return {(std::uint64_t{1} << rank) - 1};
  AxisSet set;
  for (const std::int64_t given : *axes) {
    const int axis = normal_axis(given, rank, operation);
    if (set[axis]) {
      throw ShapeError(text("{}: axis {} appears twice in {}.", operation, axis, to_string(*axes)));
    }
    set[axis] = true;
  }
  return set;
}

Shape broadcast_shapes(const Shape& a, const Shape& b, const char* operation) {
  if (a == b || b.empty()) return a;
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    std::int64_t& extent = result[result.rank() - shorter.rank() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      throw ShapeError(
          text("{}: the shapes {} and {} do not broadcast. Counted from the last axis, "
               "extents must be equal or 1.",
               operation, to_string(a), to_string(b)));
    }
  }
  check_shape(result, operation);
  return result;
}

Shape resolve_reshape(const Shape& shape, Shape wanted) {
  const Shape given = wanted;
  if (std::count(wanted.begin(), wanted.end(), -1) > 1) {
    throw ShapeError(text("reshape: {} has more than one -1.", to_string(given)));
  }
  std::int64_t* open = std::find(wanted.begin(), wanted.end(), -1);
  if (open != wanted.end()) *open = 1;
  check_shape(wanted, "reshape");
  const std::int64_t known = count_of(wanted);
  if (open != wanted.end() && known > 0) *open = count_of(shape) / known;
  if (count_of(wanted) != count_of(shape) || (open != wanted.end() && known == 0)) {
    throw ShapeError(text("reshape: the {} elements of {} do not fill the shape {}.",
                          count_of(shape), to_string(shape), to_string(given)));
  }
  return wanted;
}

}  // namespace weft::detail
