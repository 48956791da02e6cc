// The distinct bytes that several strided views cover.
#pragma once

#include <span>

#include "weft/core/tensor.hpp"

namespace weft::detail {

struct Footprint {
  std::int64_t address;  ///< of the first element
  Layout layout;
};

/// Exact for a view, for views that lie apart, and for copies of one view that are shifted by less
/// than half a row, as in a stencil. Where views of unlike strides meet, it is their sum, but at
/// most the bytes that they span.
std::int64_t distinct_bytes(std::span<const Footprint> views);

}  // namespace weft::detail
