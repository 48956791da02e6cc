// Checks the options that the filters share, and lists the elements of their windows.
#include "ops/ndimage/neighbourhood.hpp"

#include <algorithm>

#include "support/text.hpp"
#include "weft/core/error.hpp"
#include "weft/rearrange.hpp"

namespace weft::detail {

Axes Neighbourhood::long_axes() const {
  Axes axes;
  for (int axis = 0; axis < size.rank(); ++axis) {
    if (size[axis] > 1) axes.push_back(axis);
  }
  return axes;
}

Shape Neighbourhood::long_extents() const {
  Shape extents;
  for (const std::int64_t axis : long_axes()) extents.push_back(size[axis]);
  return extents;
}

Shape Neighbourhood::unpadded(Shape padded) const {
  for (int axis = 0; axis < padded.rank(); ++axis) padded[axis] -= size[axis] - 1;
  return padded;
}

Neighbourhood Neighbourhood::along(int axis) const {
  Neighbourhood line{filled_shape(size.size(), 1), filled_shape(size.size(), 0), mode};
  line.size[axis] = size[axis];
  line.before[axis] = before[axis];
  return line;
}

Neighbourhood Neighbourhood::flipped() const {
  Neighbourhood other = *this;
  for (int axis = 0; axis < size.rank(); ++axis) other.before[axis] = size[axis] - 1 - before[axis];
  return other;
}

ndimage::Mode mode_named(std::string_view name) {
  constexpr std::array names{"reflect", "constant",      "nearest",  "mirror",
                             "wrap",    "grid-constant", "grid-wrap"};
  if (name == "grid-mirror") return ndimage::Mode::grid_mirror;
  const auto* const found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<ndimage::Mode>(found - names.begin());
  throw Error(
      text("ndimage: there is no mode \"{}\". Write reflect, constant, nearest, mirror, wrap, "
           "grid-constant, grid-mirror or grid-wrap.",
           name));
}

PadMode pad_mode_of(ndimage::Mode mode) {
  switch (mode) {
    case ndimage::Mode::reflect: return PadMode::symmetric;
    case ndimage::Mode::nearest: return PadMode::edge;
    case ndimage::Mode::mirror: return PadMode::reflect;
    case ndimage::Mode::wrap:
    case ndimage::Mode::grid_wrap: return PadMode::wrap;
    default: return PadMode::constant;
  }
}

Axes filtered_axes(const Axes& given, int rank, const char* operation) {
  if (given.empty()) return natural_order(rank);
  axis_set(given, rank, operation);
  Axes axes;
  for (const std::int64_t axis : given) axes.push_back(normal_axis(axis, rank, operation));
  return axes;
}

void check_option_length(std::size_t length, const Axes& axes, const char* operation,
                         const char* option) {
  if (length == 1 || length == axes.size()) return;
  throw ShapeError(text("{}: {} has {} numbers. Give one, or one for each of the {} axes.",
                        operation, option, length, axes.size()));
}

Neighbourhood neighbourhood_of(int rank, const Shape& size, const ndimage::FilterOptions& options,
                               const char* operation) {
  const Axes axes = filtered_axes(options.axes, rank, operation);
  check_option_length(size.size(), axes, operation, "size");
  check_option_length(options.origin.size(), axes, operation, "origin");
  Neighbourhood box{filled_shape(rank, 1), filled_shape(rank, 0), pad_mode_of(options.mode.value)};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t extent = size[i % size.size()];
    const std::int64_t origin = options.origin[i % options.origin.size()];
    if (extent < 1) {
      throw ShapeError(text("{}: the window {} needs at least one element along each axis.",
                            operation, to_string(size)));
    }
    if (origin < -(extent / 2) || origin > (extent - 1) / 2) {
      throw ShapeError(text("{}: the origin {} is outside a window of {}. Give one from {} to {}.",
                            operation, origin, extent, -(extent / 2), (extent - 1) / 2));
    }
    box.size[axes[i]] = extent;
    box.before[axes[i]] = extent / 2 + origin;
  }
  check_shape(box.size, operation);
  return box;
}

Formula spread_over_axes(const Formula& window, int rank, const ndimage::FilterOptions& options,
                         const char* operation) {
  const Axes axes = filtered_axes(options.axes, rank, operation);
  if (window->shape.size() != axes.size()) {
    throw ShapeError(
        text("{}: the window has the shape {}, and needs one axis for each of the {} "
             "that are filtered. To filter fewer, name them in `axes`.",
             operation, to_string(window->shape), axes.size()));
  }
  IndexMap map{filled_shape(rank, 1), {}};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    map.shape[axes[i]] = window->shape[i];
    map.sources.push_back({0, 1, axes[i]});
  }
  return reindex(window, std::move(map));
}

Formula padded_for(const Formula& x, const Neighbourhood& box, const Formula& cval) {
  Shape widths;
  for (int axis = 0; axis < box.size.rank(); ++axis)
    widths = extended(widths, {box.before[axis], box.size[axis] - 1 - box.before[axis]});
  return pad(x, widths, box.mode, cval ? cval : scalar(false, x->type, "pad"));
}

Formulas shifted_views(const Formula& padded, const Neighbourhood& box) {
  IndexMap map = identity_map(box.unpadded(padded->shape));
  Formulas views;
  for (std::int64_t number = 0; number < count_of(box.size); ++number) {
    std::int64_t rest = number;
    for (int axis = box.size.rank(); axis-- > 0; rest /= box.size[axis])
      map.sources[axis].start = rest % box.size[axis];
    views.push_back(reindex(padded, map));
  }
  return views;
}

Formula box_windows(const Formula& padded, const Neighbourhood& box) {
  return sliding_windows(padded, box.long_extents(), box.long_axes());
}

Formula reduced_over_box(Reduction reduction, const Formula& windows, const Neighbourhood& box) {
  Shape shape = windows->shape;
  shape.resize(box.size.size());
  Axes within;
  for (int axis = shape.rank(); axis < windows->shape.rank(); ++axis) within.push_back(axis);
  return reshape(reduce(reduction, windows, within, 0), shape);
}

}  // namespace weft::detail
