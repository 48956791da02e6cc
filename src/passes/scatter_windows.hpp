// Lets a scatter into a view of an array run in that array's memory.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// A trace records such a scatter as three steps: take the view, scatter into it, and write it
/// back. That would copy the whole view twice. This replaces them by one Scatter with a window,
/// which only the planner knows, so it runs as a function is bound. Bodies are not entered.
Function with_scatter_windows(const Function& function);

}  // namespace weft::detail
