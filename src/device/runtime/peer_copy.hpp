// A copy from one device's memory straight into another's.
#pragma once

#include "weft/core/tensor.hpp"

namespace weft::detail {

/// Both tensors must be dense, and the source's context must satisfy `writes_to` for the other. The
/// copy is ordered within the current stream of each device, and the host does not wait.
void copy_to_peer(const Tensor& destination, const Tensor& source);

}  // namespace weft::detail
