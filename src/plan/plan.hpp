// Turns a graph into a plan.
#pragma once

#include "loops/steps.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {

/// `result` has the type and shape of the graph's root, and at least one element.
Plan make_plan(const Graph& graph, const Tensor& result, const Target& target);

/// Tries smaller kernels until each has few enough arguments.
Plan plan_within_limits(const std::function<Plan(const FusionSize&)>& attempt);

/// Whether the graph needs no temporary, so that computing it in parts repeats no work.
bool fuses_whole(const Graph& graph);

}  // namespace weft::detail
