// The colour maps.
#pragma once

#include "io/picture/canvas.hpp"
#include "io/picture/value_range.hpp"
#include "weft/picture.hpp"

namespace weft::detail {

/// Magenta is far from every colour of every map.
inline constexpr Rgba nan_colour{255, 0, 255, 255};

/// The colours from one limit to the other. A diverging map keeps its centre at 0, so unequal
/// limits use only a part of it.
class Palette {
 public:
  Palette(Colormap map, const ValueRange& limits);

  /// `shade` is 0 at the lower limit, and 1 at the upper.
  Rgba operator()(double shade) const {
    return std::isnan(shade) ? nan_colour : colours_[std::lround(shade * steps)];
  }

 private:
  /// It is even, so that one colour is the centre, and a multiple of 255, so that greys are exact.
  static constexpr int steps = 1020;

  std::array<Rgba, steps + 1> colours_;
};

}  // namespace weft::detail
