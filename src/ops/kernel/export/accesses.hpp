// One access by all of a kernel's items at once, as a formula of the whole array.
//
// A value of the items is 0-d, or has the rank of the range, with extent 1 along each axis on which
// it does not vary. A mask is such a value that tells which items take part; null stands for all.
#pragma once

#include "graph/term.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail::portable {

/// The items in both masks.
Formula both(const Formula& a, const Formula& b);
/// Whether all items have the same value.
inline bool is_shared_value(const Formula& value) { return count_of(value->shape) == 1; }
/// The axes of the range along which they have the same value.
Axes constant_axes(const Formula& value, const Shape& range);

struct ItemIndex {
  Formula value;  ///< i64
  /// Set if the index is a constant, or is linear in the item's position along one axis.
  std::optional<IndexMap::Source> walk = {};
  /// If not 0, the walk has step 1, and its positions are taken modulo this.
  std::int64_t period = 0;
  /// The items for which it is inside the array. It may be null if only those take part.
  Formula inside = {};
};

struct ItemAccess {
  Shape range;
  std::vector<ItemIndex> indices;
  Formula mask;
};

// The array holds real scalars. An index outside it reads 0, and writes nothing.
Formula loaded(const Formula& array, const ItemAccess& access);
/// Where several items store to one element, any of them may win.
Formula stored(const Formula& array, const ItemAccess& access, const Formula& value);
Formula added(const Formula& array, const ItemAccess& access, const Formula& term);

struct AtomicResult {
  Formula array;
  Formula old;  ///< what each item found
};
/// The items act one after another, in an order that this function chooses.
AtomicResult after_atomic(Atomic what, const Formula& array, const ItemAccess& access,
                          const Formula& value, const Formula& expected);
/// The same array, by a reduction where that is possible, for an atomic whose result is unused.
Formula after_unused_atomic(Atomic what, const Formula& array, const ItemAccess& access,
                            const Formula& value, const Formula& expected);

}  // namespace weft::detail::portable
