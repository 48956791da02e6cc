// Tells a field's data from its fill values and hot pixels.
#pragma once

#include <weft/weft.hpp>

namespace demo {

struct Interval {
  double low = 0, high = 0;
};

/// The least and the greatest of the data in `planes`, whose axes are (channel, y, x). That leaves
/// out NaN, infinity, and outliers: values that an empty stretch, wider than the data's own range,
/// divides from the rest. A bright patch with a texture of its own is data, as is a long tail.
Interval range_of_data(const weft::Expr<double>& planes);

}  // namespace demo
