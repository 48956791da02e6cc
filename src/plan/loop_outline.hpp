// Describes conds and loops for `explain`.
#pragma once

#include "plan/control_plan.hpp"

namespace weft::detail {

/// For example `repeat 20 times, rotating buffers`.
std::string title_of(const ControlFlow& flow, const ControlSchedule& schedule);

/// The title and the names of the steps, on one line.
std::string outline_of(const ControlFlow& flow, const ControlPlan& control);

void add_to_note(Note& note, const Note& more);

/// The operations of a loop that runs as one kernel. Each of its arrays counts as moved once.
Note note_on_loop(const ControlFlow& flow, const ControlPlan& control);

}  // namespace weft::detail
