// The reverse pass over the statements of a portable program.
#pragma once

#include "kernel/analysis.hpp"
#include "kernel/autodiff/activity.hpp"
#include "kernel/autodiff/shadows.hpp"

namespace weft::detail::portable {

/// The shadow of an active operand, and how the reverse pass may use it.
struct OperandShadow {
  enum class Use : std::uint8_t {
    update,  ///< a load adds to it, and a store takes from it
    read,    ///< no cotangent is read twice, so a store need not clear it
    write,   ///< each scalar is loaded once, so the shadow need not be cleared beforehand
  };

  Shadow shadow;
  Use use;
};

/// Emits the first run of the program, and then its reverse. `memory` is the budget, in bytes.
void emit_reversal(Builder& out, const Program& program, const Analysis& analysis,
                   const Activity& activity, const std::map<ArrayId, OperandShadow>& operands,
                   std::int64_t memory);

}  // namespace weft::detail::portable
