// The names of the back ends, and their number.
#pragma once

#include "weft/core/place.hpp"

namespace weft::detail {

/// The prefix of a device's name. Null for a value beyond the last back end.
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

/// The back end for an architecture such as `sm_90` or `gfx942`. Throws Unsupported if it has none.
Backend backend_of_architecture(std::string_view architecture);

}  // namespace weft::detail
