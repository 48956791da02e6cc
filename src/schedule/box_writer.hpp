// Writes the code that finds a group's box, and each item's points in it.
//
// An item works out one point. Its others are the same steps away for every item, so their
// addresses take one addition of an argument each, however many loops there are.
#pragma once

#include "schedule/box.hpp"
#include "schedule/nest_writer.hpp"

namespace weft::detail {

/// Numbers the cells of a grid whose first loop in `order` is fastest.
class Grid {
 public:
  Grid(NestWriter& out, const Shape& counts, const Axes& order);

  std::int64_t count() const { return count_; }
  /// Sets the counters of the grid's loops.
  void locate(ir::Value number, Point& point) const;

 private:
  NestWriter& out_;
  Axes order_;
  std::vector<std::pair<std::int64_t, Divisor>> cut_;  ///< the loops that have several cells
  std::int64_t count_ = 1;
};

/// The boxes along the loops of `order`.
class Boxes {
 public:
  Boxes(NestWriter& out, const Shape& box, const Shape& extents, const Axes& order);

  std::int64_t count() const { return grid_.count(); }
  /// Sets those counters of the box's first point.
  void locate(ir::Value number, Point& corner) const;

 private:
  Grid grid_;
  std::map<std::int64_t, ir::Value> edges_;
};

/// One of an item's points.
struct Visit {
  Point point;
  Point local;  ///< counted from the corner
  /// If not, the point stands in for the item's first, so that loads need no guard.
  ir::Value is_inside;
};

class Sweep {
 public:
  /// A step that is not set is never inside. The first is set, and zero.
  using Steps = std::vector<std::optional<Shape>>;

  Sweep(NestWriter& out, const Shape& box, const Front& front, const Steps& steps);
  /// With the front's own steps, of which there are at most `most`.
  Sweep(NestWriter& out, const Shape& box, const Front& front, int most)
      : Sweep(out, box, front, padded(front.steps(box), most)) {}

  /// Few different counts mean few different kernels.
  static Steps padded(const std::vector<Shape>& steps, int most);

  /// Runs `body` for the items that have points in the box at `corner`.
  void visit(const Point& corner, const std::function<void(const std::vector<Visit>&)>& body) const;

 private:
  /// Whether a step is inside is asked of all loops at once: each has a field in a word, which
  /// overflows into a guard bit if the step goes too far.
  struct Field {
    std::int64_t loop;
    ir::Value edge;
    ir::Value unit;
  };

  NestWriter& out_;
  Point local_;
  ir::Value is_used_;
  std::vector<Field> fields_;
  ir::Value guards_;
  std::vector<std::pair<Shape, ir::Value>> steps_;
};

/// The points of a box in local memory.
class Tile {
 public:
  /// As for a TileLayout; no box has more than `points`.
  Tile(NestWriter& out, Type type, const Shape& box, const Axes& loops,
       std::span<const Front> fronts, int points);

  const ir::NumberStore& elements() const { return elements_; }
  ir::Value place(const Point& local) const { return out_.offset_of(layout_.place, local); }
  ir::Number load(const Visit& visit) const { return elements_.load(place(visit.local)); }
  void fill(std::size_t statement, const std::vector<Visit>& visits) const;

 private:
  NestWriter& out_;
  TileLayout layout_;
  ir::NumberStore elements_;
};

/// The steps of an item that keep `bytes` in flight, within what a compiler does quickly.
int steps_for(const Nest& nest, int bytes);

/// Whether the nest is so large that the way in which it goes through memory matters.
inline bool fills_device(const Nest& nest, const Target& target) {
  return nest.count(0, nest.rank()) >= 256 * std::int64_t{target.parallel_groups};
}

}  // namespace weft::detail
