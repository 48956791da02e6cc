// Runs the step of a cond or a loop.
#pragma once

#include "exec/invocation.hpp"

namespace weft::detail {

/// `outer` binds the plan that has the step.
void run_control(const Step& step, const LoadedControl& control, const StepBinder& outer,
                 SharedState& shared);

/// Adds all its launches to a graph instead. Its schedule must have a `whole`.
void list_control(const Step& step, const LoadedControl& control, const StepBinder& outer,
                  SharedState& shared, StepList& list);

}  // namespace weft::detail
