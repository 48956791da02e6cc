// Writes the code that finds a group's tile, and each item's points in it.
//
// An item computes the coordinates of its first point only. Its other points are at offsets that
// all items share, so each further address takes one addition, however many loops there are. A tile
// or an offset that would pass the end of a loop is shifted back. Loads then need no guard, but
// some points are visited twice.
#pragma once

#include "loops/gpu/tile.hpp"
#include "loops/nest_writer.hpp"

namespace weft::detail {

/// Unravels an index into coordinates in a grid of `counts`. The first loop of `order` is fastest.
class IndexGrid {
 public:
  IndexGrid(NestWriter& out, const Shape& counts, const Axes& order);

  std::int64_t count() const { return count_; }
  /// Sets the counters of the grid's loops.
  void locate(ir::Value number, Point& point) const;

 private:
  NestWriter& out_;
  Axes order_;
  std::vector<std::pair<std::int64_t, Divisor>> cut_;  ///< the loops that have several cells
  std::int64_t count_ = 1;
};

struct TileOrigin {
  explicit TileOrigin(NestWriter& out) : first(out.zero()), overlap(first) {}

  Point first;
  Point overlap;  ///< how far the tile was shifted back into its predecessor
};

/// The tiles along the loops of `order`.
class TileGrid {
 public:
  TileGrid(NestWriter& out, const Shape& tile, const Axes& order);

  std::int64_t count() const { return grid_.count(); }
  /// Sets the origin along those loops.
  void locate(ir::Value number, TileOrigin& origin) const;

 private:
  struct TiledLoop {
    std::int64_t loop;
    ir::Value extent;
    ir::Value last_start;
  };

  IndexGrid grid_;
  std::vector<TiledLoop> loops_;
};

struct TilePoint {
  Point point;
  Point local;         ///< relative to the tile's origin
  ir::Value is_owner;  ///< true in exactly one of the visits to each point
};
using TilePoints = std::vector<TilePoint>;

/// Takes each item through its points of a tile.
class TileWalk {
 public:
  TileWalk(NestWriter& out, const Shape& tile, const ThreadLayout& layout,
           const std::vector<Shape>& offsets);
  TileWalk(NestWriter& out, const Shape& tile, const ThreadLayout& layout)
      : TileWalk(out, tile, layout, layout.offsets(tile)) {}

  /// Runs `body` in the items that have points.
  void visit(const TileOrigin& origin, const std::function<void(const TilePoints&)>& body) const;

 private:
  /// A shifted tile or offset overlaps its predecessor. To store each element once, all loops are
  /// tested for overlap with one addition. Each possible overlap has a bit field in a word, to
  /// which the item and the offset both add. It carries into a guard bit at a repeated point.
  struct Field {
    std::int64_t loop;
    bool is_for_tile;  ///< or else for an offset
    ir::Value unit;
  };

  NestWriter& out_;
  Point local_;
  ir::Value has_points_;
  std::vector<Field> fields_;
  ir::Value guards_;
  std::vector<std::pair<Shape, ir::Value>> offsets_;  ///< with what each adds to the word
};

/// The groups of a tiled kernel that should fit on a compute unit. With no such bound, NVIDIA's
/// compiler saves registers by waiting for some loads before it issues others.
inline constexpr int resident_tiles = 4;

}  // namespace weft::detail
