// Writes primitives on a few elements as formulas, for the bodies of long loops.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Decomposes each tiny primitive that is then a plain formula, such as a product of 4 by 4
/// matrices. It can then fuse, and no library call keeps its loop from running as one kernel.
Function with_tiny_primitives_decomposed(const Function& function);

}  // namespace weft::detail
