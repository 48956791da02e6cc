// Chooses the nodes that get a buffer. Every other node is computed inside its users' kernels.
#pragma once

#include "core/target.hpp"
#include "graph/graph.hpp"

namespace weft::detail {

/// The size of a fused kernel.
struct FusionSize {
  std::int64_t operations = 0;
  std::int64_t arrays = 0;
  std::int64_t scalars = 0;
};

// Each of these passes adds nodes to `materialised`. They run in this order.

/// The results of reductions, and the operands and results of operations with kernels of their own.
void materialise_required(const Graph& graph, std::vector<bool>& materialised);
/// In-place updates and their bases, and the operands of multi-output nodes such as the root.
void materialise_around_updates(const Graph& graph, std::vector<bool>& materialised);
/// Values that cost more to recompute at each use than to load. See `PlanOptions::is_statement`.
void materialise_shared(const Graph& graph, const Target& target, bool is_statement,
                        std::vector<bool>& materialised);
/// Enough further nodes that no kernel exceeds the limit.
void materialise_to_fit(const Graph& graph, const FusionSize& limit,
                        std::vector<bool>& materialised);

/// The nodes of scans' operations. They have no value outside their kernel, so they get no buffer.
std::vector<bool> scan_operations(const Graph& graph);

}  // namespace weft::detail
