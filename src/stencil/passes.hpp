// The passes that replace loops and chains of stencils by the stencil primitive, where that is
// estimated to be faster than the plan that they would otherwise get.
#pragma once

#include "graph/function.hpp"
#include "loops/steps.hpp"

namespace weft::detail::stencil {

struct PassOptions {
  const Target& target;
  double runs;  ///< about how often the function runs in one call, as the body of loops
  /// Plans the body of a loop, which carries that many values, or a version of the whole function.
  std::function<Plan(const Function&, std::size_t carried)> plan_body;
  std::function<Plan(const Function&)> plan_function;
};

/// Takes each `repeat` whose points depend only on their neighbours, or on no other point. What it
/// moves out of a body has had no implementation selected yet.
Function with_tiled_loops(const Function& function, const PassOptions& options);

/// Takes formulas that read computed values at neighbouring points.
Function with_tiled_chains(const Function& function, const PassOptions& options);

}  // namespace weft::detail::stencil
