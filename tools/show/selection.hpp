// Parts of an entry that hold plain numbers, and the loops that read them as the entry streams by.
#pragma once

#include "io/picture/value_range.hpp"
#include "weft/detail/entries.hpp"

namespace weft::show {

/// A box within an entry, or within one field of an entry's structs. A field's own axes come last.
struct Selection {
  /// The shape without the axes that one index selects.
  Shape shape() const;
  /// The name, with subscripts unless the box is the whole.
  std::string label() const;
  /// Keeps only the first index of the box along the axis.
  void select_first(int axis);
  /// Takes Python's integers and ranges without a step, as in `0, :, 2:-2`.
  void select(std::string_view subscripts);

  std::string entry;
  std::string name;  ///< such as `particles.position`
  detail::Type type;
  std::int64_t offset = 0;  ///< of the field, in bytes
  Shape field_strides{};    ///< in bytes
  Shape whole{};
  Shape start{};
  Shape extents{};
  std::vector<bool> is_indexed{};
};

/// An array of numbers gives one selection, and an array of structs gives one for each field.
std::vector<Selection> selections_of(const std::string& entry, const detail::Dtype& dtype,
                                     const Shape& shape);

/// What reading a selection gives.
struct Contents {
  /// The kept elements, as an array on the CPU.
  detail::Formula values(const Selection& selection) const;

  detail::NumberSummary summary;
  std::vector<std::byte> elements;
};

/// Reads selections of one entry in one pass. It keeps the elements of those that have at most
/// `max_kept`, and otherwise needs memory only for one slab.
std::vector<Contents> read_selections(detail::EntryReader& file,
                                      std::span<const Selection> selections, std::int64_t max_kept);

}  // namespace weft::show
