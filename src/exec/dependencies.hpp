// Finds which steps must wait for which, so that the others can run concurrently.
#pragma once

#include "exec/loaded_plan.hpp"

namespace weft::detail {

/// An inclusive range that a step may read or write: bytes of the workspace, or else whole buffers.
struct MemoryUse {
  enum class Space : std::uint8_t { workspace, region, new_result, reports, fence };

  Space space;
  std::size_t first;
  std::size_t last;
  bool writes;
};
using MemoryUses = std::vector<MemoryUse>;

/// Everything that the step may touch, except its work area and memory that no step writes.
MemoryUses memory_uses_of(const Step& step, const LoadedPlan& loaded, const MemoryPlan& memory);

/// For each step, the earlier steps that it must follow, without those that are implied
/// transitively. Any order that respects these gives the same bits as the sequential one.
using Dependencies = std::vector<std::vector<std::size_t>>;
Dependencies dependencies_of(const std::vector<MemoryUses>& steps);

/// Whether enough steps are off the critical path to pay for forking and joining.
bool is_wide(const Dependencies& steps);

/// Spreads the temporaries only if that shortens the critical path.
MemoryPlan memory_for_branches(const LoadedPlan& loaded);

}  // namespace weft::detail
