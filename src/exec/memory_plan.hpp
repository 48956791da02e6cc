// Where a function's temporaries and work areas lie in its workspace.
#pragma once

#include "exec/provisions.hpp"

namespace weft::detail {

/// A place for each temporary in one block. Those whose lifetimes do not meet share memory.
struct MemoryPlan {
  /// Sharing memory orders steps that could run side by side. So a plan that `spreads` leaves the
  /// place of a small temporary idle for a while, at a bounded cost.
  explicit MemoryPlan(const Plan& plan, bool spreads = false);

  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
  bool is_spread;
};

/// They follow the temporaries. All calls share one, but for small ones in a plan that is spread.
struct WorkAreas {
  WorkAreas(const MemoryPlan& memory, const Provisions& provisions);

  SmallVector<std::int64_t, 32> offsets;  ///< by call
  std::int64_t end;                       ///< of the workspace
};

}  // namespace weft::detail
