// Writes the code that finds boxes and their points.
#include "schedule/box_writer.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/settings.hpp"
#include "base/shapes.hpp"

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

Boxes::Boxes(NestWriter& out, const Shape& box, const Shape& extents, const Axes& order)
    : grid_(out, box_counts(box, extents), order) {
  for (const std::int64_t loop : order) {
    if (box[loop] > 1) edges_[loop] = out.number("edge", box[loop]);
  }
}

void Boxes::locate(Value number, Point& corner) const {
  grid_.locate(number, corner);
  for (const auto& [loop, edge] : edges_) corner[loop] = corner[loop] * edge;
}

Sweep::Sweep(NestWriter& out, const Shape& box, const Front& front, const Steps& steps)
    : out_(out), local_(out.zero()) {
  const Value item = out.as_index(out.item_index());
  Grid(out, front.spans, front.order).locate(item, local_);
  is_used_ = item < out.number("items", count_of(front.spans));

  std::vector<std::int64_t> units(box.size());
  std::int64_t guards = 1;
  for (std::int64_t unit = 2; const std::int64_t loop : front.order) {
    if (box[loop] == 1) continue;
    if (front.spans[loop] < box[loop]) {
      units[loop] = unit;
      unit *= static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(box[loop])));
      guards += std::exchange(unit, 2 * unit);
    }
    fields_.push_back(
        {loop, out.number("edge", box[loop]), out.number("unit", units[loop], Type::i32)});
  }
  guards_ = out.number("guards", guards, Type::i32);
  for (const std::optional<Shape>& step : steps) {
    const Shape by = step.value_or(std::vector<std::int64_t>(box.size()));
    const std::int64_t reach =
        std::inner_product(by.begin(), by.end(), units.begin(), std::int64_t{step ? 0 : 1});
    steps_.emplace_back(by, steps_.empty() ? Value() : out.number("reach", reach, Type::i32));
  }
}

Sweep::Steps Sweep::padded(const std::vector<Shape>& steps, int most) {
  const std::int64_t grain = std::max(most / 4, 1);
  Steps all(steps.begin(), steps.end());
  all.resize(divide_up(std::ssize(steps), grain) * grain);
  return all;
}

void Sweep::visit(const Point& corner,
                  const std::function<void(const std::vector<Visit>&)>& body) const {
  Point first = corner;
  Value has_points = is_used_;
  Value used = guards_ - 1;
  for (const Field& field : fields_) {
    const Value room =
        ir::minimum(field.edge, out_.extent(static_cast<int>(field.loop)) - corner[field.loop]) -
        local_[field.loop];
    first[field.loop] = corner[field.loop] + local_[field.loop];
    has_points = has_points & (room > 0);
    used = used - out_.convert(room, Type::i32) * field.unit;
  }
  out_.when(has_points, [&] {
    std::vector<Visit> visits{{first, local_, out_.constant(Type::b8, true)}};
    for (const auto& [by, reach] : std::span(steps_).subspan(1)) {
      const Value is_inside = ir::equal((used + reach) & guards_, 0);
      visits.push_back({first.shifted(by, is_inside), local_.shifted(by, is_inside), is_inside});
    }
    body(visits);
  });
}

Tile::Tile(NestWriter& out, Type type, const Shape& box, const Axes& loops,
           std::span<const Front> fronts, int points)
    : out_(out),
      layout_(box, loops, fronts, align_of(type), points + points / 4),
      elements_(out, "tile", type, points + points / 4) {}

void Tile::fill(std::size_t statement, const std::vector<Visit>& visits) const {
  std::vector<ir::Number> values(visits.size());
  for (std::size_t i = 0; i < visits.size(); ++i)
    values[i] = out_.evaluate(statement, {visits[i].point})[0];
  for (std::size_t i = 0; i < visits.size(); ++i)
    elements_.store(place(visits[i].local), values[i]);
}

int steps_for(const Nest& nest, int bytes) {
  constexpr int most_cost = 400;
  constexpr int most_loads = 48;
  const auto loads = std::max<std::int64_t>(std::ssize(nest.reads), 1);
  const std::int64_t steps =
      std::min<std::int64_t>({bytes / size_of(nest.main_read().type), most_cost / nest.cost(),
                              most_loads / loads, integer_setting("X_STEPS", 1, 64).value_or(16)});
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max<std::int64_t>(steps, 1))));
}

}  // namespace weft::detail
