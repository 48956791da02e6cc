// Sliding windows along an axis, as convolutions and pooling take them.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// Replaces the axis by two: the index of a window, and the index within it.
Formula windows_along(const Formula& x, int axis, std::int64_t size, std::int64_t stride,
                      std::int64_t dilation);
/// If `windows_along` made the Gather and its windows skip nothing, how many elements they cover.
std::optional<std::int64_t> reach_of_windows(const Node& gather);

}  // namespace weft::detail
