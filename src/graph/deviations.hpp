// The deviations from the mean, and the divisor, from which a variance is computed.
#pragma once

#include "graph/node.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {

struct Deviations {
  Formula values;   ///< from the mean, in the wide type; 0 for an element that is left out
  Operand divisor;  ///< of the sum of their squares
};
Deviations deviations_of(const Formula& formula, const std::optional<Axes>& axes, double ddof,
                         bool skips_nan);

/// For an array of doubles that is not empty, even if their squares overflow or underflow. It is
/// not meant for differentiation. Null where several passes over cached data are as fast.
Formula stddev_in_one_pass(const Formula& formula, const std::optional<Axes>& axes, double ddof);

}  // namespace weft::detail
