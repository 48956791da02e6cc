// Writes the code that finds a group's box, and each item's points in it.
//
// An item works out one point. Its others are the same steps away for every item, so each address
// takes one addition of an argument, however many loops there are. A box or a step that would pass
// the end slides back, so loads need no guard, and some points are visited twice.
#pragma once

#include "loops/gpu/tile.hpp"
#include "loops/nest_writer.hpp"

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

struct Corner {
  explicit Corner(NestWriter& out) : first(out.zero()), slid(first) {}

  Point first;
  Point slid;  ///< by how many points the box reaches into the one before
};

/// The boxes along the loops of `order`.
class Boxes {
 public:
  Boxes(NestWriter& out, const Shape& box, const Axes& order);

  std::int64_t count() const { return grid_.count(); }
  /// Sets those loops of the corner.
  void locate(ir::Value number, Corner& corner) const;

 private:
  struct Edge {
    std::int64_t loop;
    ir::Value length;
    ir::Value last_start;
  };

  Grid grid_;
  std::vector<Edge> edges_;
};

/// One of an item's points.
struct Visit {
  Point point;
  Point local;       ///< counted from the corner
  ir::Value counts;  ///< true for exactly one visit of each point
};

class Sweep {
 public:
  Sweep(NestWriter& out, const Shape& box, const Front& front, const std::vector<Shape>& steps);
  Sweep(NestWriter& out, const Shape& box, const Front& front)
      : Sweep(out, box, front, front.steps(box)) {}

  /// Runs `body` for the items that have points.
  void visit(const Corner& corner,
             const std::function<void(const std::vector<Visit>&)>& body) const;

 private:
  /// Whether a visit counts is asked of all slides at once. Each has a field in a word, to which
  /// the item and the step add, and which overflows into a guard bit if the point came before.
  struct Field {
    std::int64_t loop;
    bool is_for_box;
    ir::Value unit;
  };

  NestWriter& out_;
  Point local_;
  ir::Value has_points_;
  std::vector<Field> fields_;
  ir::Value guards_;
  std::vector<std::pair<Shape, ir::Value>> steps_;  ///< with what each adds to the word
};

/// Whether the nest is so large that the way in which it goes through memory matters.
inline bool fills_device(const Nest& nest, const Target& target) {
  return nest.count(0, nest.rank()) >= 256 * std::int64_t{target.parallel_groups};
}

/// Left to itself, NVIDIA's compiler saves registers by waiting for some loads before it starts
/// others.
inline constexpr int resident_boxes = 4;

/// The steps of an item that keep `bytes` in flight, within what a compiler does quickly.
int steps_for(const Nest& nest, int bytes, int most);

}  // namespace weft::detail
