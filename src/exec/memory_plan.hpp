// Lays out a plan's temporaries and its libraries' work areas in one block of memory.
#pragma once

#include "exec/plan_resources.hpp"

namespace weft::detail {

/// An offset for each temporary. Those whose lifetimes do not overlap share memory.
struct MemoryPlan {
  MemoryPlan() = default;
  /// Steps that share memory cannot run concurrently. So with `spreads`, the memory of a small
  /// temporary is left idle for a while before it is reused, at a bounded cost.
  explicit MemoryPlan(const Plan& plan, bool spreads = false);

  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
  bool is_spread = false;
};

/// The work areas follow the temporaries. All calls share one, except small ones in a spread plan.
struct WorkAreas {
  WorkAreas(const MemoryPlan& memory, const PlanResources& resources);

  SmallVector<std::int64_t, 32> offsets;  ///< by call
  std::int64_t end;                       ///< the size of the whole block
};

}  // namespace weft::detail
