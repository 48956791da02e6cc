// The colour bar, with its labels.
#pragma once

#include "io/picture/palette.hpp"

namespace weft::detail {

struct Tick {
  double shade;
  std::string label;
};

/// Round numbers within the limits, in ascending order, each with all the digits that tell it from
/// its neighbours. With `whole`, no tick lies between two whole numbers.
std::vector<Tick> ticks_for(const ValueRange& limits, bool whole);

class ColourBar {
 public:
  /// With `has_nan`, a patch under the bar shows the colour of NaN.
  ColourBar(std::vector<Tick> ticks, bool has_nan, int picture_width, int picture_height);

  /// These include the margins and the labels.
  int width() const;
  int height() const { return height_; }
  void paint(Canvas& canvas, int x, const Palette& palette) const;

 private:
  std::vector<Tick> ticks_;
  bool has_nan_;
  int scale_;  ///< the pixels in one dot of the font
  int height_;
};

}  // namespace weft::detail
