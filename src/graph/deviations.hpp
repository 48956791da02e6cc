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

}  // namespace weft::detail
