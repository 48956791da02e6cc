// Takes work that a broadcast would repeat out of a large nest.
//
// A broadcast operand costs almost no memory traffic, so a nest that has one is soon bound by its
// instructions, if it transposes narrow elements or scans.
#pragma once

#include "loops/nest.hpp"

namespace weft::detail {

/// Simplified nests that do the work of this one when they run in turn. They pass their results in
/// new temporaries of the plan, each with at most a third of the bytes of an array that
/// spans the nest. Most nests are returned as they are.
std::vector<Nest> factor_out_broadcasts(Nest nest, const Target& target, Plan& plan);

}  // namespace weft::detail
