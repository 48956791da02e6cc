// Elementwise kernels that take a box at a time. A read that crosses the write goes through the box
// in its own order, into local memory.
#include <algorithm>

#include "base/settings.hpp"
#include "kernel/number.hpp"
#include "schedule/box_writer.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {
namespace {

constexpr int most_routes = 4;
constexpr int most_tile_bytes = 28 << 10;

class BoxMap {
 public:
  explicit BoxMap(const Nest& nest)
      : nest_(nest), routes_{route_of(nest, nest.write, nest.rank())} {
    int point_bytes = 0;
    for (std::size_t i = 0; i < nest.program.size(); ++i) {
      const Statement& load = nest.program[i];
      if (load.form != Statement::Form::load) continue;
      const Route route = route_of(nest, nest.reads[load.slot], nest.rank());
      const auto known = std::ranges::find(routes_, route.loops, &Route::loops);
      const std::size_t number = known - routes_.begin();
      if (number == 0 || number == most_routes || !crosses(route, routes_[0], nest.extents) ||
          (point_bytes + route.bytes) * group_items > most_tile_bytes)
        continue;
      if (known == routes_.end()) routes_.push_back(route);
      crossed_[i] = number;
      point_bytes += route.bytes;
    }
    steps_ = steps_for(nest, is_tiled() ? integer_setting("X_TILE", 1, 256).value_or(64)
                                        : integer_setting("X_STREAM", 1, 256).value_or(32));
    while (steps_ > 1 && (steps_ * group_items * point_bytes > most_tile_bytes ||
                          steps_ * size_of(nest.write.type) > 128))
      steps_ /= 2;
  }

  bool is_tiled() const { return !crossed_.empty(); }

  void schedule(const Target& target, Plan& plan) const {
    const Shape box = grown(unit_box(nest_), nest_.extents, routes_, [&](const Shape& it) {
      return std::ranges::all_of(routes_, [&](const Route& route) {
        return Front(it, route.loops, group_items).step_count(it) <= steps_;
      });
    });
    NestWriter out(nest_, (is_tiled() ? "tiled_" : "") + map_name(nest_), group_items, target);
    const Boxes boxes(out, box, nest_.extents, box_order(box, nest_.extents, routes_));
    Point corner = out.zero();
    boxes.locate(out.as_index(out.group_index()), corner);

    const Front writing(box, routes_[0].loops, group_items);
    std::map<std::size_t, Tile> tiles;
    for (std::size_t route = 1; route < routes_.size(); ++route)
      fill_tiles(route, box, writing, corner, out, tiles);
    if (is_tiled()) out.barrier();

    // All loads come before any store, which might alias them.
    Sweep(out, box, writing, steps_).visit(corner, [&](const std::vector<Visit>& visits) {
      std::vector<NestWriter::Values> values(visits.size());
      for (std::size_t i = 0; i < visits.size(); ++i) {
        NestWriter::Given given;
        for (const auto& [statement, tile] : tiles) given[statement] = tile.load(visits[i]);
        values[i] = out.evaluate_outputs({visits[i].point}, given);
      }
      for (std::size_t i = 0; i < visits.size(); ++i)
        out.when(visits[i].is_inside, [&] { out.write_outputs({visits[i].point}, values[i]); });
    });
    out.add_launch(boxes.count());
    out.add_to(plan);
  }

 private:
  void fill_tiles(std::size_t route, const Shape& box, const Front& writing, const Point& corner,
                  NestWriter& out, std::map<std::size_t, Tile>& tiles) const {
    const std::array fronts{writing, Front(box, routes_[route].loops, group_items)};
    Sweep(out, box, fronts[1], steps_).visit(corner, [&](const std::vector<Visit>& visits) {
      for (const auto& [statement, own_route] : crossed_) {
        if (own_route != route) continue;
        const Tile tile(out, nest_.program[statement].type, box, writing.order, fronts,
                        steps_ * group_items);
        tile.fill(statement, visits);
        tiles.emplace(statement, tile);
      }
    });
  }

  const Nest& nest_;
  std::vector<Route> routes_;                   ///< the write's is first
  std::map<std::size_t, std::size_t> crossed_;  ///< the route of each load that has a tile
  int steps_ = 1;
};

}  // namespace

bool schedule_box_map(const Nest& nest, bool only_if_tiled, const Target& target, Plan& plan) {
  if (!fills_device(nest, target)) return false;
  const BoxMap map(nest);
  if (only_if_tiled && !map.is_tiled()) return false;
  map.schedule(target, plan);
  return true;
}

}  // namespace weft::detail
