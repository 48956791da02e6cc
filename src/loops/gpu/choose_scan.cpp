// Chooses the GPU's schedules for scans.
#include <algorithm>
#include <bit>

#include "core/shapes.hpp"
#include "loops/gpu/choose_tile.hpp"

namespace weft::detail {
namespace {

constexpr std::int64_t split_unit = 64;  // of GpuColumnScan; a multiple of any unrolling

int term_bytes(const Nest& nest) { return size_of(nest.main_write().type); }
int total_bytes(const Nest& nest) { return size_of(nest.program[nest.scan->operation].type); }

/// The bytes for each item that fit in a tile, beside two totals for each and the tile's number.
int tile_bytes_per_item(const Nest& nest, const Target& target) {
  const std::int64_t room = target.group_local_bytes() - 2 * group_items * total_bytes(nest) - 8;
  return static_cast<int>(room / LocalLayout::padded(group_items));
}

/// The points for each item of a tiled scan, or 0 if an element is too large. Each tile waits for
/// memory several times, which larger ones repay better. A small nest needs more tiles instead.
int tiled_points(const Nest& nest, const Target& target) {
  constexpr int max_term_bytes = 32;
  // Every unrolled load needs scalar registers, of which a wide subgroup has no more than a warp.
  constexpr int large_bytes = 128, subgroup_loads = 1024, large_waves = 32;
  if (term_bytes(nest) > max_term_bytes) return 0;
  const bool is_large = nest.point_count() >= large_waves * group_items * target.parallel_groups;
  const int bytes = is_large ? large_bytes : large_bytes / 2;
  const int limit = is_large ? subgroup_loads / target.subgroup_width : 16;
  return std::min(points_in_flight(nest, bytes, limit),
                  std::min(bytes, tile_bytes_per_item(nest, target)) / term_bytes(nest));
}

/// The most points that an item of a chained scan can store in one vector.
int chained_width(Nest nest) {
  coalesce_if_possible(nest, nest.kept - 1);
  const int inner = nest.rank() - 1;
  return widest_vector(nest, nest.main_write(), inner, inner == 0);
}

/// Whether tiles beat GpuChainedScan, for a result that runs along the rows.
bool prefers_tiles_along(const Nest& nest) {
  constexpr std::int64_t short_row = 128;  // whole rows then fit in a tile, with no look-back
  constexpr std::int64_t long_row = 8192;  // few tiles are then partly empty
  // Tiles do not use vectors, which narrow elements need. Without them a chain is slow to index.
  if (nest.extents.back() <= short_row || size_of(nest.main_read().type) >= 8) return true;
  return term_bytes(nest) < 4 ? chained_width(nest) == 1 : nest.extents.back() >= long_row;
}

/// Whether tiles beat GpuColumnScan, for a result that runs across the rows.
bool prefers_tiles_across(const Nest& nest, const AccessOrder& write) {
  constexpr std::int64_t tiny_row = 4;  // finding a row then costs more than scanning it
  const auto loop = static_cast<int>(write.loops[0]);
  if (nest.extents[loop] * write.bytes < line_bytes) return true;
  return write.bytes < 4 &&
         (nest.extents.back() <= tiny_row || alignment_of(nest.main_write(), loop) < vector_bytes);
}

bool prefers_tiled_scan(const Nest& nest, const Target& target) {
  if (tiled_points(nest, target) == 0) return false;
  const AccessOrder write(nest, nest.main_write());
  const bool is_across = nest.runs_across_rows(nest.main_write());
  // With too few rows to fill the device, GpuColumnScan would split them, and so read them twice.
  if (is_across && nest.row_count() < std::int64_t{group_items} * target.parallel_groups &&
      nest.extents.back() > split_unit)
    return true;
  if (!fills_device(nest, target)) return false;
  if (is_uncoalesced({nest, nest.main_read()}, write, nest.extents)) return true;
  return is_across ? prefers_tiles_across(nest, write) : prefers_tiles_along(nest);
}

/// The largest tile with so many points for each item, which has whole rows or at most `max_lines`.
Tiling scan_tiling(const Nest& nest, int points, std::int64_t max_lines) {
  const int along = nest.rank() - 1;
  std::array orders{AccessOrder(nest, nest.main_write()), AccessOrder(nest, nest.main_read())};
  // A narrow source matters less than the result. An unaligned run of writes costs a read at each
  // end, so those runs are made twice as long.
  const int alignment = alignment_of(nest.main_write(), static_cast<int>(orders[0].loops[0]));
  orders[1].bytes = std::max(orders[1].bytes, orders[0].bytes) * (alignment < vector_bytes ? 2 : 1);
  Shape tile = filled_shape(nest.rank(), 1);
  tile[along] = balanced_extent(nest.extents[along],
                                divide_up(std::int64_t{points} * group_items,
                                          std::max<std::int64_t>(max_lines, group_items)));
  tile = grow_tile(tile, nest.extents, orders, [&](const Shape& it) {
    const auto is_covered = [&](const AccessOrder& order) {
      return ThreadLayout(it, order.loops, group_items).points_per_item(it) <= points;
    };
    return (it[along] == nest.extents[along] || count_of(it) / it[along] <= max_lines) &&
           std::ranges::all_of(orders, is_covered);
  });
  const ThreadLayout grid(tile, choose_grid_order(tile, nest.extents, orders), 1);
  return {tile, points, grid.part(0, along).order};
}

/// Gives the tree enough levels that the chain of its roots keeps up with memory.
GpuTiledScan with_look_back(const Nest& nest, Tiling tiling, const Target& target) {
  // A root takes about a sixth of a tile's life to reach the next.
  constexpr std::int64_t links_per_tile = 6, max_siblings = 32;
  const Shape counts = tile_counts(tiling.tile, nest.extents);
  const std::int64_t lines = count_of(tiling.tile) / tiling.tile.back();
  GpuTiledScan it{std::move(tiling)};
  if (counts.back() == 1 || lines > group_items) return it;
  it.radix = static_cast<int>(std::min(group_items / lines, max_siblings)) + 1;
  const std::int64_t wanted = std::min(target.parallel_groups / links_per_tile, count_of(counts));
  for (std::int64_t tiles = count_of(counts) / counts.back(); tiles < wanted; tiles *= it.radix)
    ++it.levels;
  return it;
}

// Few rows get narrow tiles, which leave many items to each line for looking back. More rows get
// wider tiles, which need no tree, and with enough of them a group takes its rows from end to end.
GpuTiledScan choose_tiled_scan(const Nest& nest, const Target& target) {
  constexpr int min_lines = 16, many_lines = 60;  // for each group of a full device
  constexpr std::int64_t min_length = 8;  // of a line whose total goes through device memory
  const int along = nest.rank() - 1, bytes = term_bytes(nest), points = tiled_points(nest, target);
  const std::int64_t written = AccessOrder(nest, nest.main_write()).loops[0];
  const std::int64_t read = AccessOrder(nest, nest.main_read()).loops[0];
  const bool is_across = written != along && read == written;
  const bool transposes_rows = written != along && read != along && read != written;
  // The most lines with which there are tiles side by side for an eighth of the device.
  const std::int64_t affordable = 8 * nest.row_count() / target.parallel_groups;

  // An unaligned run of writes costs a read at each end, so wide elements get more lines.
  const bool is_aligned =
      alignment_of(nest.main_write(), static_cast<int>(written)) == vector_bytes;
  const int fewest = std::max(line_bytes / bytes, is_aligned ? min_lines : 2 * min_lines);
  std::int64_t lines =
      std::clamp<std::int64_t>(affordable, fewest, std::max(2 * line_bytes / bytes, 2 * min_lines));
  // Cutting a short run of the result would leave many sectors partly written.
  if (written != along && nest.extents[written] * std::max(bytes, 8) <= 4 * line_bytes)
    lines = std::max(lines, nest.extents[written]);
  if (transposes_rows) lines = group_items;
  const Tiling narrow = scan_tiling(nest, points, lines);
  const std::int64_t rows_per_group = nest.row_count() / target.parallel_groups;
  if (narrow.tile[along] == nest.extents[along] || rows_per_group < many_lines) {
    GpuTiledScan it = with_look_back(nest, narrow, target);
    // A tree costs the same for a tile of any size, so a plain scan of halves doubles its tiles.
    constexpr int full_bytes = 128;
    const bool doubles = it.levels > 0 && 2 * points * bytes == full_bytes && bytes == 2 &&
                         nest.reads.size() == 1 && 2 * points * nest.cost() <= max_unrolled_cost &&
                         tile_bytes_per_item(nest, target) >= full_bytes;
    return doubles ? with_look_back(nest, scan_tiling(nest, 2 * points, lines), target) : it;
  }

  // Only more lines than items give long runs along two kept loops, if the elements are narrow.
  const std::int64_t most = std::min(affordable, points * group_items / min_length);
  if (transposes_rows && bytes <= 4) return {scan_tiling(nest, points, std::max(most, lines))};
  if (is_across && 2 * rows_per_group < group_items)
    return {scan_tiling(nest, points, group_items)};
  lines = transposes_rows ? group_items : std::min<std::int64_t>(2 * rows_per_group, group_items);
  return {.tiling = scan_tiling(nest, points, lines), .steps_in_group = true};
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

GpuChainedScan choose_chained_scan(const Nest& nest, const Target& target) {
  constexpr int max_cost = 500;               // of an item's unrolled terms
  constexpr std::int64_t long_row_tiles = 8;  // then few subgroups meet the start of a row
  // Other resident groups hide the wait for earlier tiles. A light kernel has registers for six.
  constexpr int resident_groups = 6, light_cost = 8, light_bytes = 8;

  const int terms = chained_terms_per_item(nest, target);
  const bool has_long_rows = nest.extents.back() >= long_row_tiles * terms * group_items;
  return {terms, std::min(chained_width(nest), terms), terms * nest.cost() <= max_cost,
          has_long_rows,
          nest.cost() <= light_cost && total_bytes(nest) <= light_bytes ? resident_groups : 0};
}

GpuColumnScan choose_column_scan(const Nest& nest, const Target& target) {
  // The loads that an item has in flight, from one row or from several short ones. They must fit
  // in its registers.
  const std::int64_t rows = nest.row_count();
  int loads = term_bytes(nest) <= 16 && 8 * nest.cost() <= max_unrolled_cost ? 8 : 1;
  if (term_bytes(nest) <= 4 && nest.cost() <= 8 && rows >= target.parallel_groups) loads = 16;
  const int unroll = power_below(2 * nest.extents.back() - 1, loads);
  return {
      scan_split_length(nest, rows, std::int64_t{group_items} * target.parallel_groups, split_unit),
      unroll, power_below(rows / target.parallel_groups, loads / unroll)};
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
