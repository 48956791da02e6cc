// Lowers nodes of a graph, with all that is fused into them, to a loop nest.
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

/// A nest with an output for each of the `writes`, which have either `shape` or `kept`. Nodes that
/// have a buffer are loaded from it, and the others are fused. Each fused reduction must go from
/// `shape` to `kept`, and be used only within its own row. With `may_push`, outputs that are rolls
/// are computed unshifted and stored at shifted places, so that they share their work.
Nest lower_together(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
                    const std::vector<std::pair<Graph::Index, BufferRef>>& writes,
                    const Shape& shape, const Shape& kept, bool may_push = false);

/// The case of one output and at most one reduction. The root may also be a scan or a scatter.
Nest lower(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
           Graph::Index root, const BufferRef& destination);

/// The side formulas of a primitive, in one nest whose loop `i` is axis `i` of whichever is being
/// evaluated. For a consumer, those are the axes of the primitive's own value, which its `side`
/// instructions stand for. The last formula is the nest's output.
struct SideNest {
  Nest nest;
  std::vector<std::size_t> values = {};  ///< the last instruction of each formula
  /// The `indices` of which one is negative where a slice in the last formula drops the element.
  std::vector<std::size_t> margins = {};
};
/// The graph's root is a Tuple of the formulas. A buffer may be a scalar in an `argument` slot.
SideNest lower_sides(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
                     const BufferRef& destination);

}  // namespace weft::detail
