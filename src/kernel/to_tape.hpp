// Turns a portable program back into a tape, for lowering.
#pragma once

#include "kernel/program.hpp"
#include "kernel/tape.hpp"

namespace weft::detail::portable {

/// The program's operands must be its first arrays, and become the arguments in that order. Those
/// that `is_scalar` marks are passed by value.
KernelTape to_tape(const Program& program, const std::vector<bool>& is_scalar);

}  // namespace weft::detail::portable
