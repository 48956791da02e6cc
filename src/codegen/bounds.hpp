// Proves comparisons from the ranges of integers, so that most bounds checks cost nothing.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail::ir {

/// Replaces each `a < b` of integers that always holds by `true`.
void fold_proven_comparisons(Kernel& kernel);

/// Stores a fault in the status word, unless that holds an earlier one.
void store_first_fault(Value status, Value fault);
/// An i64 index as the low bits of the word that reports it; see `core/reports.hpp`.
Value fault_index_bits(Value index);

}  // namespace weft::detail::ir
