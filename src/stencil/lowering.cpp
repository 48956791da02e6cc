// Lowering walks down from each result, and turns a node's coordinates into those of its operands.
// A rule gives nothing if it cannot express a node, which is then loaded, if it is no field.
#include "stencil/lowering.hpp"

#include <algorithm>

#include "codegen/spelling.hpp"
#include "core/shapes.hpp"

namespace weft::detail::stencil {
namespace {

/// These bound the time that a kernel takes to compile, and the stack that lowering needs.
constexpr std::size_t max_instructions = 6000;
constexpr int max_depth = 400;

Coordinate fixed_at(std::int64_t index) { return {Coordinate::fixed, index}; }

/// A reshape gives a coordinate a scale and a base. No slice can be taken along such an axis.
bool is_plain(const Coordinate& c) { return c.scale == 1 && c.base == 0; }

/// The `count` indices from `first` on, `step` apart, as positions on the grid.
Span span_of(const Coordinate& c, std::int64_t first, std::int64_t count, std::int64_t step = 1) {
  return {first * c.step - c.offset, (count - 1) * step * c.step + 1,
          count > 1 ? step * c.step : 1};
}

}  // namespace

Id Lowering::number(Type type, Literal value) {
  return program_.add({Form::compute, type, {}, node::Argument{value.as(type, "constant")}});
}

Id Lowering::apply(Op op, std::vector<Id> operands) {
  const Type type = program_[operands.back()].type;
  return program_.add({Form::compute, op == Op::where ? type : result_type(op, type),
                       std::move(operands), node::Apply{op}});
}

Id Lowering::converted(Id id, Type type) {
  return program_[id].type == type ? id
                                   : program_.add({Form::compute, type, {id}, node::Convert{}});
}

Id Lowering::choose(const Box& box, Id inside, Id outside) {
  return program_.add({.form = Form::choose,
                       .type = program_[inside].type,
                       .operands = {inside, outside},
                       .box = box});
}

std::size_t Lowering::array_for(const Formula& node) {
  const auto [entry, is_new] = arrays_.try_emplace(node.get(), program_.arrays.size());
  if (is_new) {
    program_.arrays.push_back({node->type, node->shape});
    made_.operands.push_back(node);
  }
  return entry->second;
}

Id Lowering::load(std::size_t array, const Coordinates& at, std::vector<Id> index) {
  return program_.add({.form = Form::load,
                       .type = program_.arrays[array].type,
                       .operands = std::move(index),
                       .slot = array,
                       .at = at});
}

void Lowering::map_pinned_axes(const Formula& node, Coordinates& at, const Pins& pins) const {
  const std::optional<Coordinates> pattern = pattern_of(node->shape);
  if (!pattern || history_of(*node) != nullptr) return;
  // The axes of an array with fewer dimensions than the grid are only a guess, unless it is state.
  if (std::ranges::count_if(*pattern, &Coordinate::is_mapped) < std::popcount(program_.axes()) &&
      !states_.contains(node.get()))
    return;
  for (std::size_t own = 0; own < at.size(); ++own) {
    const int axis = (*pattern)[own].axis;
    if (axis >= 0 && pins[axis] && !at[own].is_mapped() &&
        std::ranges::count(at, axis, &Coordinate::axis) == 0)
      at[own] = {.axis = axis, .offset = at[own].base - *pins[axis]};
  }
}

void Lowering::require_grid_for(const Shape& shape, const Coordinates& at) const {
  for (std::size_t own = 0; own < at.size(); ++own) {
    const Coordinate& c = at[own];
    const std::int64_t needed = (shape[own] - 1 - c.base) / c.scale * c.step + 1;
    if (c.is_mapped() && needed > program_.extents[c.axis]) throw NeedsGrid{c.axis, needed};
  }
}

// Each node is lowered once with no offset, and then shifted to where it is needed.
Id Lowering::value(const Formula& node, Coordinates at, Pins pins) {
  if (depth_ > max_depth || program_.size() > max_instructions || count_of(node->shape) == 0)
    throw NoStencil{};
  for (std::size_t own = 0; own < at.size(); ++own) {
    if (node->shape[own] == 1) at[own] = {};
  }
  if (is_field(*node)) map_pinned_axes(node, at, pins);
  else pins = {};
  Vector by{};
  require_grid_for(node->shape, at);
  for (const Coordinate& c : at) {
    if (!c.is_mapped()) continue;
    by[c.axis] = c.offset;
    pins[c.axis].reset();
  }
  for (Coordinate& c : at) c.offset -= c.is_mapped() ? by[c.axis] : 0;

  auto found = known_.find({node.get(), at, pins});
  if (found == known_.end()) {
    ++depth_;
    std::optional<Id> id = computed(node, at, pins);
    --depth_;
    if (!id && is_field(*node)) throw NoStencil{};
    found = known_.try_emplace({node.get(), at, pins}, id ? *id : load(array_for(node), at)).first;
  }
  return program_.shifted(found->second, by);
}

std::optional<Id> Lowering::computed(const Formula& formula, const Coordinates& at,
                                     const Pins& pins) {
  const Node& node = *formula;
  if (role_of_(node) == Role::stored) return std::nullopt;
  if (states_.contains(&node)) return variable(node, at);
  if (const History* history = history_of(node)) {
    if (at[history->axis].is_mapped()) return std::nullopt;
    return history_element(formula, at, number(Type::i64, at[history->axis].base));
  }
  if (node.as<node::Argument>() != nullptr)
    return program_.add({Form::compute, node.type, {}, node.action});
  if (node.as<node::Iota>() != nullptr) {
    return at[0].is_mapped() ? program_.add({.form = Form::index, .type = Type::i64, .at = at})
                             : number(Type::i64, at[0].base);
  }
  if (node.as<node::Reindex>() != nullptr) {
    const std::optional<Coordinates> inner = reindexed(node, at);
    return inner ? std::optional(value(node.operands[0], *inner, pins)) : std::nullopt;
  }
  if (node.as<node::Reshape>() != nullptr) return reshaped(node, at, pins);
  if (!is_field(node)) {
    // Anything more than light arithmetic is better done once, before the kernel.
    const auto* call = node.as<node::Apply>();
    const bool is_light = node.as<node::Convert>() != nullptr ||
                          (call != nullptr && ir::cost_of(call->op, Type::f32) == 1);
    const auto is_large = [&](const Formula& x) {
      return 2 * count_of(x->shape) > count_of(node.shape);
    };
    if (!is_pointwise(node) || (count_of(node.shape) > max_components &&
                                (!is_light || std::ranges::count_if(node.operands, is_large) > 1)))
      return std::nullopt;
  }
  if (is_pointwise(node)) return pointwise(node, at, pins);
  if (node.as<node::Extend>() != nullptr) return extended(node, at, pins);
  if (node.as<node::Update>() != nullptr) return updated(node, at, pins);
  if (node.as<node::Gather>() != nullptr) return gathered(node, at, pins);
  if (node.as<node::Reduce>() != nullptr) return reduced(node, at, pins);
  const auto* joined = node.as<node::Concatenate>();
  if (joined == nullptr) return std::nullopt;
  std::vector<Piece> pieces;
  for (std::int64_t begin = 0; const Formula& part : node.operands) {
    pieces.push_back({begin, part->shape[joined->axis], part, 0});
    begin += pieces.back().length;
  }
  return pieced(pieces, joined->axis, at, pins);
}

Id Lowering::variable(const Node& parameter, const Coordinates& at) {
  const State& state = states_.at(&parameter);
  std::size_t component = 0;
  for (std::size_t own = 0; own < at.size(); ++own) {
    const Coordinate& wanted = state.pattern[own];
    if (!wanted.is_mapped() && !at[own].is_mapped())
      component = component * parameter.shape[own] + at[own].base;
    else if (!at[own].is_mapped()) throw NeedsPin{wanted.axis, at[own].base};
    else if (at[own] != wanted) throw NoStencil{};
  }
  return program_.add(
      {.form = Form::variable, .type = parameter.type, .slot = state.first_variable + component});
}

const Lowering::History* Lowering::history_of(const Node& node) const {
  const Node* base = &node;
  while (base->as<node::Scatter>() != nullptr) base = base->operands[2].get();
  const auto found = histories_.find(base);
  return found == histories_.end() ? nullptr : &found->second;
}

// A point may read only the elements that it writes itself. A step's stores come last, so those
// that the node includes are applied here.
Id Lowering::history_element(const Formula& node, Coordinates at, Id index) {
  const History& history = *history_of(*node);
  Shape slice = node->shape;
  slice[history.axis] = 1;
  at[history.axis] = {};
  const std::vector<Coordinates> own = components_of(slice);
  if (std::ranges::count(own, at) == 0 ||
      std::ranges::count_if(at, &Coordinate::is_mapped) < std::popcount(program_.axes()))
    throw NoStencil{};
  const auto* scatter = node->as<node::Scatter>();
  if (scatter == nullptr) {
    at[history.axis].axis = Coordinate::dynamic;
    return load(history.array, at, {index});
  }
  if (scatter->axis != history.axis || node->operands[0]->shape != slice) throw NoStencil{};
  const Id before = history_element(node->operands[2], at, index);
  Id written = value(node->operands[0], at, {});
  if (const std::optional<Op> op = scatter->combiner()) written = apply(*op, {before, written});
  const Id is_same = apply(Op::equal, {index, value(node->operands[1], at, {})});
  return apply(Op::where, {is_same, written, before});
}

Id Lowering::pointwise(const Node& node, const Coordinates& at, const Pins& pins) {
  std::vector<Id> operands;
  operands.reserve(node.operands.size());
  for (const Formula& operand : node.operands)
    operands.push_back(value(operand, {at.end() - operand->shape.rank(), at.end()}, pins));
  return program_.add({Form::compute, node.type, std::move(operands), node.action});
}

std::optional<Coordinates> Lowering::reindexed(const Node& node, const Coordinates& at) const {
  const Formula& source = node.operands[0];
  Coordinates inner;
  for (const IndexMap::Source& it : node.as<node::Reindex>()->map.sources) {
    Coordinate c = it.step == 0 ? Coordinate{} : at[it.axis];
    const std::int64_t extent = source->shape[inner.size()];
    if (!c.is_mapped()) {
      c.base = it.start + it.step * c.base;
    } else if (it.start != 0 || it.step != 1) {
      if (it.step < 0 || c.step % it.step != 0 || !is_plain(c)) return std::nullopt;
      c.step /= it.step;
      c.offset += it.start * c.step;
    }
    // A part of a much longer array is copied out, rather than the grid grown to hold it all.
    if (c.is_mapped() && !is_field(node) &&
        extent * c.step / c.scale > program_.extents[c.axis] + max_components)
      return std::nullopt;
    inner.push_back(c);
  }
  return inner;
}

// A slice of an array, as in `forcing(k, range(1, -1))`, is read where it lies.
Id Lowering::load_at_index(const Formula& source, Coordinates at, int axis, Id index) {
  at[axis].axis = Coordinate::dynamic;
  const auto* view = source->as<node::Reindex>();
  std::optional<Coordinates> inner = view != nullptr ? reindexed(*source, at) : std::nullopt;
  if (!inner || std::ranges::count(*inner, Coordinate::dynamic, &Coordinate::axis) != 1)
    return load(array_for(source), at, {index});
  const Formula& whole = source->operands[0];
  require_grid_for(whole->shape, *inner);
  const auto picked = std::ranges::find(*inner, Coordinate::dynamic, &Coordinate::axis);
  const std::int64_t step = view->map.sources[picked - inner->begin()].step;
  if (picked->base != 0 || step != 1) {
    index = apply(Op::multiply,
                  {apply(Op::maximum, {index, number(Type::i64, 0)}), number(Type::i64, step)});
    index = apply(Op::add, {index, number(Type::i64, std::exchange(picked->base, 0))});
  }
  return load(array_for(whole), *inner, {index});
}

// This covers merging an axis of the grid with short ones, and splitting them again.
std::optional<Id> Lowering::reshaped(const Node& node, const Coordinates& at, const Pins& pins) {
  const Shape& shape = node.operands[0]->shape;
  Coordinates inner(shape.size());
  Shape spans = filled_shape(shape.size(), 0);
  std::int64_t rest = 0, stride = 1;
  for (int own = node.shape.rank(); own-- > 0; stride *= node.shape[own]) {
    const Coordinate& c = at[own];
    rest += c.base * stride;
    if (!c.is_mapped()) continue;
    int axis = shape.rank() - 1;
    std::int64_t scale = c.scale * stride;
    for (; axis > 0 && scale % shape[axis] == 0; --axis) scale /= shape[axis];
    if (inner[axis].is_mapped()) return std::nullopt;
    inner[axis] = {c.axis, 0, c.offset, c.step, scale};
    spans[axis] = (node.shape[own] - 1 - c.base) / c.scale * scale;
  }
  for (int axis = shape.rank(); axis-- > 0; rest /= shape[axis]) {
    inner[axis].base = rest % shape[axis];
    if (inner[axis].base + spans[axis] >= shape[axis]) return std::nullopt;
  }
  return value(node.operands[0], inner, pins);
}

std::optional<Id> Lowering::extended(const Node& node, const Coordinates& at, const Pins& pins) {
  constexpr std::size_t max_pieces = 17;
  const auto [axis, shift, mode] = *node.as<node::Extend>();
  const Formula& source = node.operands[0];
  const std::int64_t extent = source->shape[axis];
  const Coordinate& c = at[axis];
  if (mode == PadMode::wrap && c.is_mapped() && is_plain(c) &&
      extent * c.step == program_.extents[c.axis]) {
    Coordinates inner = at;
    inner[axis].offset -= shift * c.step;
    return value(source, inner, pins);
  }
  const std::int64_t mirror = 2 * extent - (mode == PadMode::reflect ? 2 : 1);
  std::vector<Piece> pieces;
  for (std::int64_t begin = 0; begin < node.shape[axis]; begin += pieces.back().length) {
    std::int64_t from = begin - shift;
    const bool ascends = mode == PadMode::wrap || (from >= 0 && from < extent);
    if (mode == PadMode::edge) from = std::clamp<std::int64_t>(from, 0, extent - 1);
    else if (mode == PadMode::wrap) from = wrapped(from, extent);
    else from = wrapped(from, mode == PadMode::reflect ? mirror : mirror + 1);
    if (from >= extent) from = mirror - from;
    pieces.push_back(
        {begin, ascends ? std::min(extent - from, node.shape[axis] - begin) : 1, source, from});
    if (pieces.size() > max_pieces) return std::nullopt;
  }
  return pieced(pieces, axis, at, pins);
}

std::optional<Id> Lowering::pieced(const std::vector<Piece>& pieces, int axis,
                                   const Coordinates& at, const Pins& pins) {
  const Coordinate& c = at[axis];
  if (c.is_mapped() && !is_plain(c)) return std::nullopt;
  std::optional<Id> result;
  for (const Piece& piece : pieces) {
    Coordinates inner = at;
    if (!c.is_mapped()) {
      if (c.base >= piece.begin + piece.length) continue;
      inner[axis].base += piece.source_begin - piece.begin;
      return value(piece.source, inner, pins);
    }
    Box box = program_.whole_grid();
    box[c.axis] = span_of(c, piece.begin, piece.length);
    Pins narrower = pins;
    inner[axis].offset += (piece.source_begin - piece.begin) * c.step;
    if (piece.length == 1) {
      inner[axis] = fixed_at(piece.source_begin);
      narrower[c.axis] = box[c.axis].begin;
    }
    const Id part = value(piece.source, inner, narrower);
    result = result ? choose(box, part, *result) : part;
  }
  return result;
}

std::optional<Id> Lowering::updated(const Node& node, const Coordinates& at, Pins pins) {
  const IndexMap& map = node.as<node::Update>()->map;
  const Pins outer = pins;
  Box box = program_.whole_grid();
  Coordinates inner(map.shape.size());
  AxisSet walked;
  AxisBits used = 0;
  for (std::size_t own = 0; own < at.size(); ++own) {
    const auto [start, step, axis] = map.sources[own];
    const Coordinate& c = at[own];
    if (step != 0 && std::exchange(walked, walked | AxisSet(1 << axis))[axis]) return std::nullopt;
    const std::int64_t count = step == 0 ? 1 : map.shape[axis];
    if (!c.is_mapped()) {
      const std::int64_t index = step == 0 ? 0 : (c.base - start) / step;
      if (index < 0 || index >= count || start + index * step != c.base)
        return value(node.operands[0], at, outer);
      if (step != 0) inner[axis] = fixed_at(index);
      continue;
    }
    if (step < 0 || !is_plain(c) || has_axis(used, c.axis)) return std::nullopt;
    used |= 1U << c.axis;
    box[c.axis] = span_of(c, start, count, step);
    if (count == 1) pins[c.axis] = box[c.axis].begin;
    else inner[axis] = {c.axis, 0, -box[c.axis].begin, step * c.step};
  }
  const Id inside = value(node.operands[1], inner, pins);
  return box == program_.whole_grid() ? inside
                                      : choose(box, inside, value(node.operands[0], at, outer));
}

std::optional<Id> Lowering::gathered(const Node& node, const Coordinates& at, const Pins& pins) {
  const Formula& source = node.operands[0];
  const int axis = node.as<node::Gather>()->axis;
  const Id index = value(node.operands[1], at, pins);
  Coordinates inner(at.begin(), at.begin() + axis);
  inner.emplace_back();
  inner.insert(inner.end(), at.end() - (source->shape.rank() - axis - 1), at.end());
  if (const History* history = history_of(*source))
    return history->axis == axis ? std::optional(history_element(source, inner, index))
                                 : std::nullopt;
  if (!is_field(*source)) return load_at_index(source, inner, axis, index);
  if (source->shape[axis] > max_components) return std::nullopt;
  // A tree of selections by the bits of the index. A bad index takes element 0, as everywhere.
  std::vector<Id> parts;
  for (; inner[axis].base < source->shape[axis]; ++inner[axis].base)
    parts.push_back(value(source, inner, pins));
  const Id bits = converted(apply(Op::maximum, {index, number(Type::i64, 0)}), Type::i32);
  for (std::size_t gap = 1; gap < parts.size(); gap *= 2) {
    const Id is_set = converted(apply(Op::bitwise_and, {bits, number(Type::i32, gap)}), Type::b8);
    for (std::size_t i = 0; i + gap < parts.size(); i += 2 * gap)
      parts[i] = apply(Op::where, {is_set, parts[i + gap], parts[i]});
  }
  return parts[0];
}

std::optional<Id> Lowering::reduced(const Node& node, const Coordinates& at, const Pins& pins) {
  const Reduction kind = node.as<node::Reduce>()->reduction;
  const Formula& source = node.operands[0];
  const std::int64_t count = count_of(source->shape) / count_of(node.shape);
  if (count > max_components || kind == Reduction::argmin || kind == Reduction::argmax)
    return std::nullopt;
  std::vector<Id> terms;
  for (std::int64_t term = 0; term < count; ++term) {
    Coordinates inner = at;
    std::int64_t rest = term;
    for (int axis = node.shape.rank(); axis-- > 0;) {
      if (node.shape[axis] > 1) continue;
      inner[axis] = fixed_at(rest % source->shape[axis]);
      rest /= source->shape[axis];
    }
    terms.push_back(value(source, inner, pins));
  }
  if (kind == Reduction::sum && kind_of(source->type) >= Kind::floating)
    return floating_sum(std::move(terms), node.type);
  Id total = converted(terms[0], node.type);
  for (std::size_t i = 1; i < terms.size(); ++i)
    total = apply(operation_of(kind), {total, converted(terms[i], node.type)});
  return total;
}

// As in a loop nest's sum, a few terms at a time are added pairwise in their own type, and those
// parts in double precision.
Id Lowering::floating_sum(std::vector<Id> terms, Type total_type) {
  constexpr std::size_t terms_per_part = 8;
  for (std::size_t gap = 1; gap < terms_per_part; gap *= 2) {
    for (std::size_t i = 0; i + gap < terms.size(); i += 2 * gap)
      terms[i] = apply(Op::add, {terms[i], terms[i + gap]});
  }
  Id total = number(total_type, 0);
  for (std::size_t i = 0; i < terms.size(); i += terms_per_part)
    total = apply(Op::add, {total, converted(terms[i], total_type)});
  return total;
}

}  // namespace weft::detail::stencil
