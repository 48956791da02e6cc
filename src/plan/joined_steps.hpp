// Lets adjacent short steps of one group share a launch.
#pragma once

#include "loops/steps.hpp"

namespace weft::detail {

/// For example, the merge of a reduction and the arithmetic on its result become one step. That
/// takes another compile, which only a step that runs many times repays.
void join_short_steps(Plan& plan, const Target& target);

}  // namespace weft::detail
