// Chooses the GPU's schedules for reductions.
#include <algorithm>
#include <bit>

#include "core/shapes.hpp"
#include "loops/gpu/choose_tile.hpp"
#include "loops/gpu/local_tiles.hpp"
#include "loops/gpu/narrow_loads.hpp"

namespace weft::detail {
namespace {

/// A merge has too few items to hide its loads, so each keeps 64 bytes in flight, in up to 8 loads.
int merge_unroll(const Nest& nest, int outputs_per_item) {
  return power_below(64 / (outputs_per_item * Reducer::state_bytes(nest)), 8);
}

int threads_per_output(const Nest& nest, const GpuReduction& schedule, const Target& target) {
  if (schedule.by_columns) {
    // A subgroup's width of outputs side by side reads whole lines. Short columns get more.
    const int side_by_side =
        power_below(2 * (nest.row_count() / schedule.vector_width) - 1, target.subgroup_width);
    const int threads = std::min(group_items / side_by_side,
                                 power_below(nest.row_length() / schedule.unroll, group_items));
    if (!schedule.overlaps) return threads;
    // Narrow terms are quick to read, so it takes many to repay the combining of totals.
    constexpr std::int64_t min_terms = 64;
    const std::int64_t items = nest.row_count() / schedule.vector_width;
    const std::int64_t to_fill = std::int64_t{group_items} * target.parallel_groups / items;
    return power_below(std::max(to_fill, nest.row_length() / min_terms), threads);
  }
  // Combining totals beyond a subgroup takes barriers. With enough rows to fill the device several
  // times, that is done only where each thread still has several iterations.
  constexpr std::int64_t many_waves = 8, min_iterations = 4;
  const std::int64_t loads = nest.row_length() / (schedule.vector_width * schedule.unroll);
  const bool has_many_rows = nest.row_count() >= many_waves * target.parallel_groups;
  return std::max(power_below(loads, target.subgroup_width),
                  power_below(has_many_rows ? loads / min_iterations : loads, group_items));
}

/// The loop along which a GpuReduction's vectors lie.
int vector_loop(const Nest& nest) {
  return nest.runs_across_rows(nest.main_read()) ? nest.kept - 1 : nest.rank() - 1;
}

int aligned_width(const Nest& nest) {
  const int loop = vector_loop(nest);
  return widest_vector(nest, nest.main_read(), loop, loop == nest.kept);
}

/// The width of vectors that may overlap, for narrow elements whose loop is misaligned, stepped or
/// short. It is 1 where they would not help.
int overlapping_width(const Nest& nest) {
  constexpr int min_width = 4, enough_bytes = 8;
  constexpr std::int64_t long_loop = 1 << 14;  // its tail takes little of the time
  const int loop = vector_loop(nest);
  if (!narrow_step(nest, nest.main_read(), loop)) return 1;
  const bool by_columns = loop < nest.kept;
  const std::int64_t extent = nest.extents[loop];
  int width = power_below(extent, fullest_vector(nest, nest.main_read(), loop));
  // Each column keeps a total. More of them repay the divisions that several reduced loops take.
  const int total_bytes = nest.rank() > nest.kept + 1 ? 64 : 32;
  if (by_columns) width = power_below(total_bytes / Reducer::state_bytes(nest), width);

  const int aligned = std::min(aligned_width(nest), width);
  const bool divides = extent % aligned == 0;
  if (divides && aligned * size_of(nest.main_read().type) >= enough_bytes) return aligned;
  if (aligned == width && extent >= long_loop && !by_columns) return 1;
  // Along a short loop many lanes repeat others, and many items of a subgroup have no column.
  const std::int64_t min_extent = !by_columns ? 16 : nest.reads.size() == 1 ? 32 : 128;
  if (aligned < width && extent < min_extent) return divides && aligned >= min_width ? aligned : 1;
  while (width > min_width && 3 * round_up(extent, width) > 4 * extent) width /= 2;
  return width >= min_width ? width : 1;
}

/// The threads that merge each column's partial results, of which each should have only a few.
int column_merge_threads(const GpuReduction& schedule, std::int64_t groups, const Target& target) {
  constexpr std::int64_t partials_per_thread = 8;
  const int threads = schedule.threads_per_output;
  const std::int64_t to_fill = std::int64_t{threads} * target.parallel_groups / groups;
  return std::max(
      threads, power_below(std::min(schedule.splits / partials_per_thread, to_fill), group_items));
}

/// The most terms that an item may evaluate together, up to `limit`. An AMD GPU keeps the result of
/// each comparison in scalar registers, as a bit for each lane, and has only about 100 of those.
int terms_within_masks(const Nest& nest, const Target& target, int limit) {
  constexpr int max_masks = 32, min_terms = 4;
  if (!takes_amd_schedules(target)) return limit;
  const auto comparisons = std::ranges::count_if(nest.program, [&](const Instruction& it) {
    return it.form == Instruction::Form::apply && it.type == Type::b8 &&
           nest.program[it.operands.back()].type != Type::b8;
  });
  if (comparisons == 0) return limit;
  return std::max(power_below(max_masks / comparisons, limit), min_terms);
}

GpuReduction choose_plain_reduction(const Nest& nest, int overlapping, const Target& target) {
  constexpr int max_column_width = 4;   // each lane keeps totals in registers and local memory
  constexpr int max_total_bytes = 128;  // for each item, which is 32 KiB of local memory
  constexpr int max_unroll = 4, max_terms = 32;  // more terms would spill an AMD GPU's registers
  // Splits aim at this many points for each group, in 2 to 32 waves of groups. Fewer, longer groups
  // would leave the device half empty while the last ones finish.
  constexpr std::int64_t group_points = 1 << 17, min_waves = 2, max_waves = 32;
  constexpr std::int64_t min_iterations = 4;  // in each split, to repay its tree

  GpuReduction it{nest.runs_across_rows(nest.main_read())};
  it.overlaps = overlapping > 1;
  const int terms = terms_within_masks(nest, target, max_terms);
  const int width = std::min(it.overlaps ? overlapping : aligned_width(nest), terms);
  const int columns = power_below(max_total_bytes / Reducer::state_bytes(nest), max_column_width);
  it.vector_width = it.by_columns && !it.overlaps ? std::min(width, columns) : width;
  // A fusion replaces several kernels, so it may take longer to compile.
  it.unroll = power_below((nest.is_fusion ? 2 : 1) * max_unrolled_cost / (width * nest.cost()),
                          std::min(terms / width, it.overlaps ? 2 * max_unroll : max_unroll));
  // Its stores and the divisors of many derived counters already fill AMD's scalar registers.
  constexpr std::size_t max_derived = 3;
  if (nest.is_fusion && nest.derived.size() > max_derived) it.unroll = 1;
  if (it.overlaps)
    it.unroll = power_below(nest.row_length() / (it.by_columns ? 1 : width), it.unroll);
  it.threads_per_output = threads_per_output(nest, it, target);

  const int outputs_per_item = it.by_columns ? it.vector_width : 1;
  const std::int64_t sweep = it.threads_per_output * (it.by_columns ? 1 : width) * it.unroll;
  const std::int64_t groups =
      divide_up(nest.row_count() / outputs_per_item, group_items / it.threads_per_output);
  const std::int64_t waves =
      std::clamp(nest.point_count() / group_points / target.parallel_groups, min_waves, max_waves);
  const std::int64_t wanted =
      split_count(nest, groups, waves * target.parallel_groups, min_iterations * sweep);
  const std::int64_t sweeps = divide_up(nest.row_length(), sweep);
  it.splits = divide_up(sweeps, divide_up(sweeps, wanted));
  it.merge = {it.by_columns ? column_merge_threads(it, groups, target)
                            : power_below(it.splits, group_items),
              merge_unroll(nest, outputs_per_item)};
  return it;
}

/// The outputs that one item may accumulate. Their totals take 64 bytes of local memory, or half of
/// that beside transposed loads.
std::int64_t max_outputs_per_item(const Nest& nest, bool transposes) {
  return (transposes ? 32 : 64) / Reducer::state_bytes(nest);
}

/// The threads that share an output, along the reduced loops. More of them fill the device and
/// coalesce the reads, but leave each with fewer terms to repay the combining of their totals.
ThreadLayout threads_of_output(const Nest& nest, const AccessOrder& read, const Target& target) {
  constexpr std::int64_t terms_to_fill = 16, terms_to_coalesce = 32;  // for each thread
  constexpr std::int64_t sector = 32, short_row_threads = 16;
  // Outputs that are adjacent in memory get adjacent items, which coalesces the reads by itself.
  constexpr std::int64_t min_side_by_side = 8, max_side_by_side = 64;
  const std::int64_t terms = nest.row_length();
  const std::int64_t to_fill =
      std::min(terms / terms_to_fill,
               divide_up(2L * group_items * target.parallel_groups, nest.row_count()));
  const std::int64_t to_coalesce = std::max(
      {to_fill, terms / terms_to_coalesce,
       std::min({terms * std::max(read.bytes, 4) / sector, terms / 2, short_row_threads})});
  ThreadLayout layout(nest.extents, {}, 1);
  std::int64_t outputs = 1;  // that lie between neighbours along the loop
  for (const std::int64_t loop : read.loops) {
    const std::int64_t extent = nest.extents[loop], threads = count_of(layout.spans);
    if (loop < nest.kept) {
      outputs = outputs * extent <= 2 * max_side_by_side ? outputs * extent
                                                         : std::max(outputs, max_side_by_side);
      continue;
    }
    const bool fills_lines =
        outputs >= min_side_by_side && outputs * threads * read.bytes >= line_bytes;
    const std::int64_t wanted = fills_lines ? to_fill : to_coalesce, limit = group_items / outputs;
    // Threads that want over a third of the group take all of it, as the rest would mostly idle.
    const std::int64_t room = std::max<std::int64_t>(
        (outputs > 1 && 3 * wanted > limit ? limit : std::min(wanted, limit)) / threads, 1);
    layout.order.push_back(loop);
    layout.spans[loop] =
        extent <= room ? extent
                       : balanced_extent(
                             extent, outputs * threads > 1 ? room : power_below(room, group_items));
  }
  return layout;
}

/// Sets the tile's extents along the reduced loops, so that each thread has up to `points` terms.
void tile_reduced_loops(const Nest& nest, const ThreadLayout& threads, std::int64_t points,
                        Shape& tile) {
  // Loops along which the most reads are constant come first, as those reads then load once.
  Axes loops = threads.order;
  std::ranges::stable_sort(loops, {}, [&](std::int64_t loop) {
    return std::ranges::count_if(nest.reads, [&](const Access& read) {
      return nest.varies_along(read.offset, static_cast<int>(loop));
    });
  });
  for (const std::int64_t loop : loops) {
    const std::int64_t own =
        balanced_extent(divide_up(nest.extents[loop], threads.spans[loop]), points);
    tile[loop] = std::min(own * threads.spans[loop], nest.extents[loop]);
    points /= own;
  }
}

GpuTiledReduction choose_tiled_reduction(const Nest& nest, const TransposeChoice& transposes,
                                         const Target& target) {
  // Outstanding loads for each subgroup. Every unrolled load needs scalar registers, and a 64-lane
  // wavefront has no more of them than a warp: twice as many spilled on gfx90a.
  constexpr int subgroup_loads = 512, bytes_in_flight = 64;
  constexpr std::int64_t max_read_weight = 64;  // so that the writes' runs still count
  constexpr std::int64_t waves = 2, min_terms_per_thread = 64, partials_per_thread = 8;

  const AccessOrder& read = transposes.orders()[0];
  std::array kept{AccessOrder(nest, nest.main_read(), nest.kept),
                  AccessOrder(nest, nest.main_write(), nest.kept)};
  const int points = transposes.fit(
      points_in_flight(nest, bytes_in_flight, subgroup_loads / target.subgroup_width));
  std::int64_t max_outputs = max_outputs_per_item(nest, !transposes.loads().empty());
  const auto fits = [&](const Shape& it, const ThreadLayout& reading) {
    const ThreadLayout writing(it, kept[1].loops, group_items);
    return std::max(reading.points_per_item(it), writing.points_per_item(it)) <= max_outputs;
  };
  Shape tile = filled_shape(nest.rank(), 1), spans;
  if (!transposes.loads().empty()) {
    tile = transposes.tile(points, 1, [&](const Shape& it) {
      return fits(it, ThreadLayout(it, read.loops, group_items).part(0, nest.kept));
    });
    spans = ThreadLayout(tile, read.loops, group_items).spans;
  } else {
    const ThreadLayout threads = threads_of_output(nest, read, target);
    tile_reduced_loops(nest, threads, points, tile);
    max_outputs = std::min(max_outputs, points / threads.points_per_item(tile));
    // An output's terms lengthen its run in the read, and make the write matter less.
    for (const auto* loop = read.loops.begin(); *loop >= nest.kept; ++loop)
      kept[0].bytes *= static_cast<int>(tile[*loop]);
    kept[1].bytes *= static_cast<int>(std::min(nest.row_length(), max_read_weight));
    const auto reading = [&](const Shape& it) {
      return ThreadLayout(it, kept[0].loops, group_items / count_of(threads.spans));
    };
    tile =
        grow_tile(tile, nest.extents, kept, [&](const Shape& it) { return fits(it, reading(it)); });
    spans = reading(tile).spans;
    for (const std::int64_t loop : threads.order) spans[loop] = threads.spans[loop];
  }

  std::int64_t groups = 1, iterations = 1, threads = 1;
  for (int loop = 0; loop < nest.rank(); ++loop) {
    (loop < nest.kept ? groups : iterations) *= divide_up(nest.extents[loop], tile[loop]);
    if (loop >= nest.kept) threads *= spans[loop];
  }
  const std::int64_t wanted =
      split_count(nest, groups, waves * target.parallel_groups, min_terms_per_thread * threads);
  const std::int64_t splits = divide_up(iterations, divide_up(iterations, wanted));
  return {{tile, points, choose_grid_order(tile, nest.extents, kept), transposes.loads()},
          spans,
          splits,
          {power_below(splits / partials_per_thread, group_items), merge_unroll(nest, 1)}};
}

/// GpuReduction divides to find each vector's coordinates, which costs too much for two bytes.
bool is_reduction_bound_by_indexing(const Nest& nest) {
  const Access& read = nest.main_read();
  const int loop = nest.fastest_loop(read).value_or(0);
  const int width = widest_vector(nest, read, loop, loop == nest.kept && loop + 1 == nest.rank());
  return width * nest.stride_along(read, loop).value_or(1) * align_of(read.type) <= 2;
}

/// Whether rows of narrow elements are so short that GpuReduction would have few bytes in flight,
/// or would spend its time on writes that are not coalesced.
bool has_short_narrow_rows(const Nest& nest) {
  constexpr std::int64_t short_row = 64;
  const int size = size_of(nest.main_read().type);
  if (size > 2 || nest.row_length() >= short_row) return false;
  if (!nest.runs_across_rows(nest.main_read()) && nest.row_length() * size < vector_bytes)
    return true;
  return AccessOrder(nest, nest.main_write(), nest.kept).loops[0] != nest.kept - 1;
}

GpuFusedRows choose_fused_rows(const Nest& nest, const Target& target) {
  constexpr std::int64_t max_threads = 1024;  // the largest group of any GPU
  constexpr int max_points = 16;              // that an item keeps in registers
  // A costly row is worth its registers only if that saves whole passes over it.
  const bool is_swept_once = nest.independent_reductions().size() == 1 &&
                             std::ranges::all_of(nest.outputs, &Output::is_per_row);
  const int max_cost = (is_swept_once ? 1 : 10) * max_unrolled_cost;
  const auto enough_for = [&](std::int64_t count) {
    return static_cast<int>(
        std::bit_ceil(static_cast<std::uint64_t>(std::min(count, max_threads))));
  };
  const int width = widest_vector(nest, nest.main_read(), nest.rank() - 1, false);
  const std::int64_t vectors = nest.row_length() / width;
  // Rows that cannot fill an eighth of the device get a thread for each vector. Others get a
  // subgroup, which needs no barrier, or as many threads as hold them in registers.
  int threads = enough_for(vectors);
  if (nest.row_count() >= target.parallel_groups / 8)
    threads = std::max(enough_for(divide_up(nest.row_length(), max_points)),
                       std::min(threads, target.subgroup_width));
  const std::int64_t points = divide_up(vectors, threads) * width;
  return {width, threads, points <= max_points && points * nest.cost() <= max_cost};
}

}  // namespace

Schedule choose_gpu_reduction(const Nest& nest, const Target& target) {
  if (nest.has_fused_rows) return choose_fused_rows(nest, target);
  if (fills_device(nest, target) && !nest.is_fusion) {
    const std::int64_t total_bytes =
        local_total_count(max_outputs_per_item(nest, true)) * Reducer::state_bytes(nest);
    const TransposeChoice transposes(nest, nest.main_read(),
                                     target.group_local_bytes() - total_bytes);
    if (!transposes.loads().empty() || has_short_narrow_rows(nest))
      return choose_tiled_reduction(nest, transposes, target);
    if (const int width = overlapping_width(nest); width > 1)
      return choose_plain_reduction(nest, width, target);
    if (is_reduction_bound_by_indexing(nest))
      return choose_tiled_reduction(nest, transposes, target);
  }
  return choose_plain_reduction(nest, 1, target);
}

}  // namespace weft::detail
