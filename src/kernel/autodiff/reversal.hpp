// The reverse pass over the statements of a portable program.
#pragma once

#include "kernel/analysis.hpp"
#include "kernel/autodiff/activity.hpp"
#include "kernel/autodiff/shadows.hpp"

namespace weft::detail::portable {

/// The shadow of an active array, and what the reverse pass can leave out.
struct ArrayShadow {
  Shadow shadow;
  bool is_stored_once = false;  ///< no cotangent is read twice, so a store need not clear it
  bool is_loaded_once = false;  ///< a load can write its cotangent, instead of adding it
};

/// Emits the first run of the program, and then its reverse. `memory` is the budget, in bytes.
void emit_reversal(Builder& out, const Program& program, const Analysis& analysis,
                   const Activity& activity, const std::map<ArrayId, ArrayShadow>& operands,
                   std::int64_t memory);

}  // namespace weft::detail::portable
