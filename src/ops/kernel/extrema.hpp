// Gives `atomic_min` and `atomic_max` a derivative: that of the value which won.
#pragma once

#include "ops/kernel/op.hpp"

namespace weft::detail {

/// Finds the winners in advance, and appends them to the operands. In the program that it returns,
/// only a winner writes, with a plain store. It does so for each floating operand that the program
/// accesses only by one of the two atomics.
portable::Program with_extrema_decided(const portable::Program& program, Formulas& operands);

}  // namespace weft::detail
