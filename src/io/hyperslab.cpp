// Reads a slice of a file's array as hyperslabs, in an order that suits its chunks.
#include "io/hyperslab.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Where a box of a slice lies in the file. An axis with a negative step is read from its far end.
Hyperslab locate_box(const IndexMap& slice, const IndexMap& box) {
  Hyperslab where;
  for (const auto& [start, step, axis] : slice.sources) {
    const std::int64_t count = step == 0 ? 1 : box.shape[axis];
    const std::int64_t first = step == 0 ? start : start + step * box.sources[axis].start;
    where.start.push_back(std::min(first, first + step * (count - 1)));
    where.stride.push_back(count > 1 ? std::abs(step) : 1);
    where.count.push_back(count);
  }
  return where;
}

/// Reverses an axis of dense elements in place.
void reverse_axis(std::span<std::byte> bytes, const Shape& shape, int axis) {
  auto block = static_cast<std::int64_t>(bytes.size());
  for (int outer = 0; outer < axis; ++outer) block /= shape[outer];
  const std::int64_t row = block / shape[axis];
  for (std::byte* begin = bytes.data(); begin != bytes.data() + bytes.size(); begin += block) {
    for (std::byte *low = begin, *high = begin + block - row; low < high; low += row, high -= row)
      std::swap_ranges(low, low + row, high);
  }
}

/// Cuts a slice into tiles: boxes whose edges lie on the edges of chunks. A tile has at most
/// `max_elements`, unless it lies in one chunk.
class ChunkTiler {
 public:
  ChunkTiler(const IndexMap& slice, const Shape& chunk, std::int64_t max_elements)
      : shape_(slice.shape), max_elements_(max_elements) {
    axes_.resize(shape_.size());
    for (std::size_t i = 0; i < chunk.size(); ++i) {
      const auto& [start, step, axis] = slice.sources[i];
      if (step != 0) axes_[axis] = {start, step, std::max<std::int64_t>(chunk[i], 1)};
    }
  }

  void operator()(const VisitBlock& visit) const {
    IndexMap tile = identity_map(shape_);
    if (count_of(shape_) > 0) walk(0, tile_extents(), tile, visit);
  }

 private:
  /// An axis of the slice, in the file's coordinates.
  struct Axis {
    std::int64_t start = 0;
    std::int64_t step = 1;
    std::int64_t chunk = 1;
  };

  /// HDF5 keeps some KiB of bookkeeping for each chunk that one call touches.
  static constexpr std::int64_t max_chunks_in_tile = 1024;

  /// Starts from one chunk, and takes more of them from the last axis to the first.
  Shape tile_extents() const {
    Shape extents = shape_;
    for (int axis = 0; axis < shape_.rank(); ++axis)
      extents[axis] = std::min(shape_[axis], in_one_chunk(axes_[axis]));
    std::int64_t room = std::min(max_elements_ / count_of(extents), max_chunks_in_tile);
    for (int axis = shape_.rank(); axis-- > 0 && room > 1;) {
      const std::int64_t chunks = std::min(room, divide_up(shape_[axis], extents[axis]));
      extents[axis] *= chunks;
      room /= chunks;
    }
    return extents;
  }

  static std::int64_t in_one_chunk(const Axis& axis) {
    return divide_up(axis.chunk, std::abs(axis.step));
  }

  /// How many of the elements before `index` lie in its chunk.
  static std::int64_t before_in_chunk(const Axis& axis, std::int64_t index) {
    const std::int64_t within = (axis.start + axis.step * index) % axis.chunk;
    return (axis.step > 0 ? within : axis.chunk - 1 - within) / std::abs(axis.step);
  }

  void walk(int axis, const Shape& extents, IndexMap& tile, const VisitBlock& visit) const {
    if (axis == shape_.rank()) return visit(tile);
    for (std::int64_t begin = 0; begin < shape_[axis]; begin += tile.shape[axis]) {
      std::int64_t end = std::min(begin + extents[axis], shape_[axis]);
      if (end < shape_[axis]) end -= before_in_chunk(axes_[axis], end);
      tile.sources[axis].start = begin;
      tile.shape[axis] = end - begin;
      walk(axis + 1, extents, tile, visit);
    }
  }

  Shape shape_;
  std::int64_t max_elements_;
  std::vector<Axis> axes_;
};

IndexMap slice_map_of(const StoredArray& whole, std::span<const Subscript> subscripts) {
  try {
    return slice_map(whole.shape, subscripts);
  } catch (const IndexError& error) {
    throw IndexError(text("cannot load {}: {}", whole.label, error.what()));
  } catch (const ShapeError& error) {
    throw IoError(text("cannot load {}: {}", whole.label, error.what()));
  }
}

}  // namespace

Hyperslab hyperslab_of(const IndexMap& slab) {
  Hyperslab where{{}, filled_shape(slab.shape.size(), 1), slab.shape};
  for (const IndexMap::Source& source : slab.sources) where.start.push_back(source.start);
  return where;
}

StoredSlice slice_of(const StoredArray& whole, const Shape& chunk,
                     std::span<const Subscript> subscripts, ReadHyperslab read) {
  const IndexMap slice = slice_map_of(whole, subscripts);
  StoredArray part = whole;
  part.shape = slice.shape;
  part.is_random_access = true;
  // A tile of several chunks must be one slab, even if its numbers are widened to complex128.
  const std::int64_t max_elements = file_slab_bytes / std::max<std::int64_t>(whole.dtype.size, 16);
  if (!chunk.empty()) part.for_each_block = ChunkTiler(slice, chunk, max_elements);
  return {part, [slice, read = std::move(read)](const IndexMap& box, std::span<std::byte> bytes) {
            if (bytes.empty()) return;
            read(locate_box(slice, box), bytes);
            for (const IndexMap::Source& source : slice.sources) {
              if (source.step < 0) reverse_axis(bytes, box.shape, static_cast<int>(source.axis));
            }
          }};
}

std::optional<std::int64_t> first_unwritten_record(
    const Hyperslab& where, const Shape& chunk,
    const std::function<bool(const Shape&)>& is_written) {
  if (count_of(where.count) == 0) return {};
  Shape index = filled_shape(chunk.size(), 0), corner = index;
  const auto position = [&](int axis) {
    return where.start[axis] + index[axis] * where.stride[axis];
  };
  for (int moved = 0; moved >= 0;) {
    for (int axis = 0; axis < chunk.rank(); ++axis)
      corner[axis] = position(axis) / chunk[axis] * chunk[axis];
    if (!is_written(corner)) return position(0);
    for (moved = chunk.rank() - 1; moved >= 0; index[moved--] = 0) {
      index[moved] +=
          divide_up(corner[moved] + chunk[moved] - position(moved), where.stride[moved]);
      if (index[moved] < where.count[moved]) break;
    }
  }
  return {};
}

Shape chunk_for_records(const Shape& record, std::int64_t element_bytes) {
  // Small records share a chunk, as each chunk has an entry in the file's index, and a kill can
  // damage that while it splits. Large ones are cut evenly, as the last chunk along an axis takes
  // as much space as the others.
  constexpr std::int64_t min_bytes = 64 << 10, max_bytes = 1 << 20, max_records = 1024;
  Shape chunk = record;
  std::int64_t bytes = element_bytes;
  for (int axis = record.rank(); axis-- > 0; bytes *= chunk[axis]) {
    const std::int64_t extent = std::max<std::int64_t>(record[axis], 1);
    const std::int64_t longest = std::max<std::int64_t>(max_bytes / bytes, 1);
    chunk[axis] = divide_up(extent, divide_up(extent, longest));
  }
  return extended({std::min(divide_up(min_bytes, bytes), max_records)}, chunk);
}

}  // namespace weft::detail
