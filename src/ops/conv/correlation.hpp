// The convolution operation. As in neural networks, it is a cross-correlation.
#pragma once

#include "ops/matmul/products.hpp"

namespace weft::detail {

struct Convolution {
  Correlation geometry;
  Preference preference;
  ProductOptions products;  ///< for the matrix products that replace it without a library
};

/// Computes the array in the role `conv.geometry.result`, given the other two in role order.
Formula correlated(const Convolution& conv, const Formula& first, const Formula& second);

/// The geometry that computes the output from arrays of these shapes.
Correlation forward_geometry(Correlation geometry, const Shape& signal, const Shape& filter);
/// Rewrites a convolution that computes a signal or a filter as one that computes an output.
Formula as_forward(const Convolution& conv, const Formula& first, const Formula& second);
/// The convolution as a call of the device's library, a direct formula, matrix products, or a
/// launch of the CPU's own kernel.
Formula convolution_on(Device device, Convolution conv, const Formula& first,
                       const Formula& second);

/// The CPU's own kernel. It computes the output, in float or double, from a signal that needs no
/// padding. All buffers are dense, and the result follows the operands.
void schedule_host_correlation(const Correlation& geometry, const std::vector<BufferRef>& buffers,
                               const Target& target, Plan& plan);

/// The spatial extents: those after the batch and the channels.
Shape space_of(const Shape& shape);
/// Pads both sides of each spatial axis.
Formula padded_in_space(const Formula& x, const Shape& widths, Literal border);

}  // namespace weft::detail
