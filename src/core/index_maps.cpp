// The index map of each rearrangement that can be a view.
#include <algorithm>

#include "core/shapes.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Form = Subscript::Form;

/// Appends an axis to the result that steps along the next axis of the source.
void walk(IndexMap& map, std::int64_t extent, std::int64_t start = 0, std::int64_t step = 1) {
  map.sources.push_back({start, step, map.shape.rank()});
  map.shape.push_back(extent);
}

void fix(IndexMap& map, std::int64_t position) { map.sources.push_back({position, 0, 0}); }

void walk_range(IndexMap& map, const RangeParts& range, std::int64_t extent) {
  if (range.step == 0) throw IndexError("range: the step is 0.");
  const bool forward = range.step > 0;
  const std::int64_t low = forward ? 0 : -1;
  const std::int64_t high = forward ? extent : extent - 1;
  const auto clip = [&](std::int64_t bound) {
    return std::clamp(bound < 0 ? bound + extent : bound, low, high);
  };
  const std::int64_t start = clip(range.start);
  const std::int64_t stop = clip(range.stop);
  // A step beyond the extent selects one element. Clamping it keeps strides from overflowing.
  const std::int64_t step = std::clamp(range.step, -extent - 1, extent + 1);
  const std::int64_t distance = forward ? stop - start : start - stop;
  const std::int64_t count = distance > 0 ? divide_up(distance, std::abs(step)) : 0;
  walk(map, count, count > 0 ? start : 0, count > 1 ? step : 1);
}

}  // namespace

IndexMap identity_map(const Shape& shape) {
  IndexMap map;
  for (const std::int64_t extent : shape) walk(map, extent);
  return map;
}

bool is_identity(const IndexMap& map, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const IndexMap::Source& source = map.sources[axis];
    if (shape[axis] != 1 && (source.start != 0 || source.step != 1 || source.axis != axis))
      return false;
  }
  return map.shape == shape;
}

IndexMap slice_map(const Shape& shape, std::span<const Subscript> subscripts) {
  const auto count = [&](Form form) {
    return std::ranges::count(subscripts, form, &Subscript::form);
  };
  const std::int64_t named = count(Form::index) + count(Form::range);
  if (named > shape.rank()) {
    throw IndexError(
        text("index: {} subscripts are too many for the shape {}.", named, to_string(shape)));
  }
  if (count(Form::ellipsis) > 1) throw IndexError("index: only one ellipsis is allowed.");

  IndexMap map;
  const auto next_extent = [&] { return shape[map.sources.size()]; };
  for (const Subscript& subscript : subscripts) {
    if (subscript.form == Form::new_axis) {
      map.shape.push_back(1);
    } else if (subscript.form == Form::ellipsis) {
      for (std::int64_t i = named; i < shape.rank(); ++i) walk(map, next_extent());
    } else if (subscript.form == Form::range) {
      walk_range(map, subscript.range, next_extent());
    } else if (subscript.index < -next_extent() || subscript.index >= next_extent()) {
      throw IndexError(text("index: {} is outside axis {} of the shape {}.", subscript.index,
                            map.sources.size(), to_string(shape)));
    } else {
      fix(map, subscript.index < 0 ? subscript.index + next_extent() : subscript.index);
    }
  }
  while (map.sources.size() < shape.size()) walk(map, next_extent());
  check_shape(map.shape, "index");
  return map;
}

IndexMap permute_map(const Shape& shape, const Axes& order) {
  if (axis_set(order, shape.rank(), "permute").count() != shape.size()) {
    throw ShapeError(text("permute: {} does not name every axis of the shape {}.", to_string(order),
                          to_string(shape)));
  }
  IndexMap map = identity_map(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int source = normal_axis(order[axis], shape.rank(), "permute");
    map.shape[axis] = shape[source];
    map.sources[source].axis = axis;
  }
  return map;
}

IndexMap transpose_map(const Shape& shape) {
  Axes order = natural_order(shape.rank());
  std::reverse(order.begin(), order.end());
  return permute_map(shape, order);
}

IndexMap swap_axes_map(const Shape& shape, std::int64_t first, std::int64_t second) {
  Axes order = natural_order(shape.rank());
  std::swap(order[normal_axis(first, shape.rank(), "swapaxes")],
            order[normal_axis(second, shape.rank(), "swapaxes")]);
  return permute_map(shape, order);
}

IndexMap move_axis_map(const Shape& shape, std::int64_t from, std::int64_t to) {
  Axes order = natural_order(shape.rank());
  std::int64_t* source = &order[normal_axis(from, shape.rank(), "moveaxis")];
  std::int64_t* target = &order[normal_axis(to, shape.rank(), "moveaxis")];
  if (source < target) std::rotate(source, source + 1, target + 1);
  else std::rotate(target, source, source + 1);
  return permute_map(shape, order);
}

IndexMap flip_map(const Shape& shape, const std::optional<Axes>& axes) {
  const AxisSet flipped = axis_set(axes, shape.rank(), "flip");
  IndexMap map;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    walk_range(map, Subscript(range(none, none, flipped[axis] ? -1 : 1)).range, shape[axis]);
  }
  return map;
}

IndexMap squeeze_map(const Shape& shape, const std::optional<Axes>& axes) {
  const AxisSet chosen = axis_set(axes, shape.rank(), "squeeze");
  IndexMap map;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (chosen[axis] && shape[axis] == 1) {
      fix(map, 0);
    } else if (chosen[axis] && axes) {
      throw ShapeError(
          text("squeeze: axis {} of the shape {} is not of extent 1.", axis, to_string(shape)));
    } else {
      walk(map, shape[axis]);
    }
  }
  return map;
}

IndexMap expand_dims_map(const Shape& shape, const Axes& axes) {
  const Shape ones = filled_shape(shape.size() + axes.size(), 1);
  check_shape(ones, "expand_dims");
  const AxisSet added = axis_set(axes, ones.rank(), "expand_dims");
  IndexMap map;
  for (int axis = 0; axis < ones.rank(); ++axis) {
    if (added[axis]) map.shape.push_back(1);
    else walk(map, shape[map.sources.size()]);
  }
  return map;
}

void refuse_broadcast(const Shape& shape, const Shape& target, const char* operation) {
  throw ShapeError(text("{}: the shape {} does not broadcast to {}.", operation, to_string(shape),
                        to_string(target)));
}

IndexMap broadcast_map(const Shape& shape, const Shape& target, const char* operation) {
  check_shape(target, operation);
  IndexMap map{target, {}};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int matching = axis + target.rank() - shape.rank();
    if (matching >= 0 && shape[axis] == target[matching]) {
      map.sources.push_back({0, 1, matching});
    } else if (shape[axis] == 1) {
      fix(map, 0);
    } else {
      refuse_broadcast(shape, target, operation);
    }
  }
  return map;
}

IndexMap diagonal_map(const Shape& shape, std::int64_t offset, std::int64_t first,
                      std::int64_t second) {
  const AxisSet pair = axis_set(Axes{first, second}, shape.rank(), "diagonal");
  const int rows = normal_axis(first, shape.rank(), "diagonal");
  const int columns = normal_axis(second, shape.rank(), "diagonal");
  offset = std::clamp(offset, -shape[rows], shape[columns]);
  IndexMap map;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::int64_t start = std::max<std::int64_t>(axis == rows ? -offset : offset, 0);
    if (pair[axis]) map.sources.push_back({start, 1, shape.rank() - 2});
    else walk(map, shape[axis]);
  }
  map.shape.push_back(
      std::min(shape[rows] - map.sources[rows].start, shape[columns] - map.sources[columns].start));
  return map;
}

}  // namespace weft::detail
