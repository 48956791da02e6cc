// Uniformity analysis: which control flow is the same for all items of a group.
#pragma once

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Whether a barrier, shuffle or ballot may be reached by only some items of a group.
bool has_divergent_collective(const Kernel& kernel);
/// For each instruction, whether all items of a group reach it and take the same path through it.
std::vector<bool> uniform_control(const Kernel& kernel);

}  // namespace weft::detail::ir
