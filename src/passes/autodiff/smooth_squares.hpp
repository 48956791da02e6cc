// The square of a length is smooth at 0, though the length is not.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// The node itself, unless it squares an `abs`, a `hypot`, a Euclidean norm or a standard
/// deviation. Then it gets the derivatives of the sum of squares under that root: the chain rule
/// would pass through the kink, and find no curvature at 0.
Formula with_smooth_square(const Formula& node);

}  // namespace weft::detail
