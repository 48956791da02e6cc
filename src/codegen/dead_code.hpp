// Passes that make recorded code as plain as written code.
#pragma once

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Replaces each variable that is never assigned to by its initial value, and folds the bit casts
/// of constants that this uncovers.
void forward_variables(Kernel& kernel);

/// Drops what no store, atomic or barrier depends on, variables and branches included.
void eliminate_dead_code(Kernel& kernel);

}  // namespace weft::detail::ir
