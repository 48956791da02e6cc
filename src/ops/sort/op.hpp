// The sort operation.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// A stable sort, in which NaN is the largest.
struct Sort {
  bool gives_positions;
  bool descending;
};
/// The axis counts from 0, and has been checked.
Formula sort_along(Formula keys, int axis, Sort sort);

}  // namespace weft::detail
