// Chooses the GPU's schedules for maps and scatters.
#include <algorithm>
#include <bit>

#include "loops/gpu/choose_tile.hpp"

namespace weft::detail {
namespace {

/// Enough vectors for each item to have 16 bytes of loads in flight, which hides their latency.
int vectors_per_item(const Nest& nest, int width) {
  constexpr int wanted_bytes = 16, max_vectors = 4;
  // More reads than this are probably a stencil's views of one array, and mostly hit the cache.
  constexpr int max_streams = 4;
  int bytes = 0, streams = 0;
  for (const Access& read : nest.reads) {
    if (AccessOrder(nest, read).varying < nest.rank()) continue;
    bytes += width * size_of(read.type);
    ++streams;
  }
  if (streams > max_streams) bytes = width * size_of(nest.main_read().type);
  int vectors = 1;
  while (vectors < max_vectors && vectors * bytes < wanted_bytes &&
         2 * vectors * width * nest.cost() <= max_unrolled_cost / 2)
    vectors *= 2;
  return vectors;
}

/// If a read that is too large for the cache is broadcast along the outermost loop, that loop's
/// iterations should run side by side, so that the read is fetched once.
std::int64_t interleave_for(const Nest& nest) {
  constexpr std::int64_t uncached_bytes = 8 << 20;
  constexpr std::int64_t max_interleave = 64;  // each range is a separate stream of writes
  const auto is_reread = [&](const Access& read) {
    return !nest.varies_along(read.offset, 0) &&
           AccessOrder(nest, read).points_in(nest.extents) * size_of(read.type) >= uncached_bytes;
  };
  return nest.extents[0] <= max_interleave && std::ranges::any_of(nest.reads, is_reread)
             ? nest.extents[0]
             : 1;
}

/// Whether the write has short, separate runs that cover only parts of sectors. A GPU is slow to
/// write those unless the sectors are already in its cache.
bool writes_partial_sectors(const Nest& nest) {
  constexpr std::int64_t sector = 32;
  const Access& write = nest.main_write();
  const int inner = nest.rank() - 1;
  const bool has_runs = nest.is_contiguous(write, inner);
  if (has_runs && inner == 0) return false;
  const std::int64_t run = (has_runs ? nest.extents[inner] : 1) * size_of(write.type);
  const std::int64_t pitch =
      std::abs(write.offset.loops[has_runs ? inner - 1 : inner]) * align_of(write.type);
  return run <= line_bytes && pitch >= run + sector && (run % sector != 0 || pitch % sector != 0);
}

/// Whether it copies structs of a size such as 12 bytes, whose words would not be coalesced.
bool is_odd_sized_copy(const Nest& nest) {
  const Type type = nest.main_write().type;
  return nest.program.size() == 1 && nest.reads.size() == 1 && nest.derived.empty() &&
         !nest.is_fusion && !std::has_single_bit(static_cast<unsigned>(size_of(type))) &&
         align_of(type) >= 4;
}

/// GpuMap divides to find each vector's coordinates. That costs too much for single elements of
/// one or two bytes, and with 64-bit indices.
bool is_bound_by_indexing(const Nest& nest, int width) {
  const int size = std::max(size_of(nest.main_write().type), size_of(nest.main_read().type));
  return nest.rank() > 1 && width == 1 && (size <= 2 || !nest.fits_32_bits());
}

/// Elements of three bytes fill whole words in fours. A subgroup would store a wider vector of them
/// in parts that each cover few whole sectors.
constexpr int odd_sized_width = 4;

/// The width of a GpuRaggedMap, or 1 if it would gain too little over `aligned_width`.
int ragged_width(const Nest& nest, int aligned_width) {
  // A subgroup that holds the end of a row stores single elements too, so rows must be long.
  constexpr int min_row_vectors = 32, min_bytes = 8;
  const int inner = nest.rank() - 1;
  const Access& write = nest.main_write();
  const int size = size_of(write.type);
  if (nest.outputs.size() > 1 || size >= 4 || !nest.is_contiguous(write, inner) ||
      aligned_width * size >= min_bytes)
    return 1;
  const std::int64_t most =
      size == 3 ? std::min<std::int64_t>(2 * nest.extents[inner] / min_row_vectors, odd_sized_width)
                : nest.extents[inner] / min_row_vectors;
  const int width = power_below(most, fullest_vector(nest, write, inner));
  return width * size >= min_bytes ? width : 1;
}

Tiling tile_map(const Nest& nest, const TransposeChoice& transposes) {
  // Transposes and 64-bit indices take more work to set up, which more points for each item repay.
  constexpr int plain_bytes = 16, costly_bytes = 64;
  // These bound the registers that hold an item's results. Transposed bytes get twice the points,
  // or their runs would be short.
  constexpr int max_points = 16, max_result_bytes = 128;
  const bool is_plain = transposes.loads().empty();
  const int size = size_of(nest.main_write().type);
  const int wanted =
      points_in_flight(nest, is_plain && nest.fits_32_bits() ? plain_bytes : costly_bytes,
                       !is_plain && size == 1 ? 2 * max_points : max_points);
  const int points = transposes.fit(std::min(wanted, std::max(max_result_bytes / size, 1)));
  // An unaligned run of writes costs a read at each end, so those runs are made twice as long.
  const bool is_aligned = alignment_of(nest.main_write(), nest.rank() - 1) == vector_bytes;
  const Shape tile = transposes.tile(points, is_aligned ? 1 : 2, [](const Shape&) { return true; });
  return {tile, points, choose_grid_order(tile, nest.extents, transposes.orders()),
          transposes.loads()};
}

Schedule choose_map(const Nest& nest, const Target& target, bool copies_words) {
  const int inner = nest.rank() - 1;
  int width = widest_vector(nest, nest.main_write(), inner, inner == 0);
  // The narrower vectors are known to be faster only on NVIDIA's GPUs.
  if (size_of(nest.main_write().type) == 3 && !takes_amd_schedules(target))
    width = std::min(width, odd_sized_width);
  const bool is_large = fills_device(nest, target);
  // Tiles overlap. In place, one could load an index that another has already overwritten, and
  // report it as out of bounds.
  if (is_large &&
      std::ranges::count(nest.program, Instruction::Form::check, &Instruction::form) == 0) {
    if (is_odd_sized_copy(nest)) return choose_map(copy_of_words(nest), target, true);
    const TransposeChoice transposes(nest, nest.main_write(), target.group_local_bytes());
    if (const int ragged = ragged_width(nest, width); ragged > 1 && transposes.loads().empty()) {
      const int fitting = vector_bytes / (ragged * size_of(nest.main_write().type));
      return GpuRaggedMap{ragged, power_below(fitting, vectors_per_item(nest, ragged)),
                          interleave_for(nest)};
    }
    if (!transposes.loads().empty() || is_bound_by_indexing(nest, width))
      return GpuTiledMap{tile_map(nest, transposes), copies_words};
  }
  return GpuMap{width, vectors_per_item(nest, width), interleave_for(nest),
                is_large && writes_partial_sectors(nest), copies_words};
}

}  // namespace

Schedule choose_gpu_map(const Nest& nest, const Target& target) {
  return choose_map(nest, target, false);
}

Schedule choose_gpu_scatter(const Nest& nest, const Target& target) {
  constexpr int max_unroll = 4;  // the loads of this many points are in flight together
  // Atomic additions to few addresses serialise. A private copy avoids that, but must be cleared
  // and flushed, which takes many points for each of its scalars to repay.
  constexpr std::int64_t min_contention = 64, min_points_per_scalar = 8;
  constexpr std::int64_t max_points = 1 << 22;  // longer groups would balance the load badly

  const auto updates = std::ssize(nest.outputs);
  const bool interleaves =
      updates > 1 &&
      updates * group_items * (size_of(Type::i64) + size_of(nest.main_write().type)) <=
          target.group_local_bytes();
  const int unroll = updates == 1 && max_unroll * nest.cost() <= max_unrolled_cost ? max_unroll : 1;
  const std::int64_t sweep = std::int64_t{unroll} * group_items, count = nest.point_count();
  const Type type = nest.main_write().type;
  const std::int64_t scalars = nest.scatter->dense_count * ir::parts_of(type);
  if (nest.scatter->mode != node::Scatter::Mode::add || size_of(ir::memory_type(type)) < 4 ||
      scalars == 0 || scalars > GpuScatter::max_private_scalars ||
      count < min_contention * std::max<std::int64_t>(scalars, group_items))
    return GpuScatter{sweep, unroll, false, interleaves};
  const std::int64_t points =
      std::clamp(count / target.parallel_groups / 2, min_points_per_scalar * scalars, max_points);
  return GpuScatter{points / sweep * sweep + sweep, unroll, true};
}

}  // namespace weft::detail
