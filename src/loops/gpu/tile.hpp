// The geometry of tiles. A tile is the block of points that one group takes at a time. It has an
// extent along every loop, so that each access can find long contiguous runs in it, at any rank.
#pragma once

#include "loops/nest.hpp"

namespace weft::detail {

/// The order in which the loops move through an access's memory.
struct AccessOrder {
  /// Over the nest's first `loop_count` loops.
  AccessOrder(const Nest& nest, const Access& access, int loop_count);
  AccessOrder(const Nest& nest, const Access& access) : AccessOrder(nest, access, nest.rank()) {}

  /// How many points of the tile are consecutive in this order, in a nest with these extents.
  std::int64_t run_in(const Shape& tile, const Shape& extents) const;
  /// How many distinct elements the access touches in the tile.
  std::int64_t points_in(const Shape& tile) const;

  Axes loops;       ///< by ascending stride, and then those along which the address is constant
  int varying = 0;  ///< how many of them move the address
  int bytes;        ///< the element size; scaling it up makes `grow_tile` settle for shorter runs
};

/// How a group's items cover a tile. They lie side by side in a block of `spans`, with the first
/// loop of `order` fastest, and that block is repeated over the tile.
struct ThreadLayout {
  /// Deals the items out to `loops` in turn, and leaves the other spans at 1.
  ThreadLayout(const Shape& tile, Axes loops, std::int64_t items);

  /// The layout along the loops `[first, end)` only.
  ThreadLayout part(int first, int end) const;
  std::int64_t points_per_item(const Shape& tile) const;
  /// The offset of each of an item's points from its first.
  std::vector<Shape> offsets(const Shape& tile) const;

  Axes order;
  Shape spans;
};

/// Where the points of a tile lie in local memory.
struct LocalLayout {
  /// Lays the tile out in the order of `loops`, and pads it within `capacity` elements of `unit`
  /// bytes so that the thread layouts that will access it meet few bank conflicts.
  LocalLayout(const Shape& tile, const Axes& loops, std::span<const ThreadLayout> users, int unit,
              std::int64_t capacity);

  /// The capacity to give a tile of so many points: up to a quarter more goes to padding.
  static int padded(int points) { return points + points / 4; }

  Linear place;
  std::int64_t size = 0;
};

/// How many elements of the type share one word of a bank of local memory, and at least one.
int elements_per_bank(Type type);

/// How many tiles cover each loop.
Shape tile_counts(const Shape& tile, Shape extents);

}  // namespace weft::detail
