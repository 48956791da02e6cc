// Gathers, searches, scans and sorts as nodes.
#include "graph/indexing.hpp"

#include <algorithm>

#include "core/reports.hpp"
#include "graph/function.hpp"
#include "graph/new_node.hpp"
#include "support/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

Formula make_gather(Formula source, Formula positions, int axis, const Shape& shape,
                    const char* operation) {
  check_shape(shape, operation);
  const Type type = source->type;
  positions = broadcast(std::move(positions), shape, operation);
  return make_node(node::Gather{axis}, type, shape, {std::move(source), std::move(positions)},
                   operation);
}

}  // namespace

Formula flattened(Formula formula) {
  const std::int64_t count = count_of(formula->shape);
  return reshape(std::move(formula), {count});
}

Formula broadcast(Formula formula, const Shape& shape, const char* operation) {
  if (formula->shape == shape) return formula;
  IndexMap map = broadcast_map(formula->shape, shape, operation);
  return reindex(std::move(formula), std::move(map));
}

Formula part_along(Formula formula, int axis, std::int64_t begin, std::int64_t end) {
  IndexMap map = identity_map(formula->shape);
  map.shape[axis] = end - begin;
  map.sources[axis].start = begin < end ? begin : 0;
  return reindex(std::move(formula), std::move(map));
}

Formula flipped(const Formula& x, int axis) { return reindex(x, flip_map(x->shape, Axes{axis})); }

Formula laid_along(Formula vector, int axis, int rank) {
  IndexMap map;
  map.shape.resize(rank, 1);
  map.shape[axis] = vector->shape[0];
  map.sources.push_back({0, 1, axis});
  return reindex(std::move(vector), std::move(map));
}

int axis_or_flatten(Formula& formula, std::optional<std::int64_t> axis, const char* operation) {
  if (axis) return normal_axis(*axis, formula->shape.rank(), operation);
  formula = flattened(std::move(formula));
  return 0;
}

Formula checked(Formula indices, std::int64_t extent, bool wraps, const std::string& message) {
  const Shape shape = indices->shape;
  return make_node(node::Check{extent, wraps, label_number(message)}, Type::i64, shape,
                   {std::move(indices)}, "index");
}

Formula checked(Formula indices, const Shape& shape, int axis, bool wraps, const char* operation) {
  if (shape[axis] == 0 && count_of(indices->shape) > 0)
    throw IndexError(text("{}: axis {} of the shape {} is empty, so no index is inside it.",
                          operation, axis, to_string(shape)));
  return checked(std::move(indices), shape[axis], wraps,
                 text("{}: index {{}} is outside axis {} of the array.{}", operation, axis,
                      wraps ? "" : " Only take counts a negative index from the end."));
}

Shape taken_shape(const Shape& whole, const Shape& positions, int axis) {
  Shape shape;
  shape.append(whole.data(), axis);
  shape.append(positions.data(), positions.size());
  shape.append(whole.data() + axis + 1, whole.size() - axis - 1);
  return shape;
}

Formula gather(Formula source, Formula positions, int axis) {
  const Shape shape = taken_shape(source->shape, positions->shape, axis);
  check_shape(shape, "take");
  Axes trailing;
  for (int later = positions->shape.rank(); later < shape.rank() - axis; ++later)
    trailing.push_back(later);
  IndexMap map = expand_dims_map(positions->shape, trailing);
  return make_gather(std::move(source), reindex(std::move(positions), std::move(map)), axis, shape,
                     "take");
}

Formula gather_along(Formula source, Formula positions, int axis) {
  constexpr const char* name = "take_along_axis";
  Shape others = source->shape;
  others[axis] = 1;
  const Shape shape = broadcast_shapes(others, positions->shape, name);
  others = shape;
  others[axis] = source->shape[axis];
  return make_gather(broadcast(std::move(source), others, name), std::move(positions), axis, shape,
                     name);
}

Formula take(Formula source, Formula indices, Bound axis) {
  const int along = axis_or_flatten(source, axis, "take");
  indices = checked(std::move(indices), source->shape, along, true, "take");
  return gather(std::move(source), std::move(indices), along);
}

Formula take_along_axis(Formula source, Formula indices, Bound axis) {
  constexpr const char* name = "take_along_axis";
  const int along = axis_or_flatten(source, axis, name);
  if (indices->shape.rank() != source->shape.rank()) {
    throw ShapeError(text("{}: the indices {} need the rank of the array {}. Did you mean take?",
                          name, to_string(indices->shape), to_string(source->shape)));
  }
  indices = checked(std::move(indices), source->shape, along, false, name);
  return gather_along(std::move(source), std::move(indices), along);
}

Formula scattered(Formula base, Formula positions, Formula values, int axis,
                  node::Scatter::Mode mode) {
  const Node& model = *base;
  if (mode == node::Scatter::Mode::add && is_half(model.type) && positions->shape[axis] > 1) {
    return convert(scattered(convert(base, Type::f32), std::move(positions),
                             convert(std::move(values), Type::f32), axis, mode),
                   model.type);
  }
  return plain_node(node::Scatter{axis, mode}, model.type, model.shape,
                    {std::move(values), std::move(positions), std::move(base)});
}

Formula search(const Formula& sorted, Formula values, bool with_equals) {
  const Shape shape = values->shape;
  Formula found = make_node(node::Search{with_equals}, Type::i64, shape,
                            {sorted, std::move(values)}, "searchsorted");
  return sorted->shape[0] == 0 ? make_filled(*found, 0, Type::i64, shape) : found;
}

Formula scan_side(int side, Type type) {
  return new_node(node::Traced{static_cast<std::size_t>(side)}, type, Shape{});
}

Formula scan_along(Formula terms, int axis, Formula operation, Formula start, bool exclusive) {
  if (count_of(terms->shape) == 0) return terms;
  std::vector<Formula> operands{terms, std::move(operation)};
  if (start) operands.push_back(std::move(start));
  return make_node(node::Scan{axis, exclusive}, terms->type, terms->shape, std::move(operands),
                   "scan");
}

Formula scan_along(Formula terms, int axis, Reduction reduction, bool exclusive) {
  const bool is_widened = !needs_order(reduction) && kind_of(terms->type) >= Kind::floating;
  const Type type = is_widened ? wide_type(terms->type) : terms->type;
  return scan_along(std::move(terms), axis,
                    operate(operation_of(reduction), scan_side(0, type), scan_side(1, type)),
                    exclusive ? scalar(identity_of(reduction, type), type, "scan") : nullptr,
                    exclusive);
}

Formula sums_of_runs(const Formula& keys, const Formula& values, int axis) {
  const Type pair = record_of(std::array{Type::i64, values->type});
  const auto make = [&](const Formula& key, const Formula& value) {
    return insert(insert(scalar(false, pair, "segment_sum"), 0, key), 8, value);
  };
  const auto key_of = [](const Formula& both) { return extract(both, 0, Type::i64); };
  const auto value_of = [&](const Formula& both) { return extract(both, 8, values->type); };
  const Formula left = scan_side(0, pair);
  const Formula right = scan_side(1, pair);
  const Formula sum = operate(Op::where, operate(Op::equal, key_of(left), key_of(right)),
                              operate(Op::add, value_of(left), value_of(right)), value_of(right));
  return value_of(scan_along(make(convert(keys, Type::i64), values), axis, make(key_of(right), sum),
                             nullptr, false));
}

Formula with_sides(const Formula& operation, const Formula& left, const Formula& right) {
  const Formula applied = rewritten({operation}, [&](const Formula& node) {
    if (const auto* side = node->as<node::Traced>()) return side->index == 0 ? left : right;
    if (!is_pointwise(*node)) return node;
    Shape shape;
    for (const Formula& operand : node->operands)
      shape = broadcast_shapes(shape, operand->shape, "scan");
    return plain_node(node->action, node->type, shape, node->operands);
  })[0];
  return broadcast(applied, left->shape, "scan");
}

}  // namespace weft::detail
