// Reads and writes strided views by index maps where possible, and otherwise by gathers and
// scatters.
#include "graph/dense_views.hpp"

#include <algorithm>
#include <numeric>

#include "core/layout.hpp"
#include "graph/indexing.hpp"

namespace weft::detail {
namespace {

/// A window whose offset and strides count elements of the whole.
struct Grid {
  std::int64_t offset;
  Shape shape;
  Shape strides;
};

std::optional<Grid> grid_of(const Window& window, int unit) {
  Grid grid{window.offset / unit, window.layout.shape, window.layout.strides};
  for (int axis = 0; axis < grid.shape.rank(); ++axis) {
    if (grid.shape[axis] == 1) grid.strides[axis] = 0;
    if (grid.strides[axis] % unit != 0) return std::nullopt;
    grid.strides[axis] /= unit;
  }
  return grid;
}

/// Succeeds if each axis of the grid stays within one axis of the shape.
std::optional<IndexMap> map_onto(const Shape& shape, const Grid& grid) {
  const Shape dense = dense_layout(Type::u8, shape).strides;
  IndexMap map{grid.shape, {}};
  for (int axis = 0; axis < shape.rank(); ++axis)
    map.sources.push_back({grid.offset / dense[axis] % shape[axis], 0, 0});
  for (int own = 0; own < grid.shape.rank(); ++own) {
    if (grid.strides[own] == 0) continue;
    int axis = 0;
    while (shape[axis] == 1 || grid.strides[own] % dense[axis] != 0) ++axis;
    IndexMap::Source& source = map.sources[axis];
    const std::int64_t step = grid.strides[own] / dense[axis];
    const std::int64_t last = source.start + (grid.shape[own] - 1) * step;
    if (source.step != 0 || last < 0 || last >= shape[axis]) return std::nullopt;
    source = {source.start, step, own};
  }
  return map;
}

/// A shape for `count` dense elements whose strides include those of the grid.
std::optional<Shape> shape_for(const Grid& grid, std::int64_t count) {
  std::vector<std::int64_t> strides;
  for (const std::int64_t stride : grid.strides) {
    if (stride != 0) strides.push_back(std::abs(stride));
  }
  std::ranges::sort(strides, std::greater());
  Shape shape;
  for (std::size_t i = 0; i + 1 < strides.size(); ++i) {
    if (count % strides[i] != 0) return std::nullopt;
    shape.push_back(count / strides[i]);
    count = strides[i];
  }
  shape.push_back(count);
  return shape;
}

/// How to get the grid: reshape the whole to `shape`, apply the map, and reshape again.
struct Route {
  Shape shape;
  IndexMap map;
};

std::optional<Route> route_to(const Shape& whole, const Grid& grid) {
  const std::int64_t count = count_of(whole);
  const bool is_run = is_dense({Type::u8, grid.shape, grid.strides});
  if (is_run && count_of(grid.shape) == count) return Route{grid.shape, identity_map(grid.shape)};
  for (const std::optional<Shape>& shape : {std::optional(whole), shape_for(grid, count)}) {
    if (auto map = shape ? map_onto(*shape, grid) : std::nullopt)
      return Route{*shape, std::move(*map)};
  }
  if (!is_run) return std::nullopt;
  Route route{{count}, identity_map({count_of(grid.shape)})};
  route.map.sources[0].start = grid.offset;
  return route;
}

Formula positions_of(const Grid& grid) {
  Formula positions = scalar(grid.offset, Type::i64, "index");
  for (int axis = 0; axis < grid.shape.rank(); ++axis) {
    if (grid.strides[axis] == 0) continue;
    const Formula steps =
        operate(Op::multiply, iota(grid.shape[axis]), Literal(grid.strides[axis]));
    positions = operate(Op::add, positions, laid_along(steps, axis, grid.shape.rank()));
  }
  return broadcast(positions, grid.shape, "index");
}

Formula read_grid(const Formula& whole, const Grid& grid) {
  const std::optional<Route> route = route_to(whole->shape, grid);
  if (!route) return gather(flattened(whole), positions_of(grid), 0);
  const Formula source = reshape(whole, route->shape);
  return reshape(is_identity(route->map, route->shape) ? source : reindex(source, route->map),
                 grid.shape);
}

Formula write_grid(const Formula& whole, const Grid& grid, const Formula& values) {
  const std::optional<Route> route = route_to(whole->shape, grid);
  if (!route) {
    return reshape(scattered(flattened(whole), flattened(positions_of(grid)), flattened(values), 0,
                             node::Scatter::Mode::distinct),
                   whole->shape);
  }
  const Formula part = reshape(values, route->map.shape);
  // A scatter into a rearranged view stays an update, which runs in place.
  const bool scatters =
      values->as<node::Scatter>() != nullptr && !is_identity(route->map, route->shape);
  if (count_of(part->shape) == count_of(whole->shape) && !scatters)
    return reshape(as_box(part, route->map).first, whole->shape);
  return reshape(plain_node(node::Update{route->map}, whole->type, route->shape,
                            {reshape(whole, route->shape), part}),
                 whole->shape);
}

/// Extracts a field from elements of any type: structs, complex numbers, or the bits of numbers.
Formula part_of(const Formula& whole, int offset, Type type) {
  if (whole->type == type) return whole;
  if (is_complex(whole->type) && type == real_type(whole->type))
    return operate(offset == 0 ? Op::real : Op::imag, whole);
  if (is_record(whole->type)) return extract(whole, offset, type);
  const Type box = record_type(
      record_type(size_of(whole->type), std::max(align_of(whole->type), align_of(type))),
      fields_of(whole->type));
  return extract(insert(scalar(false, box, "reinterpret"), 0, whole), offset, type);
}

Formula of_parts(const Formulas& parts, Type type) {
  const Type unit = parts[0]->type;
  if (is_complex(type) && unit == real_type(type))
    return operate(Op::make_complex, parts[0], parts[1]);
  Formula whole = scalar(false, is_record(type) ? type : record_of({&type, 1}), "reinterpret");
  for (std::size_t i = 0; i < parts.size(); ++i)
    whole = insert(whole, static_cast<int>(i) * size_of(unit), parts[i]);
  return is_record(type) ? whole : extract(whole, 0, type);
}

/// Splits each element into units, along a new last axis.
Formula split(const Formula& formula, Type unit) {
  Formulas parts;
  for (int offset = 0; offset < size_of(formula->type); offset += size_of(unit))
    parts.push_back(part_of(formula, offset, unit));
  return stack(std::move(parts), -1);
}

Formula joined(const Formula& units, Type type) {
  const int last = units->shape.rank() - 1;
  Formulas parts;
  for (std::int64_t i = 0; i < units->shape[last]; ++i) {
    const Formula part = part_along(units, last, i, i + 1);
    parts.push_back(reindex(part, squeeze_map(part->shape, Axes{last})));
  }
  return units->type == type ? parts[0] : of_parts(parts, type);
}

/// A type into which both types can be split. It is floating if possible, so that derivatives pass.
Type common_unit(Type a, Type b) {
  const int size = std::min(align_of(a), align_of(b));
  for (const Type whole : {a, b}) {
    for (const RecordField& field : fields_of(whole)) {
      const Type type = real_type(field.type);
      if (kind_of(type) == Kind::floating && size_of(type) == size) return type;
    }
  }
  return integer_type(false, size);
}

Grid grid_of_units(Window window, Type unit) {
  window.layout.shape.push_back(size_of(window.layout.type) / size_of(unit));
  window.layout.strides.push_back(size_of(unit));
  return grid_of(window, size_of(unit)).value_or(Grid{});
}

/// Succeeds if each element of the window is the same field of one element of the whole.
std::optional<Grid> grid_of_fields(const Formula& whole, const Window& window) {
  const int size = size_of(whole->type);
  const bool is_within = window.offset % size + size_of(window.layout.type) <= size;
  const bool is_field =
      is_record(whole->type) && align_of(window.layout.type) <= align_of(whole->type);
  return is_within && (is_field || whole->type == window.layout.type) ? grid_of(window, size)
                                                                      : std::nullopt;
}

}  // namespace

Formula read_window(const Formula& whole, const Window& window) {
  const Type type = window.layout.type;
  if (const std::optional<Grid> grid = grid_of_fields(whole, window))
    return read_grid(part_of(whole, static_cast<int>(window.offset % size_of(whole->type)), type),
                     *grid);
  const Type unit = common_unit(whole->type, type);
  return joined(read_grid(split(whole, unit), grid_of_units(window, unit)), type);
}

Formula write_window(const Formula& whole, const Window& window, const Formula& values) {
  const Type type = window.layout.type;
  if (const std::optional<Grid> grid = grid_of_fields(whole, window)) {
    const auto offset = static_cast<int>(window.offset % size_of(whole->type));
    const Formula part = write_grid(part_of(whole, offset, type), *grid, values);
    return type == whole->type ? part : insert(whole, offset, part);
  }
  const Type unit = common_unit(whole->type, type);
  return joined(write_grid(split(whole, unit), grid_of_units(window, unit), split(values, unit)),
                whole->type);
}

Formula below_reshapes(Formula node) {
  while (node->as<node::Reshape>() != nullptr) node = node->operands[0];
  return node;
}

ScatterIntoView scatter_into_view(const Node& update) {
  const Formula scatter = below_reshapes(update.operands[1]);
  if (scatter->as<node::Scatter>() == nullptr) return {};
  const Formula view = below_reshapes(scatter->operands[2]);
  const auto* moved = view->as<node::Reindex>();
  if (moved == nullptr || view->operands[0]->shape != update.shape ||
      update.operands[1]->shape != view->shape ||
      !are_equal(moved->map, update.as<node::Update>()->map) ||
      below_reshapes(view->operands[0]) != below_reshapes(update.operands[0]))
    return {};
  return {scatter, view};
}

Formula flat_positions_of(const IndexMap& map, const Shape& shape) {
  const Shape dense = dense_layout(Type::u8, shape).strides;
  Grid grid{0, map.shape, {}};
  grid.strides.resize(map.shape.size());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const IndexMap::Source& source = map.sources[axis];
    grid.offset += source.start * dense[axis];
    if (source.step != 0) grid.strides[source.axis] += source.step * dense[axis];
  }
  return positions_of(grid);
}

Formula extended_positions(const Node& node) {
  const node::Extend& extend = *node.as<node::Extend>();
  const std::int64_t extent = node.operands[0]->shape[extend.axis];
  const Formula at = operate(Op::subtract, iota(node.shape[extend.axis]), Literal(extend.shift));
  if (extend.mode == PadMode::edge)
    return operate(Op::minimum, operate(Op::maximum, at, Literal(0)), Literal(extent - 1));
  if (extend.mode == PadMode::wrap) return operate(Op::mod, at, Literal(extent));
  const std::int64_t mirror = 2 * extent - (extend.mode == PadMode::reflect ? 2 : 1);
  const Formula phase =
      operate(Op::mod, at, Literal(extend.mode == PadMode::reflect ? mirror : mirror + 1));
  return operate(Op::minimum, phase, operate(Op::subtract, Literal(mirror), phase));
}

bool are_equal(const IndexMap& a, const IndexMap& b) {
  const auto tie = [](const IndexMap::Source& source) {
    return std::tie(source.start, source.step, source.axis);
  };
  return a.shape == b.shape && std::ranges::equal(a.sources, b.sources, {}, tie, tie);
}

bool takes_box(const IndexMap& map) {
  Shape walkers;
  walkers.resize(map.shape.size());
  for (const IndexMap::Source& source : map.sources) {
    if (source.step != 0) walkers[source.axis] += std::abs(source.step);
  }
  for (int axis = 0; axis < map.shape.rank(); ++axis) {
    if (map.shape[axis] > 1 && walkers[axis] != 1) return false;
  }
  return true;
}

std::pair<Formula, Shape> as_box(const Formula& values, const IndexMap& map) {
  IndexMap back;
  back.sources.resize(map.shape.size(), {0, 0, 0});
  Shape corner;
  for (const IndexMap::Source& source : map.sources) {
    const std::int64_t extent = source.step == 0 ? 1 : map.shape[source.axis];
    const std::int64_t reach = source.step < 0 ? extent - 1 : 0;
    if (extent > 1) back.sources[source.axis] = {reach, source.step, back.shape.rank()};
    back.shape.push_back(extent);
    corner.push_back(source.start - reach);
  }
  return {is_identity(back, values->shape) ? values : reindex(values, std::move(back)), corner};
}

}  // namespace weft::detail
