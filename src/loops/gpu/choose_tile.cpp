// Chooses vector widths and tile shapes.
#include "loops/gpu/choose_tile.hpp"

#include <algorithm>

#include "core/shapes.hpp"

namespace weft::detail {
namespace {

/// The access's fastest loop that the tile does not cover whole, or the end of its loops.
const std::int64_t* first_cut(const AccessOrder& order, const Shape& tile, const Shape& extents) {
  return std::ranges::find_if(order.loops, [&](auto loop) { return tile[loop] < extents[loop]; });
}

/// Four elements of 12 bytes fill whole vectors, just as four of 4 bytes do.
int grain_of(const Access& access) { return lowest_bit(size_of(access.type) | vector_bytes); }

}  // namespace

int fullest_vector(const Nest& nest, const Access& lead, int loop) {
  int widest = grain_of(lead);
  for (const Access& read : nest.reads) {
    if (nest.varies_along(read.offset, loop)) widest = std::max(widest, grain_of(read));
  }
  // Narrow elements may take more code, as a short vector of them keeps too few bytes in flight.
  const int max_cost = (widest <= 2 ? 2 : 1) * max_unrolled_cost;
  return power_below(max_cost / nest.cost(), vector_bytes / widest);
}

int widest_vector(const Nest& nest, const Access& lead, int loop, bool handles_tail) {
  if (!nest.is_contiguous(lead, loop)) return 1;
  const int width =
      power_below(alignment_of(lead, loop) / grain_of(lead), fullest_vector(nest, lead, loop));
  return handles_tail ? width : lowest_bit(nest.extents[loop] | width);
}

int points_in_flight(const Nest& nest, int bytes, int limit) {
  // Each load takes registers, and a pointer among the arguments. Bytes need the most in flight.
  const int max_loads = size_of(nest.main_read().type) == 1 ? 64 : 48;
  const int reads = std::max(static_cast<int>(nest.reads.size()), 1);
  return power_below(std::min({bytes / size_of(nest.main_read().type),
                               max_unrolled_cost / nest.cost(), max_loads / reads}),
                     limit);
}

bool is_uncoalesced(const AccessOrder& other, const AccessOrder& lead, const Shape& extents) {
  // It is, if a warp's loads fall in more than a few separate runs.
  constexpr int warp_items = 32, max_runs = 4;
  const Shape warp = ThreadLayout(extents, lead.loops, warp_items).spans;
  if (other.points_in(warp) > max_runs * other.run_in(warp, extents)) return true;
  // Or if even a group's loads make only short runs, unless the cache serves most of them because
  // they are broadcast.
  constexpr int group_points = 1024, min_run_bytes = 2 * line_bytes, min_reuse = 4;
  const Shape group = ThreadLayout(extents, lead.loops, group_points).spans;
  const std::int64_t run = other.run_in(group, extents), points = other.points_in(group);
  return run * other.bytes < min_run_bytes && points > run && min_reuse * points > count_of(group);
}

std::int64_t balanced_extent(std::int64_t extent, std::int64_t wanted) {
  constexpr int many_tiles = 16;  // then the last one matters less than a round extent does
  return extent >= many_tiles * wanted ? wanted : divide_up(extent, divide_up(extent, wanted));
}

Shape grow_tile(Shape tile, const Shape& extents, std::span<const AccessOrder> orders,
                const TileTest& fits) {
  const auto run_bytes = [&](const AccessOrder& order) {
    const std::int64_t run = order.run_in(tile, extents);
    return run == order.points_in(extents) ? INT64_MAX : run * order.bytes;
  };
  // Tries to double the extent, and then to add a half or a quarter.
  const auto lengthen = [&](std::int64_t loop) {
    Shape larger = tile;
    for (std::int64_t more = tile[loop]; more > tile[loop] / 8; more /= 2) {
      larger[loop] = balanced_extent(extents[loop], tile[loop] + more);
      if (larger[loop] <= tile[loop] || !fits(larger)) continue;
      tile = larger;
      return true;
    }
    return false;
  };
  for (std::vector<AccessOrder> open(orders.begin(), orders.end()); !open.empty();) {
    const auto shortest = std::ranges::min_element(open, {}, run_bytes);
    const std::int64_t* loop = first_cut(*shortest, tile, extents);
    if (loop == shortest->loops.end() || !lengthen(*loop)) open.erase(shortest);
  }
  for (const std::int64_t loop : orders[0].loops) {
    while (lengthen(loop)) {
    }
  }
  return tile;
}

Axes choose_grid_order(const Shape& tile, const Shape& extents,
                       std::span<const AccessOrder> orders) {
  constexpr std::int64_t cached_tiles = 256;  // the cache still holds the lines of this many
  std::vector<std::int64_t> loops;
  const auto add = [&](std::int64_t loop) {
    if (std::ranges::count(loops, loop) == 0) loops.push_back(loop);
  };
  // First the loops that cut a run, as neighbouring tiles then share its lines.
  for (const AccessOrder& order : orders) {
    if (const auto* loop = first_cut(order, tile, extents); loop != order.loops.end()) add(*loop);
  }
  std::ranges::stable_sort(loops, {}, [&](std::int64_t loop) {
    return std::max(extents[loop] / tile[loop], cached_tiles);
  });
  // Then those along which an access is broadcast, as neighbouring tiles share all of it.
  for (const AccessOrder& order : orders.subspan(1))
    std::for_each(order.loops.begin() + order.varying, order.loops.end(), add);
  std::ranges::for_each(orders[0].loops, add);
  return loops;
}

TransposeChoice::TransposeChoice(const Nest& nest, const Access& lead, std::int64_t local_bytes)
    : nest_(nest), orders_{{nest, lead}} {
  constexpr std::size_t max_orders = 4;              // each further one shortens the runs of all
  constexpr std::int64_t max_tile_bytes = 24 << 10;  // more would let fewer groups be resident
  max_bytes_ = std::min(local_bytes * 4 / 5, max_tile_bytes);  // see `LocalLayout::padded`
  for (std::size_t i = 0; i < nest.program.size(); ++i) {
    const Instruction& load = nest.program[i];
    if (load.form != Instruction::Form::load) continue;
    const AccessOrder order(nest, nest.reads[load.slot]);
    const auto known = std::ranges::find(orders_, order.loops, &AccessOrder::loops);
    const std::size_t number = known - orders_.begin();
    if (number == 0 || number == max_orders || !is_uncoalesced(order, orders_[0], nest.extents) ||
        (point_bytes_ + order.bytes) * group_items > max_bytes_)
      continue;
    if (known == orders_.end()) orders_.push_back(order);
    loads_.push_back(i);
    point_bytes_ += order.bytes;
  }
}

int TransposeChoice::fit(int points_per_item) const {
  while (points_per_item * group_items * point_bytes_ > max_bytes_) points_per_item /= 2;
  return points_per_item;
}

Shape TransposeChoice::tile(int points_per_item, int lead_weight, const TileTest& fits) const {
  std::vector<AccessOrder> weighted = orders_;
  for (AccessOrder& order : std::span(weighted).subspan(1)) order.bytes *= lead_weight;
  return grow_tile(filled_shape(nest_.rank(), 1), nest_.extents, weighted, [&](const Shape& it) {
    const auto is_covered = [&](const AccessOrder& order) {
      return ThreadLayout(it, order.loops, group_items).points_per_item(it) <= points_per_item;
    };
    return std::ranges::all_of(orders_, is_covered) && fits(it);
  });
}

}  // namespace weft::detail
