// Integer arithmetic that the standard library lacks.
#pragma once

#include <cstdint>

namespace weft::detail {

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  return (count + size - 1) / size;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return divide_up(count, multiple) * multiple;
}

/// The largest power of two that divides `number`, which must not be 0.
constexpr int lowest_bit(std::int64_t number) { return static_cast<int>(number & -number); }

}  // namespace weft::detail
