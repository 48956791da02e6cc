// The convolution operation. As in neural networks, it is a cross-correlation.
#pragma once

#include "ops/matmul/products.hpp"

namespace weft::detail {

struct Convolution {
  Correlation geometry;
  Preference preference;
  ProductOptions products;  ///< also for those that compute it where no library does
};

/// The array in the role `how.geometry.result`, from the other two arrays in order.
Formula correlated(const Convolution& how, const Formula& first, const Formula& second);

/// The geometry that gives the output for these arrays.
Correlation forward_geometry(Correlation it, const Shape& signal, const Shape& filter);
/// A convolution that gives a signal or a filter, in terms of one that gives an output.
Formula as_forward(const Convolution& how, const Formula& first, const Formula& second);
/// The convolution as a call of the device's library, a direct formula, matrix products, or a
/// launch of the CPU's own kernel.
Formula convolution_on(Device device, Convolution how, const Formula& first, const Formula& second);

/// The extents after the batch and the channels.
Shape space_of(const Shape& shape);
/// Pads both sides of each of those axes.
Formula padded_in_space(const Formula& x, const Shape& widths, Literal border);

}  // namespace weft::detail
