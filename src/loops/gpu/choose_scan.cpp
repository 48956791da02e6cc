// Chooses the GPU's schedules for scans.
#include <algorithm>
#include <bit>

#include "core/shapes.hpp"
#include "loops/gpu/choose_tile.hpp"
#include "loops/gpu/scan_lines.hpp"

namespace weft::detail {
namespace {

int term_bytes(const Nest& nest) { return size_of(nest.main_write().type); }
int total_bytes(const Nest& nest) { return size_of(nest.program[nest.scan->operation].type); }

/// The most points for each item of a tiled scan: 64 bytes, or what local memory has room for
/// beside three totals for each item.
int max_tiled_points(const Nest& nest, const Target& target) {
  const std::int64_t room = target.group_local_bytes() - 3 * group_items * total_bytes(nest);
  return static_cast<int>(std::min<std::int64_t>(64, room / LocalLayout::padded(group_items)) /
                          term_bytes(nest));
}

bool prefers_tiled_scan(const Nest& nest, const Target& target) {
  constexpr std::int64_t short_row = 128;  // whole rows then fit in a tile, with no look-back
  if (!fills_device(nest, target) || term_bytes(nest) > LineScan::max_total_bytes ||
      max_tiled_points(nest, target) < 1)
    return false;
  const AccessOrder write(nest, nest.main_write());
  if (is_uncoalesced({nest, nest.main_read()}, write, nest.extents)) return true;
  if (write.loops[0] >= nest.kept) return nest.extents.back() <= short_row;
  if (nest.extents[write.loops[0]] * write.bytes < line_bytes) return true;
  // GpuColumnScan would have to split a middling number of rows, and so read them twice. Tiles can
  // fill the device with whole ones.
  return nest.row_count() < std::int64_t{group_items} * target.parallel_groups &&
         2 * nest.row_count() * write.bytes >= std::int64_t{line_bytes} * target.parallel_groups;
}

GpuTiledScan choose_tiled_scan(const Nest& nest, const Target& target) {
  constexpr int bytes_in_flight = 128, max_points = 16, min_lines = 16;
  // Splitting reads the data twice, so rows stay whole if they fill a sixth of the device.
  constexpr std::int64_t min_gain = 6, waves = 4, min_split_length = 256;

  const int along = nest.rank() - 1;
  const std::array orders{AccessOrder(nest, nest.main_write()),
                          AccessOrder(nest, nest.main_read())};
  const int points =
      std::min(points_in_flight(nest, bytes_in_flight, max_points), max_tiled_points(nest, target));
  // With few rows a tile is only a cache line wide, so that there are enough groups. It needs more
  // rows if the read and the write run along two different kept loops.
  const std::int64_t written = orders[0].loops[0], read = orders[1].loops[0];
  const bool transposes_rows = written != read && written != along && read != along;
  const std::int64_t max_lines = std::max<std::int64_t>(
      transposes_rows ? group_items : std::max(line_bytes / orders[0].bytes, min_lines),
      2 * nest.row_count() / target.parallel_groups);
  Shape tile = filled_shape(nest.rank(), 1);
  tile[along] = balanced_extent(nest.extents[along], points);
  tile = grow_tile(tile, nest.extents, orders, [&](const Shape& it) {
    const std::int64_t lines = count_of(it) / it[along];
    const auto is_covered = [&](const AccessOrder& order) {
      return ThreadLayout(it, order.loops, group_items).points_per_item(it) <= points;
    };
    return lines <= max_lines && (it[along] == nest.extents[along] || lines <= group_items) &&
           std::ranges::all_of(orders, is_covered);
  });

  const Shape counts = tile_counts(tile, nest.extents);
  const std::int64_t groups = count_of(counts) / counts[along];
  const std::int64_t splits =
      min_gain * groups >= target.parallel_groups ? 1 : waves * target.parallel_groups / groups;
  const ThreadLayout grid(tile, choose_grid_order(tile, nest.extents, orders), 1);
  return {{tile, points, grid.part(0, along).order},
          std::max(divide_up(counts[along], splits), divide_up(min_split_length, tile[along]))};
}

/// The terms for each item of a chained scan, or 0 if an element is too large. A larger tile
/// spreads the wait for earlier groups over more work, but lets fewer groups share a compute unit.
int chained_terms_per_item(const Nest& nest, const Target& target) {
  constexpr int max_bytes = 128, max_terms = 64;
  // The tile's padding and totals take under an eighth more.
  const int bytes = power_below(target.group_local_bytes() * 8 / 9 / group_items, max_bytes);
  return term_bytes(nest) > bytes ? 0 : power_below(bytes / term_bytes(nest), max_terms);
}

/// The look-back tree has a level for each subgroup, and a child for each lane.
bool can_chain(const Nest& nest, const Target& target) {
  const int terms = chained_terms_per_item(nest, target);
  const int tree_bits = group_items / target.subgroup_width *
                        std::countr_zero(static_cast<unsigned>(target.subgroup_width));
  return terms > 0 && (nest.point_count() / group_items / terms) >> tree_bits == 0;
}

GpuChainedScan choose_chained_scan(Nest nest, const Target& target) {
  constexpr int max_cost = 500;               // of an item's unrolled terms
  constexpr std::int64_t long_row_tiles = 8;  // then few subgroups meet the start of a row
  // Other resident groups hide the wait for earlier tiles. A light kernel has registers for six.
  constexpr int resident_groups = 6, light_cost = 8, light_bytes = 8;

  const int terms = chained_terms_per_item(nest, target);
  const bool has_long_rows = nest.extents.back() >= long_row_tiles * terms * group_items;
  coalesce_if_possible(nest, nest.kept - 1);
  const int inner = nest.rank() - 1;
  return {terms, std::min(widest_vector(nest, nest.main_write(), inner, inner == 0), terms),
          terms * nest.cost() <= max_cost, has_long_rows,
          nest.cost() <= light_cost && total_bytes(nest) <= light_bytes ? resident_groups : 0};
}

GpuColumnScan choose_column_scan(const Nest& nest, const Target& target) {
  constexpr std::int64_t split_unit = 64;  // a multiple of any unrolling
  // The loads that an item has in flight, from one row or from several short ones. They must fit
  // in its registers.
  const std::int64_t rows = nest.row_count();
  int loads = term_bytes(nest) <= 16 && 8 * nest.cost() <= max_unrolled_cost ? 8 : 1;
  if (term_bytes(nest) <= 4 && nest.cost() <= 8 && rows >= target.parallel_groups) loads = 16;
  const int unroll = power_below(2 * nest.extents.back() - 1, loads);
  return {
      scan_split_length(nest, rows, std::int64_t{group_items} * target.parallel_groups, split_unit),
      unroll, power_below(rows / target.parallel_groups, loads / unroll),
      total_bytes(nest) <= LineScan::max_total_bytes};
}

}  // namespace

Schedule choose_gpu_scan(const Nest& nest, const Target& target) {
  if (prefers_tiled_scan(nest, target)) return choose_tiled_scan(nest, target);
  const bool by_columns =
      nest.runs_across_rows(nest.main_write()) && nest.row_count() >= target.subgroup_width;
  if (by_columns || !can_chain(nest, target)) return choose_column_scan(nest, target);
  return choose_chained_scan(nest, target);
}

}  // namespace weft::detail
