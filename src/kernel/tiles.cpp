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

/// The element that lies so far from `corner` along the last two axes.
KernelElement moved(KernelElement corner, Value rows, Value columns) {
  ir::Builder& out = *rows.builder;
  const auto last = corner.indices.end() - 1;
  last[-1] = last[-1] + out.convert(rows, Type::i64);
  last[0] = last[0] + out.convert(columns, Type::i64);
  return corner;
}

/// Whether the whole tile is inside its array.
Value is_inside(const KernelElement& corner, int rows, int columns) {
  ir::Builder& out = *corner.array.memory.builder;
  const std::size_t rank = corner.indices.size();
  Value inside = out.constant(Type::b8, true);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const int extent = axis + 1 == rank ? columns : axis + 2 == rank ? rows : 1;
    const Value index = corner.indices[axis];
    inside = inside & (index >= 0) & (index <= corner.array.extents[axis] - extent);
  }
  return inside;
}

/// Whether the array is local, and each of its rows begins on a vector's boundary.
bool has_aligned_local_rows(const KernelArray& array) {
  if (array.argument != KernelArray::local || !array.shape || array.type != array.whole_type)
    return false;
  return (*array.shape)[array.shape->rank() - 1] * size_of(array.type) % vector_bytes == 0;
}

/// One factor of a product, from which it loads 16 x 16 blocks.
class Factor {
 public:
  Factor(KernelFrame& frame, KernelMemory& memory, KernelElement corner, int rows, int columns,
         bool is_transposed, bool is_right)
      : frame_(frame),
        memory_(memory),
        corner_(std::move(corner)),
        is_transposed_(is_transposed),
        is_right_(is_right) {
    if (is_transposed) std::swap(rows, columns);
    const std::optional<Shape>& whole = corner_.array.shape;
    loads_whole_ = frame.target().loads_fragments() && has_aligned_local_rows(corner_.array) &&
                   count_of(*whole) > 0 && (*whole)[whole->rank() - 2] >= rows &&
                   (*whole)[whole->rank() - 1] >= columns;
    if (!loads_whole_ || !frame.form().checked) return;
    // A tile that is outside has been reported. It reads the array's first tile instead.
    const Value inside = is_inside(corner_, rows, columns);
    for (Value& index : corner_.indices) index = ir::select(inside, index, 0);
  }

  /// This lane's words of the block at (row, column). A right factor may have two fragments there.
  std::vector<Value> block(Value row, Value column) {
    const FragmentLayout layout{frame_.subgroup_width()};
    const Value lane = frame_.item_index() & (layout.lanes - 1);
    if (loads_whole_) {
      const KernelElement start = is_transposed_
                                      ? at(row + (lane & 8), column + (lane & 7) + 8 * (lane >> 4))
                                      : at(row + (lane & 15), column + 8 * (lane >> 4));
      const KernelMemory::Address address = memory_.address_of(start, 0, start.array.type);
      return ir::load_fragments(address.memory, address.index, is_right_ != is_transposed_);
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
  KernelElement corner_;
  bool is_transposed_, is_right_;
  bool loads_whole_;  ///< by one instruction, rather than element by element
};

}  // namespace

Value attempt_copy(KernelFrame& frame, KernelMemory& memory, const TileGeometry& geometry,
                   const KernelElement& to, const KernelElement& from) {
  const Type type = from.array.type;
  const int width = copy_width(type, geometry.columns), argument = from.array.argument;
  if (!frame.target().has_groups() || geometry.transposes_first || argument < 0 ||
      !frame.form().arguments[argument].unit_step || type != from.array.whole_type ||
      width * size_of(type) != vector_bytes || !has_aligned_local_rows(to.array))
    return frame.constant(Type::b8, true);

  const auto address_of = [&](const KernelElement& element) {
    return memory.address_of(element, 0, type);
  };
  const Value first = frame.constant(frame.index_type(), 0);
  Value bits = frame.address(from.array.memory, first);
  for (std::size_t axis = 0; axis + 1 < from.indices.size(); ++axis) {
    bits = bits |
           frame.convert(from.array.strides[axis], Type::u64) * size_of(from.array.memory.type());
  }
  const Value accepts = ir::equal(bits & (vector_bytes - 1), 0) &
                        is_inside(from, geometry.rows, geometry.columns) &
                        is_inside(to, geometry.rows, geometry.columns);

  // Each item takes the same pieces as in the plain form.
  const int items = frame.kernel().group_size, across = geometry.columns / width;
  const int pieces = geometry.rows * across;
  const auto copy_piece = [&](Value piece) {
    const Value row = piece / across, column = piece % across * width;
    const KernelMemory::Address target = address_of(moved(to, row, column));
    const KernelMemory::Address source = address_of(moved(from, row, column));
    frame.copy_to_local(target.memory, target.index, source.memory, source.index);
  };
  frame.when(accepts, [&] {
    const Value item = frame.convert(frame.item_index(), Type::u32) % items;
    frame.unrolled(pieces / items,
                   [&](Value pass) { copy_piece(item + frame.convert(pass, Type::u32) * items); });
    if (const int rest = pieces % items; rest > 0)
      frame.when(item < rest, [&] { copy_piece(item + (pieces - rest)); });
  });
  return !accepts;
}

Value attempt_product(KernelFrame& frame, KernelMemory& memory, const TileGeometry& geometry,
                      const KernelElement& left, const KernelElement& right,
                      const KernelArray& sums) {
  if (!frame.target().has_tensor_cores()) return frame.constant(Type::b8, true);
  constexpr int edge = FragmentLayout::depth, words = FragmentLayout::right_elements / 2;
  const auto number = [&](int value) { return frame.constant(Type::i32, value); };
  Factor first(frame, memory, left, geometry.rows, geometry.depth, geometry.transposes_first,
               false);
  Factor second(frame, memory, right, geometry.depth, geometry.columns, geometry.transposes_second,
                true);

  const auto add_step = [&](Value step) {
    std::vector<Value> rights;
    for (int column = 0; column < geometry.columns; column += edge)
      std::ranges::copy(second.block(step * edge, number(column)), std::back_inserter(rights));
    int own = 0;
    for (int row = 0; row < geometry.rows; row += edge) {
      const std::vector<Value> lefts = first.block(number(row), step * edge);
      for (std::size_t word = 0; word < rights.size(); word += words) {
        std::array<Value, FragmentLayout::sum_elements> old;
        for (int i = 0; i < std::ssize(old); ++i) old[i] = frame.load(sums.memory, number(own + i));
        const std::span<const Value> fragment = std::span(rights).subspan(word, words);
        for (const Value& sum : ir::multiply_fragments(left.array.type, lefts, fragment, old))
          frame.store(sums.memory, number(own++), sum);
      }
    }
  };
  if (geometry.depth <= max_unrolled_depth) frame.unrolled(geometry.depth / edge, add_step);
  else frame.loop(number(0), geometry.depth / edge, 1, add_step);
  return frame.constant(Type::b8, false);
}

}  // namespace weft::detail
