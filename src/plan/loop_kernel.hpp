// Runs a whole loop of tiny steps as one launch of one group.
#pragma once

#include "plan/control_plan.hpp"

namespace weft::detail {

/// A plan of one step that runs the loop, if that is possible and faster than launching the steps.
/// Its input `i` stands for binding `i` of the loop's step.
std::optional<Plan> loop_kernel(const ControlFlow& flow, const ControlPlan& control,
                                const Target& target);

/// Makes the loop's step, which belongs to `plan`, launch that kernel.
void replace_by_loop_kernel(Step& step, const Plan& kernel, Plan& plan);

}  // namespace weft::detail
