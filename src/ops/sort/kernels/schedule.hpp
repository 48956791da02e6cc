// The kernels of a sort.
#pragma once

#include "loops/lowering.hpp"
#include "ops/sort/op.hpp"

namespace weft::detail {

/// Sorts each row. Both buffers are dense.
void schedule_sort(const Sort& sort, const BufferRef& keys, const BufferRef& result,
                   const Target& target, Plan& plan);

}  // namespace weft::detail
