// Changes to finished groups that make them move less memory.
#pragma once

#include "plan/grouping.hpp"

namespace weft::detail {

/// Moves a result that nothing reads to a later kernel that loads more of its operands.
void sink_results(std::vector<FusionGroup>& groups, const FusionRules& rules);

/// Merges an elementwise kernel with the next, which reads its results at other points, where
/// computing those again is estimated to take less time than a pass through memory.
void merge_by_recomputing(std::vector<FusionGroup>& groups, const FusionRules& rules);

}  // namespace weft::detail
