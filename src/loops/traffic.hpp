// Records the memory that each step reads and writes, for profiles.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// The steps from `first` on compute the nest. Its reads are charged to the first of them, and its
/// writes to the last. Nothing is recorded if the addresses depend on data.
void note_traffic(const Nest& nest, std::size_t first, Plan& plan);

/// The steps from `first` on compute all of the last buffer from all of the others. This is
/// recorded only if there is a single step, or the last one calls a library.
void note_traffic(const std::vector<BufferRef>& buffers, std::size_t first, Plan& plan);

/// Gives a layout to each access whose addresses are not linear, once all buffers are known.
void finish_traffic(const std::vector<std::optional<BufferRef>>& buffers, Plan& plan);

/// The work of one run of a plan, by its notes. The bodies of conds and loops are not counted.
struct PlanCost {
  std::int64_t launches = 0;
  std::int64_t bytes = 0;  ///< read and written
};
PlanCost cost_of(const Plan& plan);

}  // namespace weft::detail
