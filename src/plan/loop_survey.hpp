// Decides whether a loop is small enough to run in one kernel.
#pragma once

#include "plan/control_plan.hpp"

namespace weft::detail {

/// What the kernels of a loop's bodies, at any depth, need from a group that runs them all.
struct LoopSurvey {
  int group_size = 1;
  std::int64_t scratch_bytes = 0;  ///< the local memory of the kernel that has most
};

/// Empty if one group cannot run the loop, or would not be faster.
std::optional<LoopSurvey> survey_small_loop(const ControlFlow& flow, const ControlPlan& control,
                                            const Target& target);

/// Whether one group of the step takes less time on a GPU than a launch does.
bool is_shorter_than_a_launch(const Step& step, const ir::Kernel& kernel);

}  // namespace weft::detail
