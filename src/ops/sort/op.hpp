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
/// The positions of the `count` elements that such a sort would put first, in that order.
Formula first_positions_along(Formula keys, int axis, std::int64_t count, bool descending);

/// Sorts each row. Both buffers are dense. If the result's rows are shorter, it gets the first
/// positions alone.
void schedule_sort(const Sort& sort, const BufferRef& keys, const BufferRef& result,
                   const Target& target, Plan& plan);

}  // namespace weft::detail
