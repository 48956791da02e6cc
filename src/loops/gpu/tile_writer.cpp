// Writes the code that finds tiles and their points.
#include "loops/gpu/tile_writer.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {

using ir::Value;

IndexGrid::IndexGrid(NestWriter& out, const Shape& counts, const Axes& order)
    : out_(out), order_(order) {
  for (const std::int64_t loop : order) {
    count_ *= counts[loop];
    if (counts[loop] > 1) cut_.emplace_back(loop, out.divisor("cells", counts[loop]));
  }
}

void IndexGrid::locate(Value number, Point& point) const {
  for (const std::int64_t loop : order_) point[loop] = out_.index(0);
  for (const auto& [loop, cells] : cut_) {
    const Value outer = loop == cut_.back().first ? out_.index(0) : cells.divide(number);
    point[loop] = number - outer * cells.value;
    number = outer;
  }
}

TileGrid::TileGrid(NestWriter& out, const Shape& tile, const Axes& order)
    : grid_(out, tile_counts(tile, out.nest().extents), order) {
  for (const std::int64_t loop : order) {
    const std::int64_t last = out.nest().extents[loop] - tile[loop];
    if (tile[loop] > 1 && last > 0)
      loops_.push_back({loop, out.number("edge", tile[loop]), out.number("last", last)});
  }
}

void TileGrid::locate(Value number, TileOrigin& origin) const {
  grid_.locate(number, origin.first);
  for (const auto& [loop, extent, last_start] : loops_) {
    const Value start = origin.first[loop] * extent;
    origin.first[loop] = ir::minimum(start, last_start);
    origin.overlap[loop] = start - origin.first[loop];
  }
}

TileWalk::TileWalk(NestWriter& out, const Shape& tile, const ThreadLayout& layout,
                   const std::vector<Shape>& offsets)
    : out_(out), local_(out.zero()) {
  const Value item = out.as_index(out.item_index());
  IndexGrid(out, layout.spans, layout.order).locate(item, local_);
  has_points_ = item < out.number("items", count_of(layout.spans));

  std::vector<std::int64_t> units;
  std::int64_t guards = 0;
  const auto add_field = [&](std::int64_t loop, bool is_for_tile, std::int64_t end) {
    fields_.push_back({loop, is_for_tile, {}});
    units.push_back(std::int64_t{1} << std::bit_width(static_cast<std::uint64_t>(guards)));
    guards += units.back() << std::bit_width(static_cast<std::uint64_t>(end - 1));
  };
  for (const std::int64_t loop : layout.order) {
    if (tile[loop] > 1 && tile[loop] < out.nest().extents[loop]) add_field(loop, true, tile[loop]);
    if (tile[loop] % layout.spans[loop] != 0) add_field(loop, false, layout.spans[loop]);
  }
  const Type type = guards < 1 << 30 ? Type::i32 : Type::i64;
  guards_ = out.number("guards", guards, type);
  for (std::size_t i = 0; i < fields_.size(); ++i)
    fields_[i].unit = out.number("unit", units[i], type);

  for (const Shape& offset : offsets) {
    Shape by = offset;
    for (const std::int64_t loop : layout.order)
      by[loop] = std::min(by[loop], tile[loop] - layout.spans[loop]);
    // Each field starts just below its guard bit.
    std::int64_t word = guards;
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const std::int64_t loop = fields_[i].loop;
      word += units[i] * ((fields_[i].is_for_tile ? 0 : offset[loop]) - by[loop] - 1);
    }
    offsets_.emplace_back(by, out.number("step", word, type));
  }
}

void TileWalk::visit(const TileOrigin& origin,
                     const std::function<void(const TilePoints&)>& body) const {
  out_.when(has_points_, [&] {
    Point first = origin.first;
    for (std::size_t loop = 0; loop < first.size(); ++loop)
      first[loop] = first[loop] + local_[loop];
    Value word = out_.constant(guards_.type(), 0);
    for (const auto& [loop, is_for_tile, unit] : fields_) {
      const Value own =
          is_for_tile ? ir::maximum(origin.overlap[loop] - local_[loop], 0) : 0 - local_[loop];
      word = word + out_.convert(own, unit.type()) * unit;
    }
    TilePoints points;
    points.reserve(offsets_.size());
    for (const auto& [by, added] : offsets_) {
      points.push_back({first.shifted(by, added.id), local_.shifted(by, added.id),
                        fields_.empty() ? out_.constant(Type::b8, true)
                                        : ir::equal((word + added) & guards_, 0)});
    }
    body(points);
  });
}

}  // namespace weft::detail
