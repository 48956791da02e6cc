// Reduces an array of any size to the cells of a picture.
#pragma once

#include <vector>

#include "io/picture/value_range.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

/// Cuts an axis into cells of `block` elements. The last cell may have fewer.
struct Blocking {
  std::int64_t cells() const { return (extent + block - 1) / block; }

  std::int64_t extent, block;
};

/// A shade is a value's position between two limits, from 0 to 1, or NaN.
class ShadeSource {
 public:
  /// `values` has the axes (row, column, channel).
  ShadeSource(Formula values, Blocking rows, Blocking columns);

  const ValueRange& finite_range() const { return range_; }
  /// The mean shade of each cell and channel, in row-major order. One NaN makes its cell NaN.
  std::vector<double> mean_shades(const ValueRange& limits) const;

 private:
  struct Scale;

  std::vector<double> sums_on_host(const Scale& scale) const;
  std::vector<double> sums_on_device(const Scale& scale) const;

  Formula values_;
  Blocking rows_, columns_;
  bool on_device_;
  ValueRange range_;
};

}  // namespace weft::detail
