// A node, with all that is fused into it, as a loop nest.
#pragma once

#include "schedule/nest.hpp"

namespace weft::detail {

/// Where a node's elements are.
struct Home {
  Slot slot;
  Layout layout;
  int misalignment = 0;
  std::int64_t offset = 0;  ///< in bytes
};

/// Nodes that have a home are read from it. Recursion is bounded by the size of a fused group.
Nest lower(const Graph& graph, const std::vector<std::optional<Home>>& homes, Graph::Index root,
           const Home& destination);

}  // namespace weft::detail
