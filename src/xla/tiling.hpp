// Which box of an array each device holds.
#pragma once

#include <map>

#include "weft/sharding.hpp"

namespace weft::detail::xla {

class Tiling {
 public:
  /// Whole, on each of the devices.
  Tiling(Shape shape, int devices);
  /// A sharding with no mesh is whole on each of the devices. Throws ShapeError at an axis that its
  /// cuts do not divide.
  Tiling(Shape shape, int devices, const weft::xla::Sharding& sharding);

  const Shape& shape() const { return shape_; }
  int devices() const { return static_cast<int>(tiles_.size()); }
  /// As a view of the array.
  IndexMap box_of(int device) const;
  /// Whether no earlier device holds the same box.
  bool is_first_holder(int device) const;

  /// As `hlo::Shardings` takes them. The module's array has `rank` axes, and the extra ones are
  /// whole.
  std::string mesh() const;
  std::string attribute(int rank) const;
  /// For messages.
  std::string described() const;

  /// By the boxes, whatever mesh gave them.
  bool operator==(const Tiling& other) const {
    return shape_ == other.shape_ && cuts_ == other.cuts_ && tiles_ == other.tiles_;
  }

 private:
  std::string mesh_name() const;

  Shape shape_;
  Shape cuts_;                       ///< the number of tiles along each axis
  std::vector<std::int64_t> tiles_;  ///< each device's, counted in row-major order
  Shape mesh_;                       ///< its sizes; none if the array is whole
  std::map<int, int> along_;         ///< the axis of the mesh for each axis that is cut
};

}  // namespace weft::detail::xla
