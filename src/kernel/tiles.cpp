// Emits asynchronous copies into local memory, and products of fragments.
#include "kernel/tiles.hpp"

#include <algorithm>

#include "codegen/tensor_cores.hpp"

namespace weft::detail {
namespace {

using ir::FragmentLayout;
using ir::Value;

/// A deeper product runs as a loop, which keeps its code short.
constexpr int max_unrolled_depth = 64;

/// The element that is `rows` down and `columns` across from `corner`, in the last two axes.
KernelElement moved(KernelElement corner, Value rows, Value columns) {
  ir::Builder& out = *rows.builder;
  const auto last = corner.indices.end() - 1;
  last[-1] = last[-1] + out.convert(rows, Type::i64);
  last[0] = last[0] + out.convert(columns, Type::i64);
  return corner;
}

/// Whether a tile of `rows` by `columns` is wholly inside its array. An extent of 0 asks only that
/// the index along that axis is not negative.
Value is_inside(const KernelElement& corner, int rows, int columns) {
  ir::Builder& out = *corner.array.memory.builder;
  const std::size_t rank = corner.indices.size();
  Value inside = out.constant(Type::b8, true);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const int extent = axis + 1 == rank ? columns : axis + 2 == rank ? rows : 1;
    const Value starts = extent == 0 ? out.constant(Type::i64, INT64_MAX)
                                     : ir::maximum(corner.array.extents[axis] - (extent - 1), 0);
    inside =
        inside & (out.convert(corner.indices[axis], Type::u64) < out.convert(starts, Type::u64));
  }
  return inside;
}

/// Whether the array is local, and each of its rows begins on a vector's boundary.
bool has_aligned_local_rows(const KernelArray& array) {
  if (array.argument != KernelArray::local || !array.shape || array.type != array.whole_type)
    return false;
  return (*array.shape)[array.shape->rank() - 1] * size_of(array.type) % vector_bytes == 0;
}

/// Whether each row of an argument begins on a multiple of `bytes`.
Value has_aligned_rows(KernelFrame& frame, const KernelArray& array, int bytes) {
  Value bits = frame.address(array.memory, frame.constant(frame.index_type(), 0));
  for (std::size_t axis = 0; axis + 1 < array.strides.size(); ++axis)
    bits = bits | frame.convert(array.strides[axis], Type::u64) * size_of(array.memory.type());
  return ir::equal(bits & (bytes - 1), 0);
}

bool has_adjacent_elements(const KernelFrame& frame, const KernelArray& array) {
  return array.argument >= 0 && frame.form().arguments[array.argument].unit_step &&
         array.type == array.whole_type;
}

/// One factor of a product, from which it loads 16 x 16 blocks.
class Factor {
 public:
  Factor(KernelFrame& frame, KernelMemory& memory, Value item, KernelElement corner, int rows,
         int columns, bool is_transposed, bool is_right)
      : frame_(frame),
        memory_(memory),
        item_(item),
        corner_(std::move(corner)),
        is_transposed_(is_transposed),
        is_right_(is_right) {
    if (is_transposed) std::swap(rows, columns);
    const std::optional<Shape>& whole = corner_.array.shape;
    loads_whole_ = frame.target().loads_fragments() && has_aligned_local_rows(corner_.array) &&
                   count_of(*whole) > 0 && (*whole)[whole->rank() - 2] >= rows &&
                   (*whole)[whole->rank() - 1] >= columns;
    is_valid_ =
        corner_.array.argument < 0 ? is_inside(corner_, rows, columns) : is_inside(corner_, 0, 0);
    if (!loads_whole_ || !frame.form().checked) return;
    // A tile that is outside is reported later. It reads the array's first tile instead.
    for (Value& index : corner_.indices) index = ir::select(is_valid_, index, 0);
  }

  Value is_valid() const { return is_valid_; }

  /// This lane's words of the block at (row, column). A right factor may have two fragments there.
  std::vector<Value> block(Value row, Value column) {
    const FragmentLayout layout{frame_.subgroup_width()};
    const Value lane = item_ & (layout.lanes - 1);
    if (loads_whole_) {
      // Blocks begin on the swizzle's period, so all those of one column share this address.
      if (is_transposed_) std::swap(row, column);
      const KernelElement start =
          is_transposed_ ? moved(corner_, (lane & 7) + 8 * (lane >> 4), column + (lane & 8))
                         : moved(corner_, lane & 15, column + 8 * (lane >> 4));
      const KernelMemory::Address address = memory_.address_of(start, 0, start.array.type);
      const Value down = frame_.convert(row, frame_.index_type()) * start.array.strides.end()[-2];
      return ir::load_fragments(address.memory, address.index + down, is_right_ != is_transposed_);
    }
    const ir::Number zero(frame_.constant(corner_.array.type, 0));
    std::vector<Value> elements;
    for (int i = 0; i < layout.left_elements(); ++i) {
      const auto [fragment, element] = std::div(i, FragmentLayout::right_elements);
      const auto [down, across] = is_right_ ? layout.right(lane, element) : layout.left(lane, i);
      const int further = is_right_ ? fragment * layout.columns() : 0;
      elements.push_back(memory_.load(at(row + down, column + across + further), zero).real);
    }
    return ir::packed_in_pairs(elements);
  }

 private:
  KernelElement at(Value row, Value column) const {
    return is_transposed_ ? moved(corner_, column, row) : moved(corner_, row, column);
  }

  KernelFrame& frame_;
  KernelMemory& memory_;
  Value item_;
  Value is_valid_;
  KernelElement corner_;
  bool is_transposed_, is_right_;
  bool loads_whole_;  ///< by one instruction, rather than element by element
};

}  // namespace

TileLowering::TileLowering(KernelFrame& frame, KernelMemory& memory, bool has_products)
    : frame_(frame),
      memory_(memory),
      uses_tensor_cores_(has_products && frame.target().has_tensor_cores()),
      item_(frame.item_index()) {
  if (!uses_tensor_cores_) return;
  if (frame.target().loads_fragments()) memory.swizzle_half_arrays();
  // The shuffle keeps the index in a register. NVIDIA's compiler would read the slow special
  // register again at each use.
  item_ = frame.shuffle(item_, item_);
  are_valid_ = frame.variable("valid", frame.constant(Type::b8, true));
  hash_ = frame.variable("hash", frame.constant(Type::u32, 0));
}

void TileLowering::finish() {
  if (!uses_tensor_cores_) return;
  if (frame_.form().checked)
    frame_.when(!frame_.read(are_valid_), [&] { frame_.report_fault(bad_tile_message); });
  const Value own = frame_.read(hash_), first = item_ - item_ % frame_.subgroup_width();
  frame_.when(!ir::equal(own, frame_.shuffle(own, first)),
              [&] { frame_.report_fault(differing_tiles_message); });
}

Value TileLowering::copy(const TileGeometry& geometry, const KernelElement& to,
                         const KernelElement& from) {
  for (const KernelElement* corner : {&to, &from}) {
    for (const Value& index : corner->indices) frame_.note_copied_tile(index);
  }
  const Type type = from.array.type;
  const int width = copy_width(type, geometry.columns);
  if (!frame_.target().has_groups() || geometry.transposes_first ||
      !has_adjacent_elements(frame_, from.array) || width * size_of(type) != vector_bytes ||
      !has_aligned_local_rows(to.array))
    return frame_.constant(Type::b8, true);

  const auto address_of = [&](const KernelElement& element) {
    return memory_.address_of(element, 0, type);
  };
  const Value accepts = has_aligned_rows(frame_, from.array, vector_bytes) &
                        is_inside(from, geometry.rows, geometry.columns) &
                        is_inside(to, geometry.rows, geometry.columns);

  // Each item takes the same pieces as in the plain form.
  const int items = frame_.kernel().group_size, across = geometry.columns / width;
  const int pieces = geometry.rows * across;
  const auto addresses_of = [&](Value piece) {
    const Value row = piece / across, column = piece % across * width;
    return std::pair(address_of(moved(to, row, column)), address_of(moved(from, row, column)));
  };
  // A pass that moves down by whole periods of the swizzle only adds to the first pass's addresses.
  const bool is_regular = items % (across * KernelMemory::swizzle_period) == 0;
  const auto copy_piece = [&](Value condition, Value item, Value pass) {
    auto [target, source] =
        addresses_of(is_regular ? item : item + frame_.convert(pass, Type::u32) * items);
    if (is_regular) {
      const Value rows = frame_.convert(pass, frame_.index_type()) * (items / across);
      const auto step = [&](const KernelArray& array) { return rows * array.strides.end()[-2]; };
      target.index = target.index + step(to.array);
      source.index = source.index + step(from.array);
    }
    frame_.when(condition, [&] {
      frame_.copy_to_local(target.memory, target.index, source.memory, source.index,
                           geometry.depth);
    });
  };
  const Value item = frame_.convert(item_, Type::u32) % items;
  frame_.unrolled(pieces / items, [&](Value pass) { copy_piece(accepts, item, pass); });
  if (const int rest = pieces % items; rest > 0)
    copy_piece(accepts & (item < rest), item, frame_.constant(Type::i32, pieces / items));
  return !accepts;
}

Value TileLowering::multiply(const TileGeometry& geometry, const KernelElement& left,
                             const KernelElement& right, const KernelArray& sums) {
  if (!uses_tensor_cores_) return frame_.constant(Type::b8, true);
  constexpr int edge = FragmentLayout::depth, words = FragmentLayout::right_elements / 2;
  const auto number = [&](int value) { return frame_.constant(Type::i32, value); };
  Factor first(frame_, memory_, item_, left, geometry.rows, geometry.depth,
               geometry.transposes_first, false);
  Factor second(frame_, memory_, item_, right, geometry.depth, geometry.columns,
                geometry.transposes_second, true);

  for (const Factor* factor : {&first, &second})
    frame_.assign(are_valid_, frame_.read(are_valid_) & factor->is_valid());
  for (const KernelElement* corner : {&left, &right}) {
    for (const Value& index : corner->indices)
      frame_.assign(hash_,
                    frame_.read(hash_) * tile_hash_factor + frame_.convert(index, Type::u32));
  }

  const auto add_step = [&](Value step) {
    std::vector<Value> rights;
    for (int column = 0; column < geometry.columns; column += edge)
      std::ranges::copy(second.block(step * edge, number(column)), std::back_inserter(rights));
    int own = 0;
    for (int row = 0; row < geometry.rows; row += edge) {
      const std::vector<Value> lefts = first.block(number(row), step * edge);
      for (std::size_t word = 0; word < rights.size(); word += words) {
        std::array<Value, FragmentLayout::sum_elements> old;
        for (int i = 0; i < std::ssize(old); ++i)
          old[i] = frame_.load(sums.memory, number(own + i));
        const std::span<const Value> fragment = std::span(rights).subspan(word, words);
        for (const Value& sum : ir::multiply_fragments(left.array.type, lefts, fragment, old))
          frame_.store(sums.memory, number(own++), sum);
      }
    }
  };
  if (geometry.depth <= max_unrolled_depth) frame_.unrolled(geometry.depth / edge, add_step);
  else frame_.loop(number(0), geometry.depth / edge, 1, add_step);
  return frame_.constant(Type::b8, false);
}

Value TileLowering::store(const TileGeometry& geometry, const KernelElement& to,
                          const KernelArray& sums) {
  const Type type = to.array.type;
  const FragmentLayout layout{frame_.subgroup_width()};
  // In subgroups of 32, a lane's sums come in adjacent pairs.
  if (!frame_.target().has_tensor_cores() || layout.lanes != 32 || geometry.transposes_first ||
      !has_adjacent_elements(frame_, to.array) || kind_of(type) != Kind::floating)
    return frame_.constant(Type::b8, true);
  const Value accepts = has_aligned_rows(frame_, to.array, 2 * size_of(type)) &
                        is_inside(to, geometry.rows, geometry.columns);
  const int across = geometry.columns / layout.columns();
  const auto store_pair = [&](Value pair) {
    const Value first = 2 * pair, fragment = first / FragmentLayout::sum_elements;
    const auto [row, column] = layout.sum(item_ & (layout.lanes - 1), first & 2);
    const KernelMemory::Address address =
        memory_.address_of(moved(to, row + fragment / across * FragmentLayout::rows,
                                 column + fragment % across * layout.columns()),
                           0, type);
    const auto sum = [&](Value index) {
      return frame_.convert(frame_.load(sums.memory, index), type);
    };
    frame_.store_vector(address.memory, address.index, std::array{sum(first), sum(first + 1)});
  };
  frame_.when(accepts, [&] {
    frame_.unrolled(geometry.rows * geometry.columns / layout.lanes / 2, store_pair);
  });
  return !accepts;
}

}  // namespace weft::detail
