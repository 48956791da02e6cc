// Writes the code that finds boxes and their points.
#include "loops/gpu/tile_writer.hpp"

#include <algorithm>
#include <bit>

#include "core/shapes.hpp"

namespace weft::detail {

using ir::Value;

namespace {

Shape box_counts(const Shape& box, Shape extents) {
  for (std::size_t loop = 0; loop < box.size(); ++loop)
    extents[loop] = divide_up(extents[loop], box[loop]);
  return extents;
}

}  // namespace

Grid::Grid(NestWriter& out, const Shape& counts, const Axes& order) : out_(out), order_(order) {
  for (const std::int64_t loop : order) {
    count_ *= counts[loop];
    if (counts[loop] > 1) cut_.emplace_back(loop, out.divisor("cells", counts[loop]));
  }
}

void Grid::locate(Value number, Point& point) const {
  for (const std::int64_t loop : order_) point[loop] = out_.index(0);
  for (const auto& [loop, cells] : cut_) {
    const Value outer = loop == cut_.back().first ? out_.index(0) : cells.divide(number);
    point[loop] = number - outer * cells.value;
    number = outer;
  }
}

Boxes::Boxes(NestWriter& out, const Shape& box, const Axes& order)
    : grid_(out, box_counts(box, out.nest().extents), order) {
  for (const std::int64_t loop : order) {
    const std::int64_t last = out.nest().extents[loop] - box[loop];
    if (box[loop] > 1 && last > 0)
      edges_.push_back({loop, out.number("edge", box[loop]), out.number("last", last)});
  }
}

void Boxes::locate(Value number, Corner& corner) const {
  grid_.locate(number, corner.first);
  for (const auto& [loop, length, last_start] : edges_) {
    const Value start = corner.first[loop] * length;
    corner.first[loop] = ir::minimum(start, last_start);
    corner.slid[loop] = start - corner.first[loop];
  }
}

Sweep::Sweep(NestWriter& out, const Shape& box, const Front& front, const std::vector<Shape>& steps)
    : out_(out), local_(out.zero()) {
  const Value item = out.as_index(out.item_index());
  Grid(out, front.spans, front.order).locate(item, local_);
  has_points_ = item < out.number("items", count_of(front.spans));

  std::vector<std::int64_t> units;
  std::int64_t guards = 0;
  const auto add_field = [&](std::int64_t loop, bool is_for_box, std::int64_t end) {
    fields_.push_back({loop, is_for_box, {}});
    units.push_back(std::int64_t{1} << std::bit_width(static_cast<std::uint64_t>(guards)));
    guards += units.back() << std::bit_width(static_cast<std::uint64_t>(end - 1));
  };
  for (const std::int64_t loop : front.order) {
    if (box[loop] > 1 && box[loop] < out.nest().extents[loop]) add_field(loop, true, box[loop]);
    if (box[loop] % front.spans[loop] != 0) add_field(loop, false, front.spans[loop]);
  }
  const Type type = guards < 1 << 30 ? Type::i32 : Type::i64;
  guards_ = out.number("guards", guards, type);
  for (std::size_t i = 0; i < fields_.size(); ++i)
    fields_[i].unit = out.number("unit", units[i], type);

  for (const Shape& step : steps) {
    Shape by = step;
    for (const std::int64_t loop : front.order)
      by[loop] = std::min(by[loop], box[loop] - front.spans[loop]);
    // Each field starts just below its guard bit.
    std::int64_t word = guards;
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const std::int64_t loop = fields_[i].loop;
      word += units[i] * ((fields_[i].is_for_box ? 0 : step[loop]) - by[loop] - 1);
    }
    steps_.emplace_back(by, out.number("step", word, type));
  }
}

void Sweep::visit(const Corner& corner,
                  const std::function<void(const std::vector<Visit>&)>& body) const {
  out_.when(has_points_, [&] {
    Point first = corner.first;
    for (std::size_t loop = 0; loop < first.size(); ++loop)
      first[loop] = first[loop] + local_[loop];
    Value word = out_.constant(guards_.type(), 0);
    for (const auto& [loop, is_for_box, unit] : fields_) {
      const Value own =
          is_for_box ? ir::maximum(corner.slid[loop] - local_[loop], 0) : 0 - local_[loop];
      word = word + out_.convert(own, unit.type()) * unit;
    }
    std::vector<Visit> visits;
    visits.reserve(steps_.size());
    for (const auto& [by, added] : steps_) {
      visits.push_back({first.shifted(by, added.id), local_.shifted(by, added.id),
                        fields_.empty() ? out_.constant(Type::b8, true)
                                        : ir::equal((word + added) & guards_, 0)});
    }
    body(visits);
  });
}

int steps_for(const Nest& nest, int bytes, int most) {
  constexpr int max_cost = 400;
  constexpr std::int64_t max_loads = 48;
  return power_below(
      std::min<std::int64_t>({bytes / size_of(nest.main_read().type), max_cost / nest.cost(),
                              max_loads / std::max<std::int64_t>(std::ssize(nest.reads), 1)}),
      most);
}

}  // namespace weft::detail
