// Builds the forms that replace Updates and concatenations.
#include "plan/update_forms.hpp"

#include <algorithm>
#include <utility>

#include "graph/dense_views.hpp"
#include "graph/term.hpp"

namespace weft::detail {
namespace {

/// How many of the values' nodes are searched for reads of the base. The bound keeps planning
/// linear.
constexpr int max_spread_nodes = 100;

Formula updated(Formula base, IndexMap map, Formula values) {
  const Node& model = *base;
  return plain_node(node::Update{std::move(map)}, model.type, model.shape,
                    {std::move(base), std::move(values)});
}

Formula indices_along(const UpdatedBox& box, int axis) {
  return convert(iota(box.whole[axis]), box.whole[axis] <= INT32_MAX ? Type::i32 : Type::i64);
}

/// Whether each index along the axis is in the box's range.
Formula covered_along(const UpdatedBox& box, int axis) {
  const Formula at = indices_along(box, axis);
  if (box.corner[axis] == 0) return is_less(at, box.end(axis));
  const Term is_after = is_less(box.corner[axis] - 1, at);
  return box.end(axis) == box.whole[axis] ? is_after : is_after & is_less(at, box.end(axis));
}

}  // namespace

const IndexMap* map_of_update(const Node& node) {
  const auto* update = node.as<node::Update>();
  return update != nullptr ? &update->map : nullptr;
}

bool reads_same(const Node& reader, const Node& array, const IndexMap& map) {
  const auto* moved = reader.as<node::Reindex>();
  return moved != nullptr && reader.operands[0].get() == &array && are_equal(moved->map, map);
}

Formula undefined_like(const Node& model) {
  return plain_node(node::Undef{}, model.type, model.shape, {});
}

UpdatedBox::UpdatedBox(const Node& update) : whole(update.shape) {
  const auto [values, first] = as_box(update.operands[1], *map_of_update(update));
  corner = first;
  shape = values->shape;
}

std::optional<int> UpdatedBox::slab_axis() const {
  std::optional<int> found;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (shape[axis] != whole[axis] && std::exchange(found, axis)) return std::nullopt;
  }
  return found;
}

Formula selected(const Node& update) {
  const UpdatedBox box(update);
  const IndexMap& map = *map_of_update(update);
  const Formula& base = update.operands[0];
  Shape widths;
  Formula inside;
  for (int axis = 0; axis < box.whole.rank(); ++axis) {
    widths.append(std::array{box.corner[axis], box.whole[axis] - box.end(axis)}.data(), 2);
    if (box.shape[axis] == box.whole[axis]) continue;
    const Formula covered = laid_along(covered_along(box, axis), axis, box.whole.rank());
    inside = inside ? Formula(inside & covered) : covered;
  }
  const auto extended = [&](const Formula& part) {
    if (part->shape.empty()) return part;
    return pad(as_box(broadcast(part, map.shape, "update"), map).first, widths, PadMode::edge,
               nullptr);
  };
  // Where the values read their own element of the base, as in `-=`, they read it unclamped. The
  // base is then computed once, and the result can still replace it.
  ByNode<Formula> spread;
  const auto stops = [&, visits = 0](const Node& it) mutable {
    return (it.as<node::Apply>() == nullptr && it.as<node::Convert>() == nullptr) ||
           ++visits > max_spread_nodes;
  };
  for (const Formula& part : in_order({update.operands[1]}, stops)) {
    const auto is_spread = [&](const Formula& operand) { return spread.contains(operand.get()); };
    if (reads_same(*part, *base, map)) {
      spread[part.get()] = base;
    } else if ((part->as<node::Apply>() != nullptr || part->as<node::Convert>() != nullptr) &&
               std::ranges::any_of(part->operands, is_spread)) {
      Formulas operands = part->operands;
      for (Formula& it : operands) it = is_spread(it) ? spread[it.get()] : extended(it);
      spread[part.get()] = plain_node(part->action, part->type, box.whole, std::move(operands));
    }
  }
  const Formula& known = spread[update.operands[1].get()];
  const Formula values = known ? known : extended(update.operands[1]);
  if (!inside) return broadcast(values, box.whole, "update");
  return plain_node(node::Apply{Op::where}, update.type, update.shape, {inside, values, base});
}

Formula redirected(const Node& update) {
  const UpdatedBox box(update);
  const std::optional<int> axis = box.slab_axis();
  const auto* moved = update.operands[1]->as<node::Reindex>();
  if (!axis || moved == nullptr) return nullptr;
  IndexMap map = *map_of_update(update);
  const std::int64_t from = map.sources[*axis].start = moved->map.sources[*axis].start;
  if (box.shape[*axis] != 1 || !are_equal(map, moved->map)) return nullptr;
  const Formula positions = choose(covered_along(box, *axis), from, indices_along(box, *axis));
  return gather(update.operands[0], convert(positions, Type::i64), *axis);
}

Formula framed(const Node& update) {
  const UpdatedBox box(update);
  Formula result = undefined_like(update);
  IndexMap rest = identity_map(box.whole);
  for (int axis = 0; axis < box.whole.rank(); ++axis) {
    const auto narrow = [&](std::int64_t begin, std::int64_t end) {
      rest.sources[axis].start = begin;
      rest.shape[axis] = end - begin;
      return begin < end;
    };
    if (narrow(0, box.corner[axis]))
      result = updated(result, rest, reindex(update.operands[0], rest));
    if (narrow(box.end(axis), box.whole[axis]))
      result = updated(result, rest, reindex(update.operands[0], rest));
    narrow(box.corner[axis], box.end(axis));
  }
  return updated(result, *map_of_update(update), update.operands[1]);
}

Formula assembled(const Node& whole) {
  const int axis = whole.as<node::Concatenate>()->axis;
  Formula result = undefined_like(whole);
  IndexMap place = identity_map(whole.shape);
  for (const Formula& part : whole.operands) {
    place.shape = part->shape;
    result = updated(result, place, part);
    place.sources[axis].start += part->shape[axis];
  }
  return result;
}

}  // namespace weft::detail
