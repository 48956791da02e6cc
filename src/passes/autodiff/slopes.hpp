// The slopes of the curved elementwise functions, of float, double and complex operands.
#pragma once

#include "graph/term.hpp"

namespace weft::detail {

/// Of a function of one argument `x` that gives `y`.
Term slope_of(Op op, const Term& x, const Term& y);
/// Of a function that gives `y`, by its first argument `a` or else by its second `b`.
Term slope_of(Op op, bool first, const Term& a, const Term& b, const Term& y);

}  // namespace weft::detail
