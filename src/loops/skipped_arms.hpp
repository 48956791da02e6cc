// Finds the costly operands of `where` that whole subgroups of a GPU can skip.
#pragma once

#include <map>

#include "loops/nest.hpp"

namespace weft::detail {

/// The instructions that only one choice of a `where` needs, in order. The key is the `where` and
/// the number of its operand.
using SkippedArms = std::map<std::pair<std::size_t, std::size_t>, std::vector<std::size_t>>;

/// `uses` counts the readers of each instruction that is to be computed, and is 0 for the others.
/// A condition must depend on positions and scalars alone, as in `triu`, `pad` and `concatenate`,
/// so that neighbouring items mostly agree.
SkippedArms find_skipped_arms(const Nest& nest, const std::vector<int>& uses);

}  // namespace weft::detail
