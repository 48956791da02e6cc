// A copy from one device's memory straight into another's.
#pragma once

#include "weft/core/tensor.hpp"

namespace weft::detail {

/// Both are dense, and the source's context `writes_to` the destination's. The copy is ordered
/// within the current stream of each device, and the host does not wait.
void copy_to_peer(const Tensor& destination, const Tensor& source);

}  // namespace weft::detail
