// NumPy's advanced indexing, as a view followed by gathers or a scatter.
#pragma once

#include "graph/node.hpp"
#include "weft/detail/subscripts.hpp"

namespace weft::detail {

/// A list of subscripts, checked against the shape of an array. The plain subscripts make a view,
/// in which the axes that have an array as their subscript are whole.
///
/// Those arrays broadcast together to the index shape. The selection has the view's other axes, the
/// kept ones, with the index shape inserted among them.
class Selector {
 public:
  Selector(const Shape& shape, const Keys& keys);

  bool has_mask() const;
  /// Whether there is one mask, and every other array is 0-d.
  bool has_lone_mask() const;
  /// Whether that mask covers the whole view, so that the selection is a vector.
  bool has_whole_mask() const { return has_lone_mask() && indices_.size() == 1 && kept() == 0; }
  /// The view, and the lone mask.
  Formula view_of(const Formula& source) const;
  const Formula& mask() const { return indices_[lone_mask()].mask; }
  /// The extent that an array which broadcasts to the selection has along the lone mask's axis.
  std::int64_t extent_along_mask(const Shape& values) const;

  /// Replaces each mask by the positions that it selects. Untraced, that waits for their count. A
  /// trace needs the count that a lone mask must have, and checks it on the device.
  void resolve_masks(Place place, std::optional<std::int64_t> count = std::nullopt);

  /// Drops the lone mask, so that its axes are kept. Returns the mask and the values, arranged to
  /// broadcast to the new selection. The values must not vary along the mask's axis.
  std::pair<Formula, Formula> drop_mask(const Formula& values);

  // The rest need the masks resolved or dropped.
  Shape shape() const;
  /// Whether it is certain that no element is selected twice.
  bool is_distinct() const;
  Formula read(const Formula& source) const;
  void write(const Tensor& destination, const Formula& values, node::Scatter::Mode mode) const;

 private:
  /// An array that subscripts `rank` consecutive axes of the view. Only a mask has several.
  struct Index {
    int axis;
    int rank;
    Formula positions;  ///< row-major over those axes, and -1 for a bad index
    Formula mask;

    bool is_scalar() const { return !mask && positions->shape.empty(); }
  };

  std::size_t lone_mask() const;
  int kept() const;
  /// The extents of the view's axes that an index subscripts.
  Shape extents_of(const Index& index) const;
  Shape index_shape() const;
  /// The number of kept axes that come before the index shape.
  int leading() const;
  /// The selection's shape, with `middle` in place of the index shape.
  Shape shape_with(const Shape& middle) const;
  /// An order of the view's axes in which the indexed ones follow the leading ones.
  Axes order() const;
  /// The row-major positions over all indexed axes, in the index shape.
  Formula joint_positions() const;

  IndexMap view_;
  std::vector<Index> indices_;
  /// Whether a range, `newaxis` or `ellipsis` stands between two arrays or integers. NumPy then
  /// puts the index shape first.
  bool is_separated_ = false;
};

}  // namespace weft::detail
