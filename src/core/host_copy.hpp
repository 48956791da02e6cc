// Strided copies in host memory, on the thread pool and with no compiler.
#pragma once

#include "weft/core/tensor.hpp"

namespace weft::detail {

/// Copies between tensors of one shape and type that do not overlap.
void host_copy(Tensor destination, Tensor source);

}  // namespace weft::detail
