// Records copies and products of tiles. Each goes on the tape as an attempt at the hardware's
// instructions, and then as ordinary statements that run if the attempt is declined. Derivatives
// and batches see only those statements.
#include "kernel/tiles.hpp"

#include "codegen/tensor_cores.hpp"
#include "frontend/kernels/kernel_recording.hpp"
#include "graph/function.hpp"
#include "support/text.hpp"
#include "weft/kernel.hpp"

namespace weft {
namespace detail {
namespace {

using TileIndex = Val<std::int64_t>;

constexpr std::int64_t max_tile_extent = 1 << 14;
/// The widest subgroup, so that a kernel which runs on one device runs on all.
constexpr int accumulator_items = 64;
/// What fits in the 4 KiB of private memory of each of 32 items.
constexpr std::int64_t max_accumulator_elements = 32 << 10;

KernelRecording& tile_recording() { return KernelRecording::current("A tile"); }

TileIndex index_from(const Formula& formula) { return make_val<std::int64_t>(formula); }

void own_when(const Val<bool>& condition, Callback<void()> body) {
  KernelRecording& recording = tile_recording();
  recording.append({KernelTape::Code::when}, {recording.append_formula(current<bool>(condition))});
  recording.own_body(body);
}

/// Appends a loop, whose body must follow, and gives its counter.
Formula begin_loop(const TileIndex& begin, std::int64_t end, std::int64_t step, bool is_unrolled) {
  KernelRecording& recording = tile_recording();
  const KernelTape::Entry entry{KernelTape::Code::loop, is_unrolled, 0, Type::i64, step};
  const auto id_of = [&](const auto& x) {
    return recording.append_formula(current<std::int64_t>(x));
  };
  return recording.formula_of(recording.append(entry, {id_of(begin), id_of(end)}));
}

void own_loop(const TileIndex& begin, std::int64_t end, std::int64_t step,
              Callback<void(const TileIndex&)> body) {
  const Formula counter = begin_loop(begin, end, step, false);
  tile_recording().own_body([&] { body(index_from(counter)); });
}

void fault_when(const Val<bool>& condition, std::string_view message) {
  own_when(condition, [&] { tile_recording().append_fault(message); });
}

/// The indices in the array of an element of the tile.
Formulas indices_in_array(const TileState& tile, const TileIndex& row, const TileIndex& column) {
  Formulas indices;
  for (const Symbol index : tile.corner) indices.push_back(value_of(index));
  const std::size_t last = indices.size() - 1;
  const auto advance = [&](std::size_t axis, const TileIndex& by) {
    indices[axis] = current<std::int64_t>(index_from(indices[axis]) + by);
  };
  advance(tile.is_transposed ? last : last - 1, row);
  advance(tile.is_transposed ? last - 1 : last, column);
  return indices;
}

Formula read_or_zero(const TileState& tile, const TileIndex& row, const TileIndex& column) {
  const Symbol element = element_of(tile.array, indices_in_array(tile, row, column));
  return value_or(element, scalar(false, tile.type, "tile"));
}

void write_if_inside(const TileState& tile, const TileIndex& row, const TileIndex& column,
                     const Formula& value) {
  const Formulas indices = indices_in_array(tile, row, column);
  const auto is_before_end = [&](int axis) {
    return index_from(indices[indices.size() + axis]) < index_from(extent_of(tile.array, axis));
  };
  own_when(is_before_end(-2) & is_before_end(-1),
           [&] { store(element_of(tile.array, indices), 0, value); });
}

/// Appends the attempt, and gives whether it was declined. See `KernelTape::Code::copy_tile`.
Val<bool> is_declined(KernelTape::Code code, const TileGeometry& geometry, const TileState& first,
                      const TileState& second, std::optional<Symbol> sums = {}) {
  KernelRecording& recording = tile_recording();
  std::vector<KernelTape::Id> operands;
  for (const TileState* tile : {&first, &second}) {
    Formulas corner;
    for (const Symbol index : tile->corner) corner.push_back(value_of(index));
    operands.push_back(recording.meaning_of(element_of(tile->array, corner)).id);
  }
  if (sums) operands.push_back(recording.meaning_of(*sums).id);
  const KernelTape::Entry attempt{.code = code, .immediate = std::bit_cast<std::int64_t>(geometry)};
  return make_val<bool>(recording.formula_of(recording.append(attempt, operands)));
}

void check_same_in_subgroup(const TileState& left, const TileState& right) {
  Val<std::uint32_t> hash = 0;
  for (const TileState* tile : {&left, &right}) {
    for (const Symbol index : tile->corner)
      hash = hash * 0x9e3779b1U + cast<std::uint32_t>(index_from(value_of(index)));
  }
  const Formula first = record_shuffle(current<std::uint32_t>(hash), current<std::int64_t>(0));
  fault_when(hash != make_val<std::uint32_t>(first),
             "the items of a subgroup give add_product different tiles");
}

void check_same_shape(const char* name, const Shape& to, const Shape& from) {
  if (to != from)
    throw TraceError(
        text("{}: the shapes {} and {} differ.", name, to_string(to), to_string(from)));
}

}  // namespace

TileState tile_of(Symbol array, const Shape& shape, std::span<const Formula> indices) {
  const auto is_extent = [](std::int64_t n) { return n >= 1 && n <= max_tile_extent; };
  if (shape.rank() != 2 || !is_extent(shape[0]) || !is_extent(shape[1])) {
    throw TraceError(text("tile: a tile has two extents from 1 to {}, not the shape {}.",
                          max_tile_extent, to_string(shape)));
  }
  const KernelRecording::Meaning whole = tile_recording().meaning_of(array);
  if (whole.rank < 2 || std::ssize(indices) != whole.rank) {
    throw TraceError(
        text("tile: the array has rank {}, and the kernel gives it {} indices. A tile is of an "
             "array of rank 2 or more, with one index for each axis.",
             whole.rank, indices.size()));
  }
  TileState tile{array, whole.type, {}, static_cast<int>(shape[0]), static_cast<int>(shape[1])};
  Val<bool> is_wrong = false;
  for (int axis = 0; axis < whole.rank; ++axis) {
    const bool is_tiled = axis >= whole.rank - 2;
    const std::int64_t extent = is_tiled ? shape[axis - (whole.rank - 2)] : 1;
    const TileIndex index = index_from(indices[axis]);
    const Val<std::uint64_t> limit =
        is_tiled && whole.argument
            ? Val<std::uint64_t>(static_cast<std::uint64_t>(INT64_MAX / extent))
            : floor_divide(cast<std::uint64_t>(index_from(extent_of(array, axis))),
                           static_cast<std::uint64_t>(extent));
    is_wrong = is_wrong | (cast<std::uint64_t>(index) >= limit);
    tile.corner.push_back(declare(current<std::int64_t>(index * extent)));
  }
  if (tile_recording().form().checked) {
    fault_when(is_wrong, whole.argument
                             ? "a tile's index is negative, or outside an axis before the last two"
                             : "a tile is not wholly inside its local or private array");
  }
  return tile;
}

void copy_tile(const TileState& to, const TileState& from) {
  check_same_shape("copy", to.shape(), from.shape());
  // The items follow the rows of the source, so that neighbours read neighbouring elements.
  TileState source = from, target = to;
  target.is_transposed = to.is_transposed != std::exchange(source.is_transposed, false);
  const TileGeometry geometry{static_cast<std::uint16_t>(from.rows),
                              static_cast<std::uint16_t>(from.columns), 0, target.is_transposed};
  own_when(is_declined(KernelTape::Code::copy_tile, geometry, target, source), [&] {
    const int width = copy_width(from.type, from.columns), across = from.columns / width;
    const TileIndex item = index_from(convert(flat_local_index(), Type::i64));
    own_loop(item, from.rows * across, count_of(group_shape()), [&](const TileIndex& piece) {
      const TileIndex row = floor_divide(piece, across), first = (piece - row * across) * width;
      own_loop(0, width, 1, [&](const TileIndex& k) {
        write_if_inside(target, row, first + k, read_or_zero(source, row, first + k));
      });
    });
  });
}

}  // namespace detail

TileAccumulator::TileAccumulator(const Shape& shape) {
  using namespace detail;
  const auto is_extent = [](std::int64_t n) {
    return n > 0 && n <= max_tile_extent && n % 16 == 0;
  };
  if (shape.rank() != 2 || !is_extent(shape[0]) || !is_extent(shape[1]) ||
      count_of(shape) > max_accumulator_elements) {
    throw TraceError(
        text("accumulator: the shape {} is not two multiples of 16, with at most {} elements.",
             to_string(shape), max_accumulator_elements));
  }
  if (const std::int64_t items = count_of(group_shape()); items % accumulator_items != 0) {
    throw TraceError(text("accumulator: the group has {} items, which is not a multiple of {}.",
                          items, accumulator_items));
  }
  rows_ = static_cast<int>(shape[0]);
  columns_ = static_cast<int>(shape[1]);
  sums_ = declare_array(Scope::item, Type::f32, {own_count()});
}

// The private array holds the fragments in row-major order, with four elements of each.
void TileAccumulator::visit_one(const detail::Formula& index, Visitor visit) {
  using namespace detail;
  const ir::FragmentLayout layout{subgroup_width()};
  const int across = columns_ / layout.columns();
  const TileIndex lane = index_from(convert(flat_local_index(), Type::i64)) & (layout.lanes - 1);
  const TileIndex own = index_from(index), fragment = own >> 2;
  const TileIndex down = floor_divide(fragment, across);
  const auto [row, column] = layout.sum(lane, TileIndex(own & 3));
  const Symbol element = element_of(sums_, {&index, 1});
  Val<float> value = make_val<float>(value_of(element));
  visit(row + down * ir::FragmentLayout::rows,
        column + (fragment - down * across) * layout.columns(), value);
  detail::store(element, 0, current<float>(value));
}

// Loops over the sums are unrolled, so that they stay in registers.
void TileAccumulator::visit_each(const detail::KernelBlock& block, Visitor visit) {
  using namespace detail;
  const BlockSite site{block.name, true, block.file, block.line};
  if (block.returns_value) tile_recording().refuse_result(site);
  const Formula index = begin_loop(0, own_count(), 1, true);
  tile_recording().loop_body(site, own_count(), visit.type(), [&] { visit_one(index, visit); });
}

void TileAccumulator::add_untyped(const detail::TileState& left, const detail::TileState& right) {
  using namespace detail;
  const std::int64_t depth = left.shape()[1];
  if (left.shape()[0] != rows_ || right.shape() != Shape{depth, columns_} || depth % 16 != 0) {
    throw TraceError(
        text("add_product: tiles of {} and {} do not give the accumulator's {}, along an inner "
             "extent that is a multiple of 16.",
             to_string(left.shape()), to_string(right.shape()), to_string(shape())));
  }
  for (const TileState* tile : {&left, &right}) {
    if (tile_recording().meaning_of(tile->array).is_private) {
      throw TraceError(
          "add_product: a private array differs among a subgroup's items. Take the tile of a local "
          "array or of an argument.");
    }
  }
  check_same_in_subgroup(left, right);
  const TileGeometry geometry{
      static_cast<std::uint16_t>(rows_), static_cast<std::uint16_t>(columns_),
      static_cast<std::uint16_t>(depth), left.is_transposed, right.is_transposed};
  const auto add = [&](const TileIndex& row, const TileIndex& column, Val<float>& sum) {
    own_loop(0, depth, 1, [&](const TileIndex& k) {
      const auto widened = [](const Formula& x) { return make_val<float>(convert(x, Type::f32)); };
      const Val<float> factor = widened(read_or_zero(left, row, k));
      sum += factor * widened(read_or_zero(right, k, column));
    });
  };
  own_when(is_declined(KernelTape::Code::multiply_tiles, geometry, left, right, sums_), [&] {
    const Formula index = begin_loop(0, own_count(), 1, false);
    tile_recording().own_body([&] { visit_one(index, add); });
  });
}

void TileAccumulator::store_untyped(const detail::TileState& to) {
  using namespace detail;
  check_same_shape("store", to.shape(), shape());
  const auto write = [&](const TileIndex& row, const TileIndex& column, const Val<float>& value) {
    write_if_inside(to, row, column, convert(current<float>(value), to.type));
  };
  const Formula index = begin_loop(0, own_count(), 1, true);
  tile_recording().own_body([&] { visit_one(index, write); });
}

}  // namespace weft
