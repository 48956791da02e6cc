// Reads walks from linear forms, and bounds from comparisons of a walk with a constant.
#include "ops/kernel/export/walks.hpp"

#include <algorithm>
#include <cmath>

#include "graph/term.hpp"

namespace weft::detail::portable {

std::optional<IndexMap::Source> walk_of(const Formula& value, const Grid& grid,
                                        const Analysis& analysis) {
  constexpr double largest_exact = 0x1p50;
  const Analysis::Linear linear = analysis.linear(value);
  if (linear.terms.size() > 1 || std::abs(linear.constant) > largest_exact) return std::nullopt;
  const auto start = static_cast<std::int64_t>(linear.constant);
  if (linear.terms.empty()) return IndexMap::Source{start, 0, 0};
  const auto& [term, step] = *linear.terms.begin();
  for (int axis = 0; axis < grid.range.rank(); ++axis) {
    if (term == grid.index[axis].get() &&
        std::abs(step) * static_cast<double>(grid.range[axis]) <= largest_exact)
      return IndexMap::Source{start, static_cast<std::int64_t>(step), axis};
  }
  return std::nullopt;
}

ItemBox whole_box(const Grid& grid) {
  ItemBox box;
  for (const std::int64_t extent : grid.range) box.push_back({0, static_cast<double>(extent - 1)});
  return box;
}

ItemBox narrowed(ItemBox box, const Formula& condition, bool holds, const Grid& grid,
                 const Analysis& analysis) {
  const auto* apply = condition->as<node::Apply>();
  if (apply == nullptr) return box;
  const Op op = apply->op;
  const Formulas& in = condition->operands;
  if (op == Op::logical_not || op == Op::bitwise_not)
    return narrowed(std::move(box), in[0], !holds, grid, analysis);
  if (holds ? op == Op::logical_and || op == Op::bitwise_and
            : op == Op::logical_or || op == Op::bitwise_or) {
    for (const Formula& part : in) box = narrowed(std::move(box), part, holds, grid, analysis);
    return box;
  }
  if (in.size() != 2 || kind_of(in[0]->type) != Kind::integer) return box;
  const auto a = walk_of(in[0], grid, analysis), b = walk_of(in[1], grid, analysis);
  if (!a || !b || (a->step == 0) == (b->step == 0)) return box;

  // Bounds on the first side minus the second.
  Analysis::Interval gap{-INFINITY, INFINITY};
  if (op == (holds ? Op::less : Op::greater_equal)) gap.high = -1;
  if (op == (holds ? Op::less_equal : Op::greater)) gap.high = 0;
  if (op == (holds ? Op::greater : Op::less_equal)) gap.low = 1;
  if (op == (holds ? Op::greater_equal : Op::less)) gap.low = 0;
  if (op == (holds ? Op::equal : Op::not_equal)) gap = {0, 0};
  const auto start = static_cast<double>(a->start - b->start);
  const auto step = static_cast<double>(a->step - b->step);
  const auto [low, high] = std::minmax({(gap.low - start) / step, (gap.high - start) / step});
  Analysis::Interval& bounds = box[a->step != 0 ? a->axis : b->axis];
  bounds = {std::max(bounds.low, std::ceil(low)), std::min(bounds.high, std::floor(high))};
  return box;
}

Analysis::Interval range_in(const ItemBox& box, const IndexMap::Source& walk) {
  const auto at = [&](double position) {
    return static_cast<double>(walk.start) + static_cast<double>(walk.step) * position;
  };
  const auto [low, high] = std::minmax({at(box[walk.axis].low), at(box[walk.axis].high)});
  return {low, high};
}

}  // namespace weft::detail::portable
