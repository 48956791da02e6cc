// The distributions into which one Philox block of 128 random bits can be turned.
#pragma once

#include "weft/core/element_type.hpp"

namespace weft::detail::ir {

enum class Distribution : std::uint8_t {
  bits,            ///< two u64
  below,           ///< one u64 below a count, where a count of 0 stands for 2^64
  uniform_single,  ///< four floats in [0, 1)
  uniform_double,  ///< two doubles
  normal_single,
  normal_double,
};

constexpr Type draw_type(Distribution distribution) {
  if (distribution <= Distribution::below) return Type::u64;
  return distribution == Distribution::uniform_single || distribution == Distribution::normal_single
             ? Type::f32
             : Type::f64;
}

/// The struct that holds all the draws of one block.
inline Type block_type(Distribution distribution) {
  if (draw_type(distribution) == Type::f32) return type_of<std::array<float, 4>>;
  if (draw_type(distribution) == Type::f64) return type_of<std::array<double, 2>>;
  return record_type(distribution == Distribution::below ? 8 : 16, 8);
}

}  // namespace weft::detail::ir
