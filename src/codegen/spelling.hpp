// The spelling of each scalar operation: its source text, which is shared by all dialects.
//
// A spelling is an expression in `a`, `b` and `c`, or a function body if it contains `return`. `T`
// is the operands' type, `U` an unsigned type in which T's arithmetic wraps, `BITS` the width of T,
// and `LARGEST` its largest finite value. `@sin` is the math library's function for T, and
// `@sin_f64` the one for doubles.
#pragma once

#include <string>
#include <string_view>

#include "core/target.hpp"
#include "weft/core/operation.hpp"

namespace weft::detail::ir {

std::string_view spelling_of(Op op, Type type);

/// A replacement for a vendor's function that exceeds the manual's error bound, or is slow for
/// common arguments. Otherwise empty.
std::string_view corrected_spelling_of(Op op, Type type, Dialect dialect);

/// The math library's function, such as `sin`, if the operation is only a call of it. Else empty.
std::string_view library_function(Op op, Type type);

inline constexpr int division_cost = 8, library_call_cost = 30, complex_cost_factor = 6;
/// A rough count of the machine instructions that the operation takes.
int cost_of(Op op, Type type);

}  // namespace weft::detail::ir
