// Scatters in which several values may name one element, and the last of them stays.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// Positions along an axis, sorted so that equal ones are neighbours.
struct PositionRuns {
  Formula order;   ///< where each was before
  Formula sorted;  ///< as unsigned numbers
  Formula ends;    ///< the position at the last of each run; elsewhere -1
};
PositionRuns runs_of(const Formula& positions, std::int64_t extent, int axis);

/// As `scattered`, with the last value for each element.
Formula scattered_in_order(Formula base, Formula positions, Formula values, int axis);

}  // namespace weft::detail
