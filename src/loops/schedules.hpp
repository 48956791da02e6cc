// Schedules: how a simplified loop nest is shared among groups, items and vector lanes.
//
// A schedule is plain data. `choose_schedule` makes every tuning decision, and `emit` makes none,
// so a test can emit any schedule that meets the conditions stated here. The `Gpu` schedules also
// run on the simulator. No schedule lets the order of a reduction or a scan depend on timing.
#pragma once

#include <variant>

#include "loops/lowering.hpp"

namespace weft::detail {

/// The items in a group. Only GpuFusedRows may have more.
inline constexpr int group_items = 256;

/// Neighbouring items take neighbouring vectors, in the order of the loops.
struct GpuMap {
  int vector_width = 1;  ///< at most `widest_vector` of the write
  int vectors_per_item = 1;
  /// The groups are dealt into this many equal ranges of the points, which advance side by side.
  std::int64_t interleave = 1;
  bool prefetches_output = false;
  bool copies_words = false;  ///< whether it schedules the nest's `copy_of_words`

  bool operator==(const GpuMap&) const = default;
};

/// As GpuMap, for one output that is contiguous along the last loop, but whose rows start at any
/// address. Each row is cut where its addresses are aligned, and its two ends are stored singly.
struct GpuRaggedMap {
  int vector_width;  ///< a power of two from 2 to 16, and within the last loop's extent
  int vectors_per_item = 1;
  std::int64_t interleave = 1;

  bool operator==(const GpuRaggedMap&) const = default;
};

/// Each group takes a tile: a block of points with an extent along every loop.
struct Tiling {
  Shape tile;           ///< no larger than the nest
  int points_per_item;  ///< local memory is sized for this many, so it must cover the tile
  Axes grid_order;      ///< the kept loops, in the order in which tiles advance, fastest first
  /// The load instructions that are read in their own order, and passed through local memory.
  std::vector<std::size_t> transposed = {};

  bool operator==(const Tiling&) const = default;
};

struct GpuTiledMap {
  Tiling tiling;
  bool copies_words = false;

  bool operator==(const GpuTiledMap&) const = default;
};

/// The second launch of a split reduction, which combines the partial results.
struct GpuMerge {
  int threads_per_output = 1;  ///< a power of two, up to `group_items`
  int unroll = 1;

  bool operator==(const GpuMerge&) const = default;
};

/// Several threads share each output, and combine their totals in a tree.
struct GpuReduction {
  /// Whether neighbouring items and vector lanes take different outputs, or terms of the same one.
  bool by_columns = false;
  int vector_width = 1;
  int unroll = 1;              ///< a power of two: the vectors that are loaded before any is added
  int threads_per_output = 1;  ///< a power of two, up to `group_items`
  std::int64_t splits = 1;     ///< the most parts into which each row is cut, for separate groups
  GpuMerge merge = {};
  /// Whether the last vector along its loop is shifted back to end with it, so that the width need
  /// only be within the extent. All outputs must then be per row.
  bool overlaps = false;

  bool operator==(const GpuReduction&) const = default;
};

/// A group steps from tile to tile along the reduced loops. The nest has one output.
struct GpuTiledReduction {
  Tiling tiling;
  Shape threads;  ///< how many items lie side by side along each loop of a tile
  std::int64_t splits = 1;
  GpuMerge merge = {};

  bool operator==(const GpuTiledReduction&) const = default;
};

/// A few threads take a row through all of its reductions and outputs.
struct GpuFusedRows {
  int vector_width = 1;
  int threads_per_row = 1;    ///< a power of two, up to 1,024
  bool in_registers = false;  ///< whether the row is loaded once, or again for each reduction

  bool operator==(const GpuFusedRows&) const = default;
};

/// A single-pass scan: each group takes a tile of consecutive points, and looks back at the totals
/// of earlier tiles.
struct GpuChainedScan {
  int terms_per_item = 1;  ///< a power of two, up to 64
  int vector_width = 1;
  bool unrolls = false;
  bool has_long_rows = false;  ///< whether to add a fast path for items that stay within a row
  int resident_groups = 0;     ///< as in `ir::Kernel`

  bool operator==(const GpuChainedScan&) const = default;
};

/// Each item scans whole rows, or one part of a split row, by itself.
struct GpuColumnScan {
  std::int64_t split_length;  ///< the terms in each part; a multiple of `unroll`
  int unroll = 1;
  int rows_per_item = 1;  ///< 1 if the rows are split

  bool operator==(const GpuColumnScan&) const = default;
};

/// A single-pass scan of any layout, which takes tiles through local memory. If a row has several
/// tiles, each looks back at the totals of earlier ones, which form a tree.
struct GpuTiledScan {
  Tiling tiling;  ///< with no transposed loads
  /// The levels below the tree's roots, which form a chain. With more lines in a tile than
  /// `group_items` there must be none.
  int levels = 0;
  int radix = 2;  ///< the children of a node; at most one more than the items for each line
  /// Whether a group instead takes all the tiles of its rows, at most `group_items` of them.
  bool steps_in_group = false;

  bool operator==(const GpuTiledScan&) const = default;
};

struct GpuScatter {
  /// The most scalars of a destination that a group can privatise: 32 KiB of doubles.
  static constexpr int max_private_scalars = 4096;

  std::int64_t points_per_group;
  int unroll = 1;
  /// Whether each group first adds into its own copy of the destination, in local memory.
  bool privatises = false;
  /// Whether neighbouring items issue the several updates of one point, which they exchange through
  /// local memory. Atomics that fall in one sector then go to the cache as one request.
  bool interleaves = false;

  bool operator==(const GpuScatter&) const = default;
};

/// A task takes a block of `height` rows and `width` columns. The columns are the last loop.
struct CpuMap {
  int lanes;  ///< the length of each vectorised loop
  std::int64_t height, width;
  bool by_columns = false;           ///< whether the lanes run down the columns
  std::optional<int> row_loop = {};  ///< a loop that is first moved next to the last one
  /// The load instructions that are first copied to a square tile, whose side is `lanes`.
  std::vector<std::size_t> transposed = {};

  bool operator==(const CpuMap&) const = default;
};

/// Each vector lane keeps a total: of its own output `by_columns`, or else of part of a row.
struct CpuReduction {
  bool by_columns = false;
  int lanes = 1;  ///< a power of two
  int unroll = 1;
  std::int64_t rows_per_task = 1;  ///< unused `by_columns`, where a task has a row for each lane
  std::int64_t splits = 1;

  bool operator==(const CpuReduction&) const = default;
};

/// A task sweeps each of its rows once for each run of reductions, and once more for the outputs.
struct CpuFusedRows {
  /// The longest row of terms that can be cached, so that it stays in the L1 cache.
  static constexpr int max_cached_bytes = 32 << 10;

  int lanes = 1;  ///< a power of two
  std::int64_t rows_per_task = 1;
  std::vector<std::size_t> cached = {};  ///< the terms that are stored for later sweeps

  bool operator==(const CpuFusedRows&) const = default;
};

/// `by_columns`, each lane scans its own row. Otherwise the lanes only compute and store the terms.
struct CpuScan {
  std::int64_t split_length;
  bool by_columns = false;
  int lanes = 1;
  int unroll = 1;                  ///< unused `by_columns`
  std::int64_t rows_per_task = 1;  ///< likewise

  bool operator==(const CpuScan&) const = default;
};

struct CpuScatter {
  std::int64_t points_per_task;  ///< points that may write the same element must share a task
  int lanes = 1;

  bool operator==(const CpuScatter&) const = default;
};

/// Tasks sort the updates of their points into buckets, each a range of the dense destination. A
/// task for each bucket then applies its updates in their original order.
struct CpuBucketedScatter {
  int points_per_task;
  std::int64_t tasks_per_batch;  ///< whose updates are held in memory at once
  int buckets;
  int lanes = 1;

  bool operator==(const CpuBucketedScatter&) const = default;
};

using Schedule =
    std::variant<GpuMap, GpuTiledMap, GpuReduction, GpuTiledReduction, GpuFusedRows, GpuChainedScan,
                 GpuColumnScan, GpuTiledScan, GpuRaggedMap, GpuScatter, CpuMap, CpuReduction,
                 CpuFusedRows, CpuScan, CpuScatter, CpuBucketedScatter>;

Schedule choose_schedule(const Nest& nest, const Target& target);
/// Adds the nest's kernels, launches and temporaries to the plan.
void emit(const Nest& nest, const Schedule& schedule, const Target& target, Plan& plan);
/// The schedule's main parameters, such as `vector=4 unroll=2 threads=32 splits=1`.
std::string to_string(const Schedule& schedule);

}  // namespace weft::detail
