// Tiles of a kernel's arrays, and their products on tensor cores.
#pragma once

#include "weft/val.hpp"

#pragma GCC visibility push(default)
namespace weft {

struct TileCopyOptions {
  /// The copy is complete after this many barriers. More give it longer to arrive.
  int barriers = 1;
};

namespace detail {

struct TileState {
  Symbol array;
  Type type;
  SmallVector<Symbol, 4> corner;  ///< the indices of its first element
  int rows, columns;              ///< along the array's last two axes
  bool is_transposed = false;

  Shape shape() const { return is_transposed ? Shape{columns, rows} : Shape{rows, columns}; }
};

TileState tile_of(Symbol array, const Shape& shape, std::span<const Formula> indices);
void copy_tile(const TileState& to, const TileState& from, const TileCopyOptions& options);

}  // namespace detail

/// A block of the last two axes of a Ref; see `Ref::tile`. It refers to the array's elements, and
/// holds none.
template <class T>
class MatrixTile {
 public:
  MatrixTile(const MatrixTile&) = default;
  /// As with a Ref, an assignment inside a recorded branch would not depend on the condition.
  MatrixTile& operator=(const MatrixTile&) = delete;

  Shape shape() const { return state_.shape(); }
  MatrixTile transposed() const {
    MatrixTile turned = *this;
    turned.state_.is_transposed = !state_.is_transposed;
    return turned;
  }

 private:
  friend struct detail::Internals;
  MatrixTile(detail::Internals /*tag*/, detail::TileState state) : state_(std::move(state)) {}

  detail::TileState state_;
};

/// A matrix of floats in the registers of a subgroup, whose items each hold some of its elements.
/// `GroupItem::accumulator` makes one.
class TileAccumulator {
 public:
  TileAccumulator(const TileAccumulator&) = delete;
  TileAccumulator& operator=(const TileAccumulator&) = delete;

  Shape shape() const { return {rows_, columns_}; }

  /// Adds `left` times `right`, on tensor cores where there are any. The inner extent is a multiple
  /// of 16. All items of a subgroup must name the same tiles, and all of the group must reach it.
  template <class Left, class Right>
  void add_product(const MatrixTile<Left>& left, const MatrixTile<Right>& right) {
    static_assert(
        detail::type_of<Left> == detail::type_of<Right> && detail::is_half(detail::type_of<Left>),
        "weft: add_product takes two tiles of float16, or two of bfloat16");
    add_untyped(detail::Internals::state(left), detail::Internals::state(right));
  }

  /// Calls `visit(row, column, value)` for each element that this item holds, and keeps any change
  /// to the `Val<float>& value`. Which item holds an element depends on the device.
  template <class Visit>
  void for_each(Visit visit, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    using Index = const Val<std::int64_t>&;
    using Result = std::invoke_result_t<Visit&, Index, Index, Val<float>&>;
    visit_each({"for_each", file, line, !std::is_void_v<Result>},
               [&](Index row, Index column, Val<float>& value) { visit(row, column, value); });
  }

  /// Writes the elements to a tile of the same shape, converted as by `cast`.
  template <class T>
  void store(const MatrixTile<T>& to) {
    static_assert(!std::is_const_v<T> && detail::Numeric<T>,
                  "weft: an accumulator is stored to a tile of numbers that can be written");
    store_untyped(detail::Internals::state(to));
  }

 private:
  friend class GroupItem;
  using Visitor =
      detail::Callback<void(const Val<std::int64_t>&, const Val<std::int64_t>&, Val<float>&)>;

  explicit TileAccumulator(const Shape& shape);
  void add_untyped(const detail::TileState& left, const detail::TileState& right);
  void visit_each(const detail::KernelBlock& block, Visitor visit);
  int own_count() const { return rows_ * columns_ / detail::subgroup_width(); }
  void store_untyped(const detail::TileState& to);

  detail::Symbol sums_;  ///< a private array
  int rows_ = 0, columns_ = 0;
};

}  // namespace weft
#pragma GCC visibility pop
