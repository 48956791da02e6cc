// Other ways to write an Update or a concatenation, each with the same elements.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Null unless the node is an Update.
const IndexMap* map_of_update(const Node& node);
/// Whether `reader` is a Reindex of exactly the elements that the map selects from `array`.
bool reads_same(const Node& reader, const Node& array, const IndexMap& map);
Formula undefined_like(const Node& model);

/// The elements that an Update writes, as a range along each axis. Its map must take a box.
struct UpdatedBox {
  explicit UpdatedBox(const Node& update);

  std::int64_t end(int axis) const { return corner[axis] + shape[axis]; }
  /// The only axis along which it is not the whole.
  std::optional<int> slab_axis() const;

  Shape whole, corner, shape;
};

// These three take the Update of a box.

/// `where(inside the box, the values at the nearest point of the box, the base)`.
Formula selected(const Node& update);
/// A copy of one plane to another, as in `p(0) = p(1)`, selects an index instead of a value. So the
/// base is computed once at each point. Null for any other Update.
Formula redirected(const Node& update);
/// The values in a new array, around which only the rest of the base is copied.
Formula framed(const Node& update);

/// A concatenation as a chain of Updates of a new array.
Formula assembled(const Node& whole);

}  // namespace weft::detail
