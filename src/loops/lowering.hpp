// A node, with all that is fused into it, as a loop nest.
#pragma once

#include "loops/nest.hpp"

namespace weft::detail {

/// Where a node's elements are.
struct BufferRef {
  Slot slot;
  Layout layout;
  int misalignment = 0;
  std::int64_t offset = 0;  ///< in bytes
};

/// Dense, and aligned for the widest access.
inline bool is_plain(const BufferRef& buffer) {
  return is_dense(buffer.layout) && buffer.misalignment == 0;
}

/// Nodes that have a buffer are read from it. Recursion is bounded by the size of a fused group.
Nest lower(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
           Graph::Index root, const BufferRef& destination);

/// Several nodes, each of the shape or of `kept`, in one nest. Any reductions among them and what
/// they fuse go from the one shape to the other, and are read only at their own rows.
Nest lower_together(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
                    const std::vector<std::pair<Graph::Index, BufferRef>>& writes,
                    const Shape& shape, const Shape& kept);

}  // namespace weft::detail
