// What the stand-ins for ROCm's libraries share.
#pragma once

#include <complex>
#include <cstring>

#include "../stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {
int hipMalloc(void** address, std::size_t bytes);
int hipFree(void* address);
}
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

template <class T>
using Real = decltype(std::real(T()));
template <class T>
inline constexpr bool is_complex = !std::is_same_v<T, Real<T>>;

/// Fills memory that a routine may overwrite with NaN, so that any later use of it shows.
inline void clobber(void* address, std::size_t bytes, int device) {
  if (bytes == 0) return;
  REQUIRE(holds(address, bytes, device));
  std::memset(address, 0xff, bytes);
}

inline bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  return a < static_cast<const char*>(b) + b_bytes && b < static_cast<const char*>(a) + a_bytes;
}

}  // namespace stand_in
