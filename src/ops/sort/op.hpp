// The sort operation.
#pragma once

#include "graph/op_def.hpp"

namespace weft::detail {

/// A stable sort, in which NaN is the largest.
struct Sort {
  bool gives_positions;
  bool descending;
};
/// The axis counts from 0, and has been checked.
Formula sort_along(Formula keys, int axis, Sort sort);

/// Sorts each row. Both buffers are dense.
void schedule_sort(const Sort& sort, const BufferRef& keys, const BufferRef& result,
                   const Target& target, Plan& plan);

}  // namespace weft::detail
