// Writes the code that fills and reads tiles in local memory.
#include "loops/gpu/local_tiles.hpp"

namespace weft::detail {

LocalTile::LocalTile(NestWriter& out, Type type, const Tiling& tiling, const Axes& loops,
                     std::span<const ThreadLayout> users)
    : out_(out),
      layout_(tiling.tile, loops, users, align_of(type),
              LocalLayout::padded(tiling.points_per_item * group_items)),
      elements_(out, "tile", type, LocalLayout::padded(tiling.points_per_item * group_items)) {}

void LocalTile::fill(std::size_t instruction, const TilePoints& points) const {
  std::vector<ir::Number> values(points.size());
  for (std::size_t i = 0; i < points.size(); ++i)
    values[i] = out_.evaluate(instruction, {points[i].point})[0];
  // Items that visit the same point store the same value, so the stores need no guard.
  for (std::size_t i = 0; i < points.size(); ++i)
    elements_.store(place(points[i].local), values[i]);
}

TransposedLoads::TransposedLoads(NestWriter& out, const Tiling& tiling, const Axes& lead,
                                 const TileOrigin& origin) {
  const Nest& nest = out.nest();
  const auto order_of = [&](std::size_t load) {
    return AccessOrder(nest, nest.reads[nest.program[load].slot]).loops;
  };
  // Loads with the same order share one walk.
  for (const std::size_t first : tiling.transposed) {
    if (tiles_.contains(first)) continue;
    const std::array layouts{ThreadLayout(tiling.tile, lead, group_items),
                             ThreadLayout(tiling.tile, order_of(first), group_items)};
    TileWalk(out, tiling.tile, layouts[1]).visit(origin, [&](const TilePoints& points) {
      for (const std::size_t load : tiling.transposed) {
        if (order_of(load) != layouts[1].order) continue;
        const LocalTile tile(out, nest.program[load].type, tiling, lead, layouts);
        tile.fill(load, points);
        tiles_.emplace(load, tile);
      }
    });
  }
  if (!tiles_.empty()) out.barrier();
}

NestWriter::Given TransposedLoads::at(const TilePoint& point) const {
  NestWriter::Given given;
  for (const auto& [instruction, tile] : tiles_) given[instruction] = tile.load(point);
  return given;
}

}  // namespace weft::detail
