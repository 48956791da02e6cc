// Forward differentiation of a portable program.
#pragma once

#include <set>

#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

struct Tangent {
  /// Does all that the original does, with the same arrays first.
  Program program;
  /// The operand that holds the tangent of each active operand. It is encoded, unless it is among
  /// the `all_live`, which the program must only read.
  std::map<ArrayId, ArrayId> shadows;
};

/// The program must be prepared. The result has its structure, so it can be differentiated again.
Tangent tangent_of(const Program& program, const std::set<ArrayId>& inputs,
                   const std::set<ArrayId>& all_live, const std::set<ArrayId>& outputs);

}  // namespace weft::detail::portable
