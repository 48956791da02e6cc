// The kernel of a sparse product.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// The buffers are dense: the starts, columns and values, the dense matrix, and the result.
void schedule_sparse_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan);

}  // namespace weft::detail
