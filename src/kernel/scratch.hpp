// Fits a rewritten program's own arrays within the limits that every device has.
#pragma once

#include "kernel/program.hpp"

namespace weft::detail::portable {

/// Moves the largest private and local arrays into new operands, which need no initial values.
Program with_scratch_operands(const Program& program);

}  // namespace weft::detail::portable
