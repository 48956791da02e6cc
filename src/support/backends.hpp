// The names of the back ends, and their number.
#pragma once

#include "weft/core/place.hpp"

namespace weft::detail {

/// As a device's name begins. Null beyond the last.
constexpr const char* backend_name(Backend backend) {
  switch (backend) {
    case Backend::cpu: return "cpu";
    case Backend::sim: return "sim";
    case Backend::cuda: return "cuda";
    case Backend::hip: return "hip";
  }
  return nullptr;
}

inline constexpr int backend_count = [] {
  int count = 0;
  while (backend_name(static_cast<Backend>(count)) != nullptr) ++count;
  return count;
}();

/// Whose GPU a name such as `sm_90` or `gfx942` is. Throws Unsupported for any other name.
Backend backend_of_architecture(std::string_view architecture);

}  // namespace weft::detail
