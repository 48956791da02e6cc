// Gives each materialised node a buffer, and has the planner write each fusion group's steps.
#pragma once

#include "loops/steps.hpp"
#include "plan/bound_function.hpp"
#include "plan/grouping.hpp"

namespace weft::detail {

/// A result that replaces a parameter is written in place if nothing reads the old elements later.
/// Otherwise it is computed in a temporary, and copied at the end.
Plan assign_buffers_and_schedule(const BoundFunction& function, std::vector<FusionGroup> groups,
                                 const FusionRules& rules);

}  // namespace weft::detail
