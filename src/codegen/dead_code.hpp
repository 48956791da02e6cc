// Copy propagation and dead code elimination, which make recorded code as simple as written code.
#pragma once

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Replaces each variable that is never assigned to by its initial value, and folds the bit casts
/// of constants that this exposes.
void forward_variables(Kernel& kernel);

/// Removes all that no store, atomic or barrier depends on, including variables and branches.
void eliminate_dead_code(Kernel& kernel);

}  // namespace weft::detail::ir
