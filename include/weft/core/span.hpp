// A raw strided view. This header needs only C++17 and no other of Weft's, for nvcc and hipcc.
#pragma once

#include <cstdint>
#include <type_traits>

#if defined(__CUDACC__) || defined(__HIP__)
#define WEFT_HOST_DEVICE __attribute__((host, device))
#else
#define WEFT_HOST_DEVICE
#endif

namespace weft {

/// Owns nothing and checks nothing. Strides count elements, and may be negative or zero.
template <class T, int Rank>
struct Span {
  T* pointer;
  std::int64_t extents[Rank + (Rank == 0)];
  std::int64_t strides[Rank + (Rank == 0)];

  template <class... Indices>
  WEFT_HOST_DEVICE T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "weft: a Span takes one index for each axis");
    static_assert((std::is_integral_v<Indices> && ...), "weft: an index is an integer");
    const std::int64_t position[] = {static_cast<std::int64_t>(indices)..., 0};
    std::int64_t offset = 0;
    for (int axis = 0; axis < Rank; ++axis) offset += position[axis] * strides[axis];
    return pointer[offset];
  }

  WEFT_HOST_DEVICE T* data() const { return pointer; }
  WEFT_HOST_DEVICE std::int64_t extent(int axis) const { return extents[axis]; }
  WEFT_HOST_DEVICE std::int64_t stride(int axis) const { return strides[axis]; }
  WEFT_HOST_DEVICE std::int64_t size() const {
    std::int64_t count = 1;
    for (int axis = 0; axis < Rank; ++axis) count *= extents[axis];
    return count;
  }
};

}  // namespace weft

#undef WEFT_HOST_DEVICE
