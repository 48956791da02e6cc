// Reverses a shuffle by another shuffle where its pattern is known, and else through local memory.
#include "kernel/autodiff/subgroups.hpp"

#include "graph/term.hpp"
#include "kernel/autodiff/signals.hpp"

namespace weft::detail::portable {
namespace {

/// Whether the item's subgroup has that lane.
Term has_lane(const Grid& grid, const Term& lane) {
  const std::int64_t items = count_of(grid.group);
  Term is_a_lane = is_inside({lane}, {grid.subgroup_width});
  if (items % grid.subgroup_width == 0) return is_a_lane;
  return is_a_lane &
         is_less(raveled(grid.local_index, grid.group) - Term(lane_of(grid)) + lane, items);
}

/// The value in that lane, or a dead signal if there is none.
Term signal_in(Builder& out, const Formula& value, const Term& lane) {
  return choose(has_lane(out.grid(), lane), out.shuffle(value, lane), dead_signal(value->type));
}

/// The lane that reads this one, if the source is each lane plus, minus or xor a uniform number.
Formula reader_of(const Copier& primal, const Analysis& analysis, const Formula& source) {
  const Formula sum = unconverted(source);
  const auto* apply = sum->as<node::Apply>();
  if (apply == nullptr || sum->operands.size() != 2 || !analysis.is_lane(sum->operands[0]) ||
      !analysis.is_uniform(sum->operands[1]))
    return nullptr;
  const Term lane = lane_of(primal.out.grid());
  const Term distance = convert(primal.image(sum->operands[1]), Type::i64);
  if (apply->op == Op::add) return lane - distance;
  if (apply->op == Op::subtract) return lane + distance;
  return apply->op == Op::bitwise_xor ? call(Op::bitwise_xor, lane, distance).formula : nullptr;
}

}  // namespace

Formula lane_of(const Grid& grid) {
  return call(Op::bitwise_and, raveled(grid.local_index, grid.group), grid.subgroup_width - 1);
}

Formula subgroup_sum(Builder& out, Formula value) {
  const Grid& grid = out.grid();
  for (int distance = grid.subgroup_width / 2; distance > 0; distance /= 2) {
    if (distance < count_of(grid.group))
      value = out.place(value + signal_in(out, value, lane_of(grid) + Term(distance)));
  }
  return value;
}

Formula unshuffled(const Copier& primal, const Analysis& analysis, const Formula& source,
                   const Formula& cotangent) {
  Builder& out = primal.out;
  const Grid& grid = out.grid();
  const Term lane = lane_of(grid), from = primal.image(source);
  const Formula dead = dead_signal(cotangent->type);
  // An item that asks for a missing lane reads its own value.
  const Term exists = has_lane(grid, from), own = choose(exists, dead, cotangent);
  if (const Formula reader = reader_of(primal, analysis, source))
    return own + signal_in(out, cotangent, reader);
  if (analysis.is_uniform(source)) {
    const Formula total = out.shuffle(subgroup_sum(out, cotangent), integer(0));
    return choose(is_equal(lane, from), total, own);
  }
  const Formula item = raveled(grid.local_index, grid.group);
  const ArrayId sums =
      out.add_array({Array::Space::local, cotangent->type, {count_of(grid.group)}});
  out.store({sums, {item}}, dead);
  out.barrier();
  out.add({sums, {choose(exists, item - lane + from, item)}}, cotangent, true);
  out.barrier();
  return out.load({sums, {item}}, cotangent->type);
}

}  // namespace weft::detail::portable
