// Late passes that change what the bodies of conds and loops take as operands.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// A counter is a 0-d integer to which each iteration of a repeat adds the same amount. This
/// computes it from the number of the iteration, which the host passes by value, so that no kernel
/// has to advance it. Nested bodies are left until they are planned themselves.
Function without_counters(const Function& function);

/// Passes every constant array into the bodies that read it, so that a body owns no memory.
Function with_constants_as_operands(const Function& function);

}  // namespace weft::detail
