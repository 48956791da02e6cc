// Convolutions as nodes, and in terms of other nodes.
#pragma once

#include "ops/matmul/products.hpp"

namespace weft::detail {

/// `how.result`, from the other two arrays in order.
Formula correlated(const node::Correlate& how, const Formula& first, const Formula& second);

/// A Correlate node in terms of one that gives an output.
Formula as_forward(const Formula& node);
/// A Correlate node as a direct formula where the filter is small, and else as matrix products;
/// but for the CPU and real floats, as a node that `schedule_host_correlation` takes.
Formula without_library(const Formula& node);

/// The axis becomes two: the place of a window, and the place within it.
Formula windows_along(const Formula& x, int axis, std::int64_t size, std::int64_t stride,
                      std::int64_t dilation);
/// If the Gather is one of `windows_along` that skips nothing: how many elements its windows cover.
std::optional<std::int64_t> reach_of_windows(const Node& gather);
/// On both sides of each axis from the third.
Formula padded_in_space(const Formula& x, const Shape& widths, Literal border);

}  // namespace weft::detail
