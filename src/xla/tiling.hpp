// Which box of an array each device holds.
#pragma once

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

  /// In XLA's notation. The module's array has `rank` axes, of which the extra ones are not cut.
  std::string attribute(int rank) const;
  /// For messages.
  std::string described() const;

  bool operator==(const Tiling&) const = default;

 private:
  Shape shape_;
  Shape cuts_;                       ///< the number of tiles along each axis
  std::vector<std::int64_t> tiles_;  ///< each device's, counted in row-major order
};

}  // namespace weft::detail::xla
