// Which tile of a sharded array each device holds.
#pragma once

#include <map>

#include "weft/sharding.hpp"

namespace weft::detail::xla {

class Tiling {
 public:
  /// The whole array is replicated on each device.
  Tiling(Shape shape, int devices);
  /// A sharding with no mesh replicates the array. Throws ShapeError for an uneven split.
  Tiling(Shape shape, int devices, const weft::xla::Sharding& sharding);

  const Shape& shape() const { return shape_; }
  int devices() const { return static_cast<int>(tiles_.size()); }
  /// The device's tile, as a view of the array.
  IndexMap tile_of(int device) const;
  /// Whether no earlier device holds the same tile.
  bool is_first_holder(int device) const;

  /// The mesh and the attribute in the form of `hlo::Shardings`. The module's array has `rank`
  /// axes, and those beyond the shape's are not sharded.
  std::string mesh() const;
  std::string attribute(int rank) const;
  /// Describes the tiling for error messages.
  std::string described() const;

  /// Compares the tiles, whatever mesh produced them.
  bool operator==(const Tiling& other) const {
    return shape_ == other.shape_ && cuts_ == other.cuts_ && tiles_ == other.tiles_;
  }

 private:
  std::string mesh_name() const;

  Shape shape_;
  Shape cuts_;                       ///< the number of tiles along each axis
  std::vector<std::int64_t> tiles_;  ///< each device's tile, numbered in row-major order
  Shape mesh_;                       ///< the mesh's sizes; empty if the array is replicated
  std::map<int, int> along_;         ///< the axis of the mesh for each axis that is cut
};

}  // namespace weft::detail::xla
