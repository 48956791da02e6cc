// Which steps of a function must wait for which, so that the others can run side by side.
#pragma once

#include "exec/memory_plan.hpp"
#include "exec/step_binding.hpp"

namespace weft::detail {

/// By slot, the regions of a function's ports. Only slots with the same one may share memory.
struct Regions {
  std::vector<std::optional<std::size_t>> inputs;
  std::vector<std::optional<std::size_t>> results;
};

/// A range in some memory, which a step may read or write.
struct Claim {
  enum class In : std::uint8_t { workspace, region, new_result, reports };

  In in;
  std::size_t first;
  std::size_t last;
  bool writes;
};
using Claims = std::vector<Claim>;

/// All that a launch or a library's call may touch, but for its work area and what no step writes.
Claims claims_of(const Step& step, const LoadedPlan& loaded, const Regions& regions,
                 const MemoryPlan& memory);

/// For each step, the earlier ones that it must follow, less those that the others imply. Any order
/// that obeys this gives the bits of the steps' own order.
using Dependencies = std::vector<std::vector<std::size_t>>;
Dependencies dependencies_of(const std::vector<Claims>& steps);

/// Whether the longest chain is enough shorter than the whole to pay for the branches.
bool is_wide(const Dependencies& steps);

/// Spread only if that lets more steps run side by side.
MemoryPlan memory_for_branches(const LoadedPlan& loaded, const Regions& regions);

}  // namespace weft::detail
