// Checks and rules for shapes and axes.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>

#include "support/for_parts.hpp"
#include "support/integers.hpp"
#include "weft/core/index.hpp"

namespace weft::detail {

using AxisSet = std::bitset<max_rank>;

inline Shape filled_shape(std::size_t rank, std::int64_t value) {
  Shape shape;
  shape.resize(rank, value);
  return shape;
}

/// Returns `shape` with `more` appended.
inline Shape extended(Shape shape, const Shape& more) {
  shape.append(more.data(), more.size());
  return shape;
}

/// 0, 1, 2, ...
inline Axes natural_order(int rank) {
  Axes order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

/// Refuses a negative extent, a rank above the limit, and more than 2^50 elements, so that no later
/// product of extents and byte strides overflows.
void check_shape(const Shape& shape, const char* operation);

/// The given axes, or all axes if none are given. Throws if one is repeated.
AxisSet axis_set(const std::optional<Axes>& axes, int rank, const char* operation);

Shape broadcast_shapes(const Shape& a, const Shape& b, const char* operation);

/// Replaces a -1 in `wanted` by the extent that keeps the number of elements in `shape`.
Shape resolve_reshape(const Shape& shape, Shape wanted);

WEFT_FOR_PARTS IndexMap identity_map(const Shape& shape);
/// Whether the map leaves an array of this shape unchanged.
bool is_identity(const IndexMap& map, const Shape& shape);

}  // namespace weft::detail
