// Records copies and products of tiles. Each goes on the tape as an attempt at the hardware's
// instructions, and then as ordinary statements that run if the attempt is declined. Derivatives
// and batches see only those statements.
#include "kernel/tiles.hpp"

#include <bit>
#include <utility>

#include "codegen/tensor_cores.hpp"
#include "frontend/kernels/tape_value.hpp"
#include "support/text.hpp"
#include "weft/kernel.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::int64_t max_tile_extent = 1 << 14;
constexpr int max_copy_barriers = 8;
/// The widest subgroup, so that a kernel which runs on one device runs on all.
constexpr int accumulator_items = 64;
/// What fits in the 4 KiB of private memory of each of 32 items.
constexpr std::int64_t max_accumulator_elements = 32 << 10;

KernelRecording& tile_recording() { return KernelRecording::current("A tile"); }

TapeValue value_on_tape(Symbol symbol) {
  const KernelRecording::Meaning& meaning = tile_recording().meaning_of(symbol);
  return {tile_recording(), meaning.id, meaning.type};
}

TapeValue index_on_tape(std::int64_t number) {
  return {tile_recording(), tile_recording().append_integer(Type::i64, number), Type::i64};
}

TapeValue item_on_tape() { return {tile_recording(), flat_local_index()}; }

void fault_unless(const TapeValue& condition, std::string_view message) {
  condition.with(Op::equal, 0).when([&] { tile_recording().append_fault(message); });
}

/// The statements on a tile's elements. A row and a column count within the tile, and are i32.
class TileOnTape {
 public:
  using Code = KernelTape::Code;

  explicit TileOnTape(const TileState& tile) : tile_(tile), array_(value_on_tape(tile.array)) {
    for (const Symbol index : tile.corner) corner_.push_back(value_on_tape(index));
  }

  const std::vector<TapeValue>& corner() const { return corner_; }
  TapeValue first_element() const { return element(corner_, false); }

  /// Reports a bad index, and gives whether there is none.
  TapeValue check() const {
    const bool may_overhang = tile_recording().meaning_of(tile_.array).argument.has_value();
    TapeValue is_valid = corner_[0] >= 0;
    for (int axis = 0; axis <= last_axis(); ++axis) {
      if (axis > 0) is_valid = is_valid & (corner_[axis] >= 0);
      if (!may_overhang || axis < last_axis() - 1)
        is_valid = is_valid & (extent(axis) - span(axis) >= corner_[axis]);
    }
    if (tile_recording().form().checked) fault_unless(is_valid, bad_tile_message);
    return is_valid;
  }

  TapeValue read(const TapeValue& row, const TapeValue& column) const {
    return element(indices(row, column), false)
        .then({.code = Code::read_or, .type = tile_.type},
              TapeValue(tile_recording(), scalar(false, tile_.type, "tile")));
  }

  /// How many of the tile's rows and columns may be written. It checks the tile.
  ir::MatrixIndex<TapeValue> room() const {
    const TapeValue is_valid = check().as(Type::i32);
    const auto along = [&](int axis) {
      const TapeValue left = (extent(axis) - corner_[axis]).with(Op::minimum, span(axis));
      return left.with(Op::maximum, 0).as(Type::i32) * is_valid;
    };
    return {along(row_axis()), along(column_axis())};
  }

  void write(const ir::MatrixIndex<TapeValue>& limits, const TapeValue& row,
             const TapeValue& column, const TapeValue& value) const {
    const TapeValue has_row = row < limits.row;
    (has_row & (column < limits.column)).when([&] {
      element(indices(row, column), true).then({Code::store}, value);
    });
  }

 private:
  int last_axis() const { return static_cast<int>(corner_.size()) - 1; }
  int row_axis() const { return last_axis() - (tile_.is_transposed ? 0 : 1); }
  int column_axis() const { return last_axis() - (tile_.is_transposed ? 1 : 0); }
  int span(int axis) const {
    return axis == last_axis() ? tile_.columns : axis == last_axis() - 1 ? tile_.rows : 1;
  }
  TapeValue extent(int axis) const { return array_.then({Code::extent, 0, 0, Type::i64, axis}); }

  std::vector<TapeValue> indices(const TapeValue& row, const TapeValue& column) const {
    std::vector<TapeValue> all = corner_;
    all[row_axis()] = all[row_axis()] + row.as(Type::i64);
    all[column_axis()] = all[column_axis()] + column.as(Type::i64);
    return all;
  }

  TapeValue element(const std::vector<TapeValue>& at, bool is_inside) const {
    std::vector<KernelTape::Id> operands{array_.id()};
    for (const TapeValue& index : at) operands.push_back(index.id());
    return {tile_recording(), tile_recording().append({Code::element, is_inside}, operands),
            tile_.type};
  }

  const TileState& tile_;
  TapeValue array_;
  std::vector<TapeValue> corner_;
};

KernelTape::Entry attempt_entry(KernelTape::Code code, const TileGeometry& geometry) {
  return {.code = code, .immediate = std::bit_cast<std::int64_t>(geometry)};
}

void check_same_in_subgroup(const TileOnTape& left, const TileOnTape& right) {
  const TapeValue first_lane = index_on_tape(0);
  TapeValue hash = first_lane.as(Type::u32);
  for (const TileOnTape* tile : {&left, &right}) {
    for (const TapeValue& index : tile->corner())
      hash = hash * tile_hash_factor + index.as(Type::u32);
  }
  const TapeValue first =
      hash.then({.code = KernelTape::Code::shuffle, .type = Type::u32}, first_lane);
  fault_unless(hash.with(Op::equal, first), differing_tiles_message);
}

/// One of an item's elements of an accumulator, whose private array holds the fragments in
/// row-major order, with four elements of each.
struct OwnSum {
  OwnSum(Symbol sums, int columns, const TapeValue& index)
      : element(value_on_tape(sums).then({KernelTape::Code::element, 1}, index)),
        place(place_of(index.as(Type::i32), columns)) {}

  static ir::MatrixIndex<TapeValue> place_of(const TapeValue& index, int columns) {
    const ir::FragmentLayout layout{subgroup_width()};
    const int across = columns / layout.columns();
    const TapeValue fragment = index >> 2, lane = item_on_tape() & (layout.lanes - 1);
    const auto [row, column] = layout.sum(lane, index & 3);
    return {row + fragment / across * ir::FragmentLayout::rows,
            column + fragment % across * layout.columns()};
  }

  TapeValue read() const {
    return element.then({.code = KernelTape::Code::read, .type = Type::f32});
  }
  void write(const TapeValue& value) const { element.then({KernelTape::Code::store}, value); }

  TapeValue element;
  ir::MatrixIndex<TapeValue> place;
};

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
  if (whole.is_private) {
    throw TraceError(
        "tile: a private array differs among the items that share a tile's work. Take the tile of "
        "a local array or of an argument.");
  }
  TileState tile{array, whole.type, {}, static_cast<int>(shape[0]), static_cast<int>(shape[1])};
  for (int axis = 0; axis < whole.rank; ++axis) {
    TapeValue index(tile_recording(), indices[axis]);
    if (const int tiled = axis - (whole.rank - 2); tiled >= 0) index = index * shape[tiled];
    tile.corner.push_back(tile_recording().define({index.id(), Type::i64}));
  }
  return tile;
}

void copy_tile(const TileState& to, const TileState& from, const TileCopyOptions& options) {
  if (options.barriers < 1 || options.barriers > max_copy_barriers) {
    throw TraceError(text("copy: a copy ends by 1 to {} barriers, not {}.", max_copy_barriers,
                          options.barriers));
  }
  check_same_shape("copy", to.shape(), from.shape());
  // The items follow the rows of the source, so that neighbours read neighbouring elements.
  TileState upright = from, turned = to;
  turned.is_transposed = to.is_transposed != std::exchange(upright.is_transposed, false);
  const TileOnTape source(upright), target(turned);
  const TileGeometry geometry{static_cast<std::uint16_t>(from.rows),
                              static_cast<std::uint16_t>(from.columns),
                              static_cast<std::uint16_t>(options.barriers), turned.is_transposed};
  const TapeValue is_declined = target.first_element().then(
      attempt_entry(KernelTape::Code::copy_tile, geometry), source.first_element());
  is_declined.when([&] {
    source.check();
    const ir::MatrixIndex<TapeValue> room = target.room();
    const int width = copy_width(from.type, from.columns), across = from.columns / width;
    const TapeValue piece = item_on_tape().as(Type::i64).begin_loop(
        std::int64_t{from.rows} * across, count_of(group_shape()));
    tile_recording().own_body([&] {
      const TapeValue row = piece.as(Type::i32) / across,
                      first = piece.as(Type::i32) % across * width;
      const TapeValue k = index_on_tape(0).begin_loop(width, 1);
      tile_recording().own_body([&] {
        const TapeValue column = first + k.as(Type::i32);
        target.write(room, row, column, source.read(row, column));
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

// Loops over the sums are unrolled, so that the sums stay in registers.
void TileAccumulator::visit_each(const detail::KernelBlock& block, Visitor visit) {
  using namespace detail;
  const BlockSite site{block.name, true, block.file, block.line};
  if (block.returns_value) tile_recording().refuse_result(site);
  const TapeValue index = index_on_tape(0).begin_loop(own_count(), 1, true);
  tile_recording().loop_body(site, own_count(), visit.type(), [&] {
    const OwnSum sum(sums_, columns_, index);
    const auto as_val = [](const TapeValue& x) {
      return make_val<std::int64_t>(x.as(Type::i64).formula());
    };
    const Val<std::int64_t> row = as_val(sum.place.row), column = as_val(sum.place.column);
    Val<float> value = make_val<float>(sum.read().formula());
    visit(row, column, value);
    sum.write({tile_recording(), current<float>(value)});
  });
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
  const TileOnTape first(left), second(right);
  const TileGeometry geometry{
      static_cast<std::uint16_t>(rows_), static_cast<std::uint16_t>(columns_),
      static_cast<std::uint16_t>(depth), left.is_transposed, right.is_transposed};
  const TapeValue start = first.first_element();
  const TapeValue is_declined =
      start.then(attempt_entry(KernelTape::Code::multiply_tiles, geometry), second.first_element(),
                 value_on_tape(sums_));
  is_declined.when([&] {
    first.check();
    second.check();
    check_same_in_subgroup(first, second);
    const TapeValue index = index_on_tape(0).begin_loop(own_count(), 1);
    tile_recording().own_body([&] {
      const OwnSum sum(sums_, columns_, index);
      const TapeValue k = index_on_tape(0).begin_loop(depth, 1);
      tile_recording().own_body([&] {
        const TapeValue factor = first.read(sum.place.row, k).as(Type::f32);
        const TapeValue term = factor * second.read(k, sum.place.column).as(Type::f32);
        sum.write(sum.read() + term);
      });
    });
  });
}

void TileAccumulator::store_untyped(const detail::TileState& to) {
  using namespace detail;
  check_same_shape("store", to.shape(), shape());
  const TileOnTape target(to);
  const TileGeometry geometry{static_cast<std::uint16_t>(rows_),
                              static_cast<std::uint16_t>(columns_), 0, to.is_transposed};
  const TapeValue is_declined = target.first_element().then(
      attempt_entry(KernelTape::Code::store_sums, geometry), value_on_tape(sums_));
  is_declined.when([&] {
    const ir::MatrixIndex<TapeValue> room = target.room();
    const TapeValue index = index_on_tape(0).begin_loop(own_count(), 1, true);
    tile_recording().own_body([&] {
      const OwnSum sum(sums_, columns_, index);
      target.write(room, sum.place.row, sum.place.column, sum.read().as(to.type));
    });
  });
}

}  // namespace weft
