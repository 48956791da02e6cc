// Nodes that move elements and compute nothing.
#include <algorithm>

#include "core/layout.hpp"
#include "graph/node.hpp"
#include "support/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

Formula extend(Formula formula, int axis, std::int64_t extent, std::int64_t shift, PadMode mode) {
  Shape shape = formula->shape;
  if (shape[axis] == extent && shift == 0) return formula;
  shape[axis] = extent;
  check_shape(shape, "pad");
  const Type type = formula->type;
  return make_node(node::Extend{axis, shift, mode}, type, shape, {std::move(formula)}, "pad");
}

Formula pad_axis(Formula formula, int axis, std::int64_t before, std::int64_t after, PadMode mode,
                 const Formula& border) {
  const std::int64_t extent = formula->shape[axis];
  check_shape({before}, "pad");
  check_shape({after}, "pad");
  if (mode == PadMode::constant) {
    const auto filler = [&](std::int64_t width) {
      Shape shape = formula->shape;
      shape[axis] = width;
      return reindex(border, broadcast_map({}, shape, "pad"));
    };
    return concatenate({filler(before), formula, filler(after)}, axis);
  }
  if (extent == 0 && before + after > 0) {
    throw ShapeError(text("pad: axis {} is empty, so only PadMode::constant can extend it.", axis));
  }
  return extend(std::move(formula), axis, before + extent + after, before,
                extent == 1 ? PadMode::edge : mode);
}

Formula join_parts(std::vector<Formula> parts, std::int64_t given_axis, const char* operation) {
  const Shape first = parts[0]->shape;
  const int axis = normal_axis(given_axis, first.rank(), operation);
  Shape shape = first;
  shape[axis] = 0;
  Type type = parts[0]->type;
  for (const Formula& part : parts) {
    Shape others = part->shape;
    if (others.rank() == first.rank()) others[axis] = first[axis];
    if (others != first) {
      throw ShapeError(text("{}: the shapes {} and {} must be equal but for axis {}.", operation,
                            to_string(first), to_string(part->shape), axis));
    }
    shape[axis] += part->shape[axis];
    check_shape(shape, operation);
    type = promote(type, part->type);
  }
  for (Formula& part : parts) part = convert(std::move(part), type);
  auto whole = std::const_pointer_cast<Node>(
      make_node(node::Concatenate{axis}, type, shape, std::move(parts), operation));
  if (count_of(shape) == 0) return make_filled(*whole, false, type, shape);
  // Empty parts affect only the type and the place, which are now known.
  std::erase_if(whole->operands, [&](const Formula& part) { return part->shape[axis] == 0; });
  return whole;
}

void require_parts(const std::vector<Formula>& parts, const char* operation) {
  if (parts.empty()) throw ShapeError(text("{}: it needs at least one array.", operation));
}

}  // namespace

Formula reindex(Formula formula, IndexMap map) {
  if (const auto* input = formula->as<node::Input>()) {
    return make_input(reindexed(input->tensor, map), formula->place, input->version, input->reader);
  }
  const Shape shape = map.shape;
  const Type type = formula->type;
  return make_node(node::Reindex{std::move(map)}, type, shape, {std::move(formula)}, "index");
}

Formula reshape(Formula formula, const Shape& shape) {
  const Shape resolved = resolve_reshape(formula->shape, shape);
  if (resolved == formula->shape) return formula;
  if (const auto* input = formula->as<node::Input>()) {
    if (auto layout = reshaped_layout(input->tensor.layout, resolved)) {
      return make_input({input->tensor.storage, input->tensor.address, std::move(*layout)},
                        formula->place, input->version, input->reader);
    }
  }
  const Type type = formula->type;
  return make_node(node::Reshape{}, type, resolved, {std::move(formula)}, "reshape");
}

Formula roll(Formula formula, const Shape& shifts, const std::optional<Axes>& axes) {
  const Shape shape = formula->shape;
  if (!axes)
    return reshape(roll(reshape(std::move(formula), {count_of(shape)}), shifts, Axes{0}), shape);
  if (std::ranges::count(shifts, INT64_MAX) > 0) {
    throw ShapeError("roll: a shift is beyond 2^63. Is it a negated unsigned number?");
  }
  if (shifts.size() != axes->size() && shifts.size() != 1) {
    throw ShapeError(
        text("roll: the shifts {} do not match the axes {}.", to_string(shifts), to_string(*axes)));
  }
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const int axis = normal_axis((*axes)[i], shape.rank(), "roll");
    const std::int64_t shift =
        shifts[shifts.size() == 1 ? 0 : i] % std::max<std::int64_t>(shape[axis], 1);
    formula = extend(std::move(formula), axis, shape[axis], shift, PadMode::wrap);
  }
  return formula;
}

Formula pad(Formula formula, const Shape& widths, PadMode mode, const Formula& border) {
  const int rank = formula->shape.rank();
  if (widths.rank() != 2 && widths.rank() != 2 * rank) {
    throw ShapeError(text("pad: the shape {} takes one {{before, after}} pair, or {}; it got {}.",
                          to_string(formula->shape), rank, widths.size() / 2));
  }
  if (std::ranges::any_of(widths, [](std::int64_t width) { return width < 0; })) {
    throw ShapeError(text("pad: the widths {} include a negative one.", to_string(widths)));
  }
  for (int axis = 0; axis < rank; ++axis) {
    const int pair = widths.size() == 2 ? 0 : 2 * axis;
    if (widths[pair] == 0 && widths[pair + 1] == 0) continue;
    formula = pad_axis(std::move(formula), axis, widths[pair], widths[pair + 1], mode, border);
  }
  return formula;
}

Formula concatenate(std::vector<Formula> parts, std::int64_t axis) {
  require_parts(parts, "concatenate");
  return join_parts(std::move(parts), axis, "concatenate");
}

Formula stack(std::vector<Formula> parts, std::int64_t axis) {
  require_parts(parts, "stack");
  const Shape shape = parts[0]->shape;
  const IndexMap map = expand_dims_map(shape, normal_axis(axis, shape.rank() + 1, "stack"));
  for (Formula& part : parts) {
    if (part->shape != shape) {
      throw ShapeError(
          text("stack: the shapes {} and {} differ.", to_string(shape), to_string(part->shape)));
    }
    part = reindex(std::move(part), map);
  }
  return join_parts(std::move(parts), axis, "stack");
}

}  // namespace weft::detail
