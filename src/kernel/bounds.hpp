// Proves comparisons from the ranges of integers, so that most bounds checks cost nothing.
#pragma once

#include "kernel/builder.hpp"

namespace weft::detail::ir {

/// Replaces each `a < b` of integers that always holds by `true`.
void fold_proven_comparisons(Kernel& kernel);

/// An i64 index as the low bits of the word that reports it; see `base/reports.hpp`.
Value fault_index_bits(Value index);

}  // namespace weft::detail::ir
