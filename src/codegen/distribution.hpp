// What one block of random bits can become.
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

/// The struct of all the draws of a block.
constexpr Type block_type(Distribution distribution) {
  return record_type(distribution == Distribution::below ? 8 : 16,
                     size_of(draw_type(distribution)));
}

}  // namespace weft::detail::ir
