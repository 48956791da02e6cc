// Takes small recurrences out of the reverse pass.
//
// A loop that advances a few variables from a few numbers, as an ODE's steps do, would have to be
// checkpointed and run several times. It is cheaper to carry its whole Jacobian forward with it.
#pragma once

#include "kernel/autodiff/activity.hpp"

namespace weft::detail::portable {

/// A program with the same values and first derivatives, in which those loops are inactive.
Program with_jacobians_of_loops(const Program& program, const Activity& activity);

}  // namespace weft::detail::portable
