// Runs the passes of stencil/, and gives them the plans to compare with.
#pragma once

#include "plan/pipeline.hpp"

namespace weft::detail {

Function with_tiled_stencils(const Function& function, const Ports& ports, PlanOptions options);

}  // namespace weft::detail
