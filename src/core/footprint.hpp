// Counts the distinct bytes that several strided views cover, for the profiler's bandwidth.
#pragma once

#include <span>

#include "weft/core/tensor.hpp"

namespace weft::detail {

struct Footprint {
  std::int64_t address;  ///< of the first element
  Layout layout;
};

/// The count is exact for one view, for disjoint views, and for copies of one view that are shifted
/// by less than half a row, as in a stencil. For overlapping views with different strides it is the
/// sum of their sizes, capped at the range of addresses that they span.
std::int64_t distinct_bytes(std::span<const Footprint> views);

}  // namespace weft::detail
