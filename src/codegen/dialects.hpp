// The built-ins of C, CUDA and HIP.
#pragma once

#include <array>
#include <string_view>

#include "core/target.hpp"

namespace weft::detail::ir {

/// The words in which the dialects differ. `a`, `b` are operands, as in a spelling.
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
  /// A bit for each lane that agrees with this one in the bit `b` of `a`.
  std::string_view agreement;
  /// Of an unsigned number of up to 32 bits, and of 64; empty where the table's spelling serves.
  std::array<std::string_view, 2> count_bits;
  /// At the address `a`: an integer sum, a floating sum, an exchange, one if `c` is there, and a
  /// load.
  std::array<std::string_view, 5> atomics;
  /// What the floating sum needs defined.
  std::string_view before_floating_atomics = {};
  /// Where the sum of floats differs from that of doubles. `c` is whether the old value is used.
  std::string_view atomic_add_f32 = {};
  std::string_view plain_sqrt;
  std::string_view widen_f16;
  std::string_view narrow_f16;
};

const Words& words_of(Dialect dialect);

}  // namespace weft::detail::ir
