// Which nodes get memory of their own. Every other node is computed inside its users' kernels.
#pragma once

#include "graph/graph.hpp"

namespace weft::detail {

/// What one kernel holds.
struct FusionSize {
  std::int64_t operations = 0;
  std::int64_t arrays = 0;
  std::int64_t scalars = 0;
};

/// A node is stored if it ends a reduction, is a scan, sort or transform, is sorted, searched or
/// transformed, joins many arrays, or would make a kernel too large.
std::vector<bool> choose_materialised(const Graph& graph, const FusionSize& limit);

// These two count only in a whole function, whose root is a Tuple.
void materialise_around_changes(const Graph& graph, std::vector<bool>& materialised);
void materialise_shared(const Graph& graph, std::vector<bool>& materialised);

/// The nodes of scans' operations, which have no value outside their kernel and cannot be stored.
std::vector<bool> scan_operations(const Graph& graph);

/// Whether the node joins so many arrays that each is better written by a launch of its own.
bool is_assembled(const Node& node);

}  // namespace weft::detail
