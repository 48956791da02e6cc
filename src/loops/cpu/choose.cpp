// Chooses the CPU's schedules. The order of their arithmetic depends on the shape, and never on the
// number of threads.
#include "loops/choose.hpp"

#include <algorithm>

#include "codegen/spelling.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

/// A longer vectorised loop has less overhead, but the host passes keep an array of this length for
/// each value that is live across a call of the math library. So a costly body gets fewer lanes.
constexpr int max_lanes = 512, costly_body_lanes = 64, costly_body = 200;

int lanes_for(const Nest& nest) {
  return nest.cost() <= costly_body ? max_lanes : costly_body_lanes;
}

/// The same for a kernel that buffers an output element for each lane, in at most 32 KiB.
int buffered_lanes_for(const Nest& nest) {
  return size_of(nest.main_write().type) <= 64 ? lanes_for(nest) : 16;
}

/// The points that keep a thread busy for about ten microseconds. A shorter task balances the load
/// better, and a longer one repays the cost of handing it out.
std::int64_t task_points(const Nest& nest) {
  constexpr int instructions_per_lane = 512, max_sweeps = 64;
  return std::int64_t{max_lanes} * std::clamp(instructions_per_lane / nest.cost(), 1, max_sweeps);
}

/// The first outer loop along which some read is fastest, and those of its loads whose columns
/// would evict each other from the cache.
std::pair<std::optional<int>, std::vector<std::size_t>> find_transposed_loads(const Nest& nest) {
  constexpr std::int64_t min_extent = 16;       // shorter loops stay in the cache without blocking
  constexpr std::int64_t aliasing_bytes = 512;  // multiples of this stride share a few cache sets
  const int inner = nest.rank() - 1;
  std::optional<int> row_loop;
  std::vector<std::size_t> loads;
  for (std::size_t i = 0; i < nest.program.size() && nest.extents[inner] >= min_extent; ++i) {
    if (nest.program[i].form != Instruction::Form::load) continue;
    const Access& read = nest.reads[nest.program[i].slot];
    const int fastest = nest.fastest_loop(read).value_or(inner);
    if (fastest == inner || fastest != row_loop.value_or(fastest) ||
        nest.extents[fastest] < min_extent || !nest.varies_along(read.offset, inner))
      continue;
    row_loop = fastest;
    if (read.offset.loops[inner] * size_of(ir::memory_type(read.type)) % aliasing_bytes == 0)
      loads.push_back(i);
  }
  return {row_loop, loads};
}

CpuMap choose_cpu_map(const Nest& nest) {
  // Around calls of the math library, shorter loops let memory be prefetched while it computes.
  constexpr int short_lanes = 128, math_call_cost = 30;
  // Rows shorter than a vector register are vectorised down the columns, if there are enough rows.
  constexpr std::int64_t min_row_length = 8, min_column_length = 32;
  // A transposed read keeps a cache line live for each column of the block.
  constexpr std::int64_t transposed_width = 64;
  // The tiles take up to 256 KiB, so that they stay in the L2 cache.
  constexpr int max_tiled_bytes = 64, small_point_bytes = 8;

  const int inner = nest.rank() - 1;
  const std::int64_t task = task_points(nest), length = nest.extents[inner];
  const auto [row_loop, loads] = find_transposed_loads(nest);
  int bytes = 0;
  for (const std::size_t load : loads) bytes += size_of(nest.program[load].type);
  if (!loads.empty() && bytes <= max_tiled_bytes && nest.cost() <= costly_body) {
    const int side = bytes <= small_point_bytes ? 128 : 64;
    return {side, side, side, false, row_loop, loads};
  }
  if (inner > 0 && length < min_row_length && nest.extents[inner - 1] >= min_column_length) {
    const int lanes = std::min(lanes_for(nest), short_lanes);
    return {lanes, divide_up(task, length * lanes) * lanes, length, true};
  }
  const int lanes =
      std::min(lanes_for(nest), nest.cost() < math_call_cost ? max_lanes : short_lanes);
  const std::int64_t width = std::min(length, row_loop ? transposed_width : task);
  return {lanes, std::max<std::int64_t>(task / width, 1), width, false, row_loop};
}

CpuReduction choose_cpu_reduction(const Nest& nest, const Target& target) {
  // More lanes hide the latency of the additions, but take longer to fold at the end of each row.
  constexpr int row_lanes = 64;
  constexpr std::int64_t min_columns = 8;  // about one vector register
  // Unrolling keeps a total in a register between terms, and reads several streams at once.
  constexpr int row_unroll = 4, column_unroll = 8, max_unrolled_cost = 16;

  const std::int64_t row = nest.extents.back(), column = nest.extents[nest.kept - 1];
  const std::int64_t terms = nest.row_length(), task = task_points(nest);
  const bool by_columns = nest.runs_across_rows(nest.main_read())
                              ? column >= min_columns || column > row
                              : row < row_lanes / 2 && column > row;
  const int lanes = by_columns ? lanes_for(nest) : row_lanes;
  const std::int64_t rows =
      by_columns ? std::min<std::int64_t>(column, lanes) : divide_up(task, terms);
  const std::int64_t tasks = by_columns ? nest.row_count() / column * divide_up(column, lanes)
                                        : divide_up(nest.row_count(), rows);
  const std::int64_t length =
      divide_up(terms, split_count(nest, tasks, target.parallel_groups, task / rows));
  // Only sums are unrolled, as compilers turn a chain of comparisons into scalar branches.
  int unroll = 1;
  if (nest.cost() <= max_unrolled_cost && nest.reductions[0].kind == Reduction::sum)
    unroll =
        by_columns ? static_cast<int>(std::min<std::int64_t>(length, column_unroll)) : row_unroll;
  return {by_columns, lanes, unroll, rows, divide_up(terms, length)};
}

CpuFusedRows choose_cpu_rows(const Nest& nest) {
  // Each reduction clears and folds all of its lanes, which only a long row repays.
  constexpr int long_row = 1024, long_row_lanes = 256, short_row_lanes = 32;
  constexpr int max_recomputed_cost = 8;  // a cheaper term is recomputed rather than cached
  CpuFusedRows schedule{nest.row_length() >= long_row ? long_row_lanes : short_row_lanes,
                        divide_up(task_points(nest), nest.row_length())};
  for (const NestReduction& reduction : nest.reductions) {
    const Instruction& term = nest.program[reduction.term];
    const auto uses_term = [&](const Instruction& user) {
      return std::ranges::count(user.operands, reduction.term) > 0;
    };
    if (term.form == Instruction::Form::apply &&
        ir::cost_of(term.op, term.type) > max_recomputed_cost &&
        nest.row_length() * size_of(term.type) <= CpuFusedRows::max_cached_bytes &&
        std::ranges::any_of(nest.program, uses_term))
      schedule.cached.push_back(reduction.term);
  }
  return schedule;
}

CpuScan choose_cpu_scan(const Nest& nest, const Target& target) {
  constexpr std::int64_t min_columns = 4;  // fewer would leave most of a vector register empty
  constexpr int serial_slowdown = 4;       // of a scan along a row, against a vectorised map
  // Unrolling does twice the operations for a shorter dependency chain, so they must be cheap.
  constexpr int unroll = 4, max_unrolled_bytes = 16, max_unrolled_cost = 50;

  const int lanes = buffered_lanes_for(nest);
  const std::int64_t task = task_points(nest), wanted = target.parallel_groups / 2;
  const std::int64_t column = nest.extents[nest.kept - 1];
  if (nest.runs_across_rows(nest.main_write()) && column >= min_columns) {
    const std::int64_t tasks = nest.row_count() / column * divide_up(column, lanes);
    const std::int64_t rows = std::min<std::int64_t>(column, lanes);
    return {scan_split_length(nest, tasks, wanted, divide_up(task, rows)), true, lanes};
  }
  const std::int64_t rows = divide_up(task / serial_slowdown, nest.extents.back());
  const std::int64_t length =
      scan_split_length(nest, divide_up(nest.row_count(), rows), wanted, task);
  // An unsplit row is not unrolled, so that it rounds exactly as a sequential loop would.
  const bool unrolls = length < nest.extents.back() && nest.cost() <= max_unrolled_cost &&
                       size_of(nest.program[nest.scan->operation].type) <= max_unrolled_bytes;
  return {length, false, lanes, unrolls ? unroll : 1, rows};
}

/// Points that may collide stay in one task, so the result is that of a sequential loop.
Schedule choose_cpu_scatter(const Nest& nest) {
  // Sorting updates into buckets takes a few times the work of applying them, so it needs several
  // threads, and a destination in which buckets share no cache lines.
  constexpr int min_threads = 4, max_value_bytes = 16;
  constexpr std::int64_t min_points = 1 << 18, min_destination_bytes = 16 << 10;
  // More buckets would occupy more threads, but shorten the runs that each reads from the others'
  // caches. A batch stays in the last-level cache, unless that would take too many launches.
  constexpr int buckets = 32, span = 1 << 14;
  constexpr std::int64_t batch_tasks = 128, max_batches = 64;

  const NestScatter& scatter = nest.scatter.value();
  std::int64_t colliding = nest.count(nest.main_write().offset.loops[0] != 0 ? 1 : 0, nest.rank());
  if (scatter.mode == node::Scatter::Mode::distinct) colliding = 1;
  const int size = size_of(nest.main_write().type);
  if (colliding == nest.point_count() && colliding >= min_points && size <= max_value_bytes &&
      scatter.dense_count * size >= min_destination_bytes &&
      scatter.dense_count * size <= INT32_MAX && thread_count() >= min_threads) {
    return CpuBucketedScatter{span, std::max(batch_tasks, divide_up(colliding, span * max_batches)),
                              buckets, lanes_for(nest)};
  }
  return CpuScatter{divide_up(task_points(nest), colliding) * colliding, buffered_lanes_for(nest)};
}

}  // namespace

Schedule choose_cpu_schedule(const Nest& nest, const Target& target) {
  if (nest.scan) return choose_cpu_scan(nest, target);
  if (nest.scatter) return choose_cpu_scatter(nest);
  if (nest.has_fused_rows) return choose_cpu_rows(nest);
  if (!nest.reductions.empty()) return choose_cpu_reduction(nest, target);
  return choose_cpu_map(nest);
}

}  // namespace weft::detail
