// The derivative of each elementwise operation.
#pragma once

#include "graph/term.hpp"

namespace weft::detail {

/// The cotangent of one operand of an Apply node, before any sum over the axes along which that is
/// broadcast. Null if the result does not vary with it.
///
/// A complex number is a pair of reals, so a cotangent is `dL/dx + i dL/dy`.
Formula operand_cotangent(const Formula& node, std::size_t operand, const Formula& cotangent);

/// The derivative of the curved function `y = op(x)`, for float, double and complex operands.
Term slope_of(Op op, const Term& x, const Term& y);
/// The derivative of `y = op(a, b)` with respect to `a` if `first`, and else to `b`.
Term slope_of(Op op, bool first, const Term& a, const Term& b, const Term& y);
/// The derivative of a special function's node with respect to one of its operands.
Term special_slope(const Formula& node, std::size_t operand);

}  // namespace weft::detail
