// Rewrites that come before differentiating a portable program.
#pragma once

#include <set>

#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

/// Keeps only what leads to the outputs, and turns each `x = x + term` into an `add`. The reverse
/// of a loop that only adds to its results needs none of their earlier values. Throws TraceError if
/// the outputs depend on the order in which items reach an atomic.
Program prepared(const Program& program, const std::set<ArrayId>& outputs);

/// In this program, each operand that every item accesses only at its own index is loaded once into
/// variables. If it is written, they are stored once, into a new operand.
struct Promoted {
  Program program;
  /// Each such operand, with the operand that takes its new value if it is written.
  std::map<ArrayId, std::optional<ArrayId>> operands;
};
Promoted with_own_elements_promoted(const Program& program);

}  // namespace weft::detail::portable
