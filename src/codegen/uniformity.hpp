// Which control is the same for all items of a group.
#pragma once

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Whether a barrier, shuffle or ballot may be reached by only some items of a group.
bool has_divergent_collective(const Kernel& kernel);
/// By instruction: whether all the items of a group reach it and go the same way in it.
std::vector<bool> uniform_control(const Kernel& kernel);

}  // namespace weft::detail::ir
