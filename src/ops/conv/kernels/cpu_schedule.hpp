// The CPU's own convolution.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// It gives the output, of float or double, from a signal that needs no padding. All buffers are
/// dense, and the result follows the operands.
void schedule_host_correlation(const Correlation& it, const std::vector<BufferRef>& buffers,
                               const Target& target, Plan& plan);

}  // namespace weft::detail
