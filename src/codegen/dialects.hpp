// The built-ins of C, CUDA and HIP.
#pragma once

#include <array>
#include <string_view>

#include "core/target.hpp"

namespace weft::detail::ir {

/// The source text that differs among dialects. `a`, `b` and `c` are operands; see spelling.hpp.
struct Words {
  std::string_view boolean;
  std::string_view function;
  std::string_view group_array;
  std::string_view group_index;
  std::string_view item_index;
  std::string_view barrier;
  std::string_view subgroup_barrier;
  std::string_view shuffle;
  std::string_view ballot;
  /// A mask of the lanes whose `a & b` equals this lane's, where `b` has one bit set.
  std::string_view agreement;
  /// Population count for up to 32 bits, and for 64. Empty if the generic spelling is used.
  std::array<std::string_view, 2> count_bits;
  /// Atomics at the address `a`: integer add, floating add, exchange, compare-and-swap with the
  /// expected value `c`, load, and the bitwise and, or and xor.
  std::array<std::string_view, 8> atomics;
  /// Definitions that the floating add needs.
  std::string_view before_floating_atomics = {};
  /// The add for floats, if it differs from that for doubles. `c` says whether the result is used.
  std::string_view atomic_add_f32 = {};
  /// A bitwise atomic, whose operator is `c`, where `Target::has_bitwise_atomics` is false.
  std::string_view bitwise_atomic_loop = {};
  std::string_view plain_sqrt;
  std::string_view plain_exp2;
  std::string_view plain_fmax;
  std::string_view widen_f16;
  std::string_view narrow_f16;
};

const Words& words_of(Dialect dialect);

}  // namespace weft::detail::ir
