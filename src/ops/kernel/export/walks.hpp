// Integers that are linear in an item's position, and the boxes of items that conditions select.
#pragma once

#include "kernel/analysis.hpp"

namespace weft::detail::portable {

/// Set if the integer is a constant, or is linear in the item's position along one axis.
std::optional<IndexMap::Source> walk_of(const Formula& value, const Grid& grid,
                                        const Analysis& analysis);

/// For each axis of the range, bounds on the positions of the items that run a block.
using ItemBox = std::vector<Analysis::Interval>;
ItemBox whole_box(const Grid& grid);
/// A box around those of its items for which the condition has the value `holds`.
ItemBox narrowed(ItemBox box, const Formula& condition, bool holds, const Grid& grid,
                 const Analysis& analysis);
/// The values that the walk takes in the box.
Analysis::Interval range_in(const ItemBox& box, const IndexMap::Source& walk);

}  // namespace weft::detail::portable
