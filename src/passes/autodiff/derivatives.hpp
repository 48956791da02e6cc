// The derivative of each elementwise operation.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// What the cotangent of an Apply node gives to one of its operands, before any sum over the axes
/// along which that is broadcast. Null where the result does not vary with it.
///
/// A complex number is a pair of reals, so a cotangent is `dL/dx + i dL/dy`.
Formula operand_cotangent(const Formula& node, std::size_t operand, const Formula& cotangent);

}  // namespace weft::detail
