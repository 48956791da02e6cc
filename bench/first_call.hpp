// The formulas of `first_call`. The measurement of its lower bound compiles them too.
#pragma once

#include <weft/weft.hpp>

namespace bench {

inline constexpr std::int64_t first_call_edge = 1024;

/// Run this first, so that the process has already loaded its compiler.
inline weft::Array<float> earlier_formula(const weft::Array<float>& x) { return cos(x) * x; }

inline weft::Array<float> unseen_formula(const weft::Array<float>& x) {
  return sum(tanh(x) * 1.5 + x * x, 1);
}

}  // namespace bench
