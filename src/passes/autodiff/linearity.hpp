// Whether a user's derivative is linear, as forward mode needs it to be.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// False if an operation that is not linear takes something that depends on the parameters.
bool is_linear(const Formulas& results, const Formulas& parameters);
/// Whether they use a `custom_vjp` whose backward function is not linear.
bool has_nonlinear_rule(const Formulas& roots);

}  // namespace weft::detail
