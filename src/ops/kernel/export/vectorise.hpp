// Turns the program of one item into formulas over all the items of its range.
#pragma once

#include "kernel/program.hpp"

namespace weft::detail::portable {

/// Returns a function with a parameter for each operand of the program, and with the new value of
/// each as its results. Its effects are its index checks, and the loops that may hold such. The
/// program has no groups, and does not print.
Function vectorised(const Program& program);

}  // namespace weft::detail::portable
