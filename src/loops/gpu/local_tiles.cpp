// Boxes in local memory.
#include "loops/gpu/local_tiles.hpp"

#include <algorithm>

#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

constexpr int max_routes = 4;
constexpr std::int64_t max_tile_bytes = 24 << 10;

}  // namespace

Tile::Tile(NestWriter& out, Type type, const Shape& box, const Axes& loops,
           std::span<const Front> fronts, int points)
    : out_(out),
      layout_(box, loops, fronts, align_of(type), capacity(points)),
      elements_(out, "tile", type, capacity(points)) {}

void Tile::fill(std::size_t instruction, const std::vector<Visit>& visits) const {
  std::vector<ir::Number> values(visits.size());
  for (std::size_t i = 0; i < visits.size(); ++i)
    values[i] = out_.evaluate(instruction, {visits[i].point})[0];
  // Two visits of a point store the same value.
  for (std::size_t i = 0; i < visits.size(); ++i)
    elements_.store(place(visits[i].local), values[i]);
}

Crossings::Crossings(const Nest& nest, const Route& lead, std::int64_t local_bytes)
    : nest_(nest), routes_{lead}, tile_bytes_(std::min(local_bytes * 4 / 5, max_tile_bytes)) {
  for (std::size_t i = 0; i < nest.program.size(); ++i) {
    const Instruction& load = nest.program[i];
    if (load.form != Instruction::Form::load) continue;
    const Route route = route_of(nest, nest.reads[load.slot], nest.rank());
    const auto known = std::ranges::find(routes_, route.loops, &Route::loops);
    const std::size_t number = known - routes_.begin();
    if (number == 0 || number == max_routes || !crosses(route, lead, nest.extents) ||
        (point_bytes_ + route.bytes) * group_items > tile_bytes_)
      continue;
    if (known == routes_.end()) routes_.push_back(route);
    loads_[i] = number;
    point_bytes_ += route.bytes;
  }
}

int Crossings::steps(int most) const {
  while (most * group_items * point_bytes_ > tile_bytes_) most /= 2;
  return most;
}

Shape Crossings::box(int steps, int favour, const std::function<bool(const Shape&)>& fits) const {
  std::vector<Route> weighed = routes_;
  for (Route& route : std::span(weighed).subspan(1)) route.bytes *= favour;
  return grown(unit_box(nest_), nest_.extents, weighed, [&](const Shape& box) {
    const auto is_covered = [&](const Route& route) {
      return Front(box, route.loops, group_items).step_count(box) <= steps;
    };
    return std::ranges::all_of(routes_, is_covered) && fits(box);
  });
}

void Crossings::fill(NestWriter& out, const Shape& box, const Corner& corner, int steps) {
  for (std::size_t route = 1; route < routes_.size(); ++route) {
    const std::array fronts{Front(box, routes_[0].loops, group_items),
                            Front(box, routes_[route].loops, group_items)};
    Sweep(out, box, fronts[1]).visit(corner, [&](const std::vector<Visit>& visits) {
      for (const auto& [instruction, own_route] : loads_) {
        if (own_route != route) continue;
        const Tile tile(out, nest_.program[instruction].type, box, routes_[0].loops, fronts,
                        steps * group_items);
        tile.fill(instruction, visits);
        tiles_.emplace(instruction, tile);
      }
    });
  }
  if (!empty()) out.barrier();
}

NestWriter::Given Crossings::at(const Visit& visit) const {
  NestWriter::Given given;
  for (const auto& [instruction, tile] : tiles_) given[instruction] = tile.load(visit);
  return given;
}

}  // namespace weft::detail
