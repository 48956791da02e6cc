// Proves comparisons from the ranges of integers, so that most bounds checks cost nothing.
#pragma once

#include "kernel/ir.hpp"

namespace weft::detail::ir {

/// Replaces each `a < b` of integers that always holds by `true`.
void fold_proven_comparisons(Kernel& kernel);

}  // namespace weft::detail::ir
