// A kernel's first parameter: which item this is, and what the items of a group do together.
#pragma once

#include "weft/control.hpp"
#include "weft/ref.hpp"
#include "weft/scalar.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// One point of the range that was launched.
class Item {
 public:
  /// The position along an axis of the range. That of a GroupItem may lie beyond the range.
  Val<std::int64_t> index(detail::Int axis) const { return at(detail::Position::index, axis); }
  /// The extent of the range.
  Val<std::int64_t> range(detail::Int axis) const { return at(detail::Position::range, axis); }

  /// An array that is private to this item, initialised to zero. An item has 4 KiB in total.
  template <class T>
  Ref<T> private_array(const Shape& shape) const {
    return detail::Internals::make<Ref<T>>(
        detail::declare_array(detail::Scope::item, detail::type_of<T>, shape));
  }

 private:
  friend class GroupItem;
  friend struct detail::Internals;
  explicit Item(detail::Internals /*tag*/) {}

  static Val<std::int64_t> at(detail::Position what, std::int64_t axis) {
    return detail::make_val<std::int64_t>(detail::position(what, axis));
  }
};

/// An item of a launch with groups. The range is rounded up to whole groups, and every item runs.
///
/// All items of a group must reach a barrier or a collective together. One under a branch or loop
/// that may differ between them is a TraceError.
class GroupItem : public Item {
 public:
  /// False for the items that rounding the range up has added.
  Val<bool> in_range() const { return detail::make_val<bool>(detail::is_in_range()); }
  /// Along an axis: the item's index in its group, the group's index, and the number of groups.
  Val<std::int64_t> local_index(detail::Int axis) const {
    return at(detail::Position::local_index, axis);
  }
  Val<std::int64_t> group_index(detail::Int axis) const {
    return at(detail::Position::group_index, axis);
  }
  Val<std::int64_t> group_count(detail::Int axis) const {
    return at(detail::Position::group_count, axis);
  }
  /// This is a plain value, because a kernel is recorded separately for each group shape.
  const Shape& group_shape() const { return detail::group_shape(); }

  /// An uninitialised array in the group's local (shared) memory. A group has 48 KiB in total.
  template <class T>
  Ref<T> local(const Shape& shape) const {
    return detail::Internals::make<Ref<T>>(
        detail::declare_array(detail::Scope::group, detail::type_of<T>, shape));
  }
  /// Waits for the whole group, and makes its earlier writes to any memory visible to its items.
  void barrier() const { detail::record_barrier(); }

  /// The group's items copy a tile together. It is complete only after the next barrier, so a GPU
  /// can compute while it loads.
  template <class T, class From>
  void copy(const MatrixTile<T>& to, const MatrixTile<From>& from,
            const TileCopyOptions& options = {}) const {
    static_assert(std::is_same_v<T, std::remove_const_t<From>>,
                  "weft: copy takes a tile that can be written, and one of the same element type");
    detail::copy_tile(detail::Internals::state(to), detail::Internals::state(from), options);
  }
  /// A matrix of zeros for each subgroup, to add products of tiles to. Its extents are multiples of
  /// 16, and the group's size is a multiple of 64.
  TileAccumulator accumulator(const Shape& shape) const { return TileAccumulator(shape); }

  /// Reduces the group's values in row-major order, with an associative `op`, for every item.
  template <detail::Traced V, class Op>
  auto reduce(const V& value, Op op) const {
    using T = detail::Unlifted<V>;
    const Ref<T> totals = subgroup_totals<T>(subgroup_scan(value, op));
    Val<T> total = totals(0);
    for (int other = 1; other < subgroups(); ++other)
      total = detail::combined_by<T>(op, total, totals(other));
    barrier();
    return detail::relifted(total);
  }

  /// An inclusive scan: combines this item's value with those of the items before it.
  template <detail::Traced V, class Op>
  auto scan(const V& value, Op op) const {
    using T = detail::Unlifted<V>;
    Val<T> own = subgroup_scan(value, op);
    const Ref<T> totals = subgroup_totals<T>(own);
    when(has_earlier_subgroup(), [&] {
      Val<T> before = totals(0);
      loop(1, subgroup_index(), [&](Val<std::int64_t> other) {
        before = detail::combined_by<T>(op, before, totals(other));
      });
      own = detail::combined_by<T>(op, before, own);
    });
    barrier();
    return detail::relifted(own);
  }

  /// 32 or 64, depending on the device. A group's last subgroup may have fewer items.
  int subgroup_size() const { return detail::subgroup_width(); }
  /// Subgroups are runs of `subgroup_size()` items, in the row-major order of the group.
  Val<std::int32_t> subgroup_index() const;
  /// The item's index in its subgroup.
  Val<std::int32_t> lane() const;

  /// The value of another lane; or this item's own, if there is no such lane.
  template <detail::Traced V, detail::TracedIndex Lane>
  auto shuffle(const V& value, const Lane& from) const {
    using T = detail::Unlifted<V>;
    return detail::lift<T>(
        detail::record_shuffle(detail::current<T>(value), detail::current<std::int64_t>(from)));
  }
  /// These three read from `lane() - distance`, `lane() + distance` and `lane() ^ mask`.
  template <detail::Traced V, detail::TracedIndex Distance>
  auto shuffle_up(const V& value, const Distance& distance) const {
    return shuffle(value, lane() - distance);
  }
  template <detail::Traced V, detail::TracedIndex Distance>
  auto shuffle_down(const V& value, const Distance& distance) const {
    return shuffle(value, lane() + distance);
  }
  template <detail::Traced V, detail::TracedIndex Mask>
  auto shuffle_xor(const V& value, const Mask& mask) const {
    return shuffle(value, lane() ^ mask);
  }

  /// A bit for each lane of the subgroup in which the condition holds.
  Val<std::uint64_t> ballot(const Val<bool>& condition) const;
  Val<bool> subgroup_any(const Val<bool>& condition) const;
  Val<bool> subgroup_all(const Val<bool>& condition) const;

  /// As `scan` and `reduce`, within the subgroup.
  template <detail::Traced V, class Op>
  auto subgroup_scan(const V& value, Op op) const {
    using T = detail::Unlifted<V>;
    Val<T> own = value;
    for (int distance = 1; distance < subgroup_size() && distance < items(); distance *= 2) {
      const Val<T> earlier = shuffle_up(own, distance);
      when(has_lane_before(distance), [&] { own = detail::combined_by<T>(op, earlier, own); });
    }
    return detail::relifted(own);
  }
  template <detail::Traced V, class Op>
  auto subgroup_reduce(const V& value, Op op) const {
    return shuffle(subgroup_scan(value, op), last_lane());
  }

 private:
  friend struct detail::Internals;
  explicit GroupItem(detail::Internals tag) : Item(tag) {}

  int items() const { return static_cast<int>(detail::count_of(group_shape())); }
  int subgroups() const { return (items() + subgroup_size() - 1) / subgroup_size(); }
  Val<std::int32_t> last_lane() const;
  Val<bool> is_last_lane() const;
  Val<bool> has_lane_before(int distance) const;
  Val<bool> has_earlier_subgroup() const;

  template <class T>
  Ref<T> subgroup_totals(const Val<T>& scanned) const {
    // Sized for the narrowest subgroups, so that the limit on local memory is the same everywhere.
    Ref<T> totals = detail::Internals::make<Ref<T>>(detail::declare_array(
        detail::Scope::collective, detail::type_of<T>, {(items() + 31) / 32}));
    when(is_last_lane(), [&] { totals(subgroup_index()) = scanned; });
    barrier();
    return totals;
  }
};

}  // namespace weft
#pragma GCC visibility pop
