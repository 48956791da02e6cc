// How each scalar operation is written in C, for every dialect at once.
//
// A spelling is an expression in `a`, `b` and `c`, or a function body if it says `return`.
// `T` is the operands' type, `U` an unsigned type in which T's arithmetic wraps, `BITS` the width
// of T, `LARGEST` its largest finite value, and `@sin` the math library's function for T.
// `@sin_f64` is the one for doubles.
#pragma once

#include <string>
#include <string_view>

#include "core/target.hpp"
#include "weft/core/operation.hpp"

namespace weft::detail::ir {

std::string_view spelling_of(Op op, Type type);

/// What takes its place where a vendor's function misses the manual's bound on its error; else
/// empty.
std::string_view corrected_spelling_of(Op op, Type type, Dialect dialect);

/// The math library's name, such as `sin`, if the operation is just a call of it; else empty.
std::string_view library_function(Op op, Type type);

/// Roughly the machine instructions that the operation takes.
int cost_of(Op op, Type type);

}  // namespace weft::detail::ir
