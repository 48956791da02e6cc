// The Euclidean norm that a standard deviation is built on.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// Computed as the scaled norm of the deviations, since the squares of doubles may be out of range.
Formula stddev_of_doubles(const Formula& x, const std::optional<Axes>& axes, double ddof,
                          bool skips_nan);

}  // namespace weft::detail
