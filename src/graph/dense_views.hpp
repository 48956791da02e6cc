// Expresses reads and writes of a strided view as pure functions of the dense array that it views.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// A view, whose first element is `offset` bytes into the whole.
struct Window {
  std::int64_t offset;
  Layout layout;

  bool operator==(const Window&) const = default;
};

/// The window has elements, and may be of another type than the whole.
Formula read_window(const Formula& whole, const Window& window);
/// Returns `whole` with `values` in the window. `values` has the window's type and shape.
Formula write_window(const Formula& whole, const Window& window, const Formula& values);

Formula below_reshapes(Formula node);

/// A scatter into a view is traced as the view, the scatter, and an Update that writes it back.
struct ScatterIntoView {
  Formula scatter, view;
};
/// Both are null unless the Update has that form.
ScatterIntoView scatter_into_view(const Node& update);

/// The place in row-major order, within an array of `shape`, of each element that the map takes.
Formula flat_positions_of(const IndexMap& map, const Shape& shape);
/// For each position along the axis of an Extend node, the position in its operand.
Formula extended_positions(const Node& node);

bool are_equal(const IndexMap& a, const IndexMap& b);
/// Whether the map takes a box of its source: no element twice, and none skipped within the box.
bool takes_box(const IndexMap& map);
/// For such a map: its result with the source's order and direction of axes, and where that begins.
std::pair<Formula, Shape> as_box(const Formula& values, const IndexMap& map);

}  // namespace weft::detail
