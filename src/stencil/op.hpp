// The primitive that runs a stencil program.
#pragma once

#include "stencil/choose.hpp"

namespace weft::detail::stencil {

/// Makes `steps` steps on the operands, which are the program's arrays, and returns the new value
/// of each array that it writes. A streamed program can only make a multiple of its schedule's
/// steps.
Formulas run_program(const Choice& choice, std::int64_t steps, Formulas operands);

}  // namespace weft::detail::stencil
