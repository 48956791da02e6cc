// Bounds checks: removing those that always pass, and reporting those that fail.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail::ir {

/// Replaces each integer comparison `a < b` that always holds by `true`.
void fold_proven_comparisons(Kernel& kernel);

/// Stores a fault in the status word, unless it already holds one.
void store_first_fault(Value status, Value fault);
/// Encodes an i64 index as the low bits of a fault; see `core/reports.hpp`.
Value fault_index_bits(Value index);

}  // namespace weft::detail::ir
