// A subset of an array's elements.
#pragma once

#include "graph/term.hpp"

namespace weft::detail {

/// The elements that lie in a union of boxes, and at which a list of conditions all hold. The boxes
/// are known while recording, so slices that together cover an array need no mask at run time.
class Region {
 public:
  struct Condition {
    Formula truth;  ///< bool; it broadcasts to the region's shape
    bool expected = true;
    /// It drops only elements that lost a comparison, as `maximum` does, and so never a NaN.
    bool keeps_nan = false;
    /// Axes, counted from the end, along which it is known to hold at least once in every line.
    Axes holds_along = {};
  };
  struct Box {
    Shape begin, end;
  };

  static Region all(const Shape& shape);
  static Region none(const Shape& shape) { return Region(shape); }

  const Shape& shape() const { return shape_; }
  bool is_all() const { return conditions_.empty() && covers(); }
  bool is_empty() const { return boxes_.empty(); }
  /// Whether only its boxes, and no condition, vary along the axis.
  bool is_static_along(int axis) const;
  bool is_uniform_along(int axis) const;
  /// Whether every element outside it was dropped by a condition that keeps NaN.
  bool keeps_nan() const;

  /// A bool array of the region's rank, with extent 1 along the axes on which it does not depend.
  Formula mask() const;
  Formula full_mask() const;
  /// The values inside the region, and 0 outside it.
  Formula select(const Formula& values) const;

  Region operator&(const Condition& condition) const;
  Region operator|(const Region& other) const;
  /// The larger region that has none of the conditions that keep NaN.
  Region without_comparisons() const;

  /// Adds everything that precedes its elements along an axis, on which it must be static.
  Region with_prefixes(int axis) const;

  /// The reverse of broadcasting: an element is inside if any of its copies is.
  Region reduced_to(const Shape& shape) const;
  Region reduced_along(int axis) const;
  Region broadcast_to(const Shape& shape) const;
  Region reshaped(const Shape& shape) const;
  /// The region after a Reindex by the map.
  Region reindexed(const IndexMap& map) const;
  /// The inverse: the elements of an array of `shape` that the map reads for this region.
  Region placed(const IndexMap& map, const Shape& shape) const;
  /// Without the elements that the map takes.
  Region without(const IndexMap& map) const;

 private:
  explicit Region(Shape shape) : shape_(std::move(shape)) {}

  bool covers() const;
  bool boxes_span(int axis) const;
  void add(const Box& box);
  Formula aligned(const Formula& truth) const { return with_rank(truth, shape_.rank()); }
  Formula box_mask() const;
  Region with_boxes_as_condition() const;
  /// Merges boxes and conditions beyond a fixed count, so that a long program takes linear time.
  Region bounded() const;

  Shape shape_;
  std::vector<Box> boxes_;  ///< disjoint, and none is empty
  std::vector<Condition> conditions_;
};

/// As `reindex`, but an axis of the result keeps extent 1 unless `x` varies along it.
Formula reindex_without_broadcast(const Formula& x, const IndexMap& map);

}  // namespace weft::detail
