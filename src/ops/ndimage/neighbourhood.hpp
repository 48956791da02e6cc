// What the filters share: the box of elements that each result reads, and ways to list them.
#pragma once

#include "graph/term.hpp"
#include "weft/detail/ndimage.hpp"

namespace weft::detail {

/// Element `i` of a result reads `size` elements along each axis, from `i - before`.
struct Neighbourhood {
  Shape size;
  Shape before;
  PadMode mode;

  /// The axes on which it is longer than 1, and its size along those.
  Axes long_axes() const;
  Shape long_extents() const;
  /// The shape of the result, from that of a padded input.
  Shape unpadded(Shape padded) const;
  /// The neighbourhood along one axis alone.
  Neighbourhood along(int axis) const;
  /// That of a convolution, if this is of a correlation.
  Neighbourhood flipped() const;
};

PadMode pad_mode_of(ndimage::Mode mode);
/// Counts them from 0. An empty list means all.
Axes filtered_axes(const Axes& given, int rank, const char* operation);
/// Throws unless an option has one number, or one for each of the axes.
void check_option_length(std::size_t length, const Axes& axes, const char* operation,
                         const char* option);
/// `size` is one number, or one for each of the options' axes.
Neighbourhood neighbourhood_of(int rank, const Shape& size, const ndimage::FilterOptions& options,
                               const char* operation);
/// Weights or a footprint, whose axes are those of the options, with one axis for each of `rank`.
Formula spread_over_axes(const Formula& window, int rank, const ndimage::FilterOptions& options,
                         const char* operation);

/// Pads `x` so that every neighbourhood lies inside. `cval` is 0-d, or null for 0.
Formula padded_for(const Formula& x, const Neighbourhood& box, const Formula& cval);
/// For each element of the box in row-major order, the view of a padded array that it selects.
Formulas shifted_views(const Formula& padded, const Neighbourhood& box);
/// All of those views in one array. The box's long axes follow the result's axes.
Formula box_windows(const Formula& padded, const Neighbourhood& box);
/// Reduces such an array over the box.
Formula reduced_over_box(Reduction reduction, const Formula& windows, const Neighbourhood& box);

}  // namespace weft::detail
