// Appends to a plan the steps that compute a node into a given buffer.
#pragma once

#include "graph/op_def.hpp"
#include "loops/lowering.hpp"

namespace weft::detail {

/// The elements of the buffer that the map selects.
BufferRef part_of(BufferRef buffer, const IndexMap& map);

class Planner {
 public:
  /// Each view of a parameter gets an input slot as its buffer.
  Planner(const Graph& graph, const Target& target);

  BufferRef temporary_for(Graph::Index index);
  /// Computes the node and everything fused into it. A node that already has a buffer is copied.
  void compute(Graph::Index index, const BufferRef& buffer);
  /// The same for a node that is in memory, or is a view of one. The copy gets its own note.
  void copy(Graph::Index index, const BufferRef& buffer);
  void schedule(Nest nest);
  /// Describes the steps since the last note by `note`. So if an operation's schedule ends with a
  /// note of its own, that one stands.
  void end_note();
  Plan finish();
  const Target& target() const { return target_; }

  std::vector<std::optional<BufferRef>> buffers;
  Plan plan;
  Note note = {};  ///< for the group whose steps are being added

 private:
  /// Goes through dense copies of the buffers that the operation does not accept as they lie.
  void compute_op(const OpDef& op, Graph::Index index, const BufferRef& buffer);
  /// Whether nothing else reads the node, or the memory of which it is a view.
  bool is_last_use(Graph::Index index) const;
  /// The buffer of the node, if it has one or is a strided view of a node that has.
  std::optional<BufferRef> viewed(Graph::Index index) const;

  const Graph& graph_;
  const Target& target_;
  /// Kernels alternate direction, so that each starts with what the last one left in the cache.
  bool backward_ = false;
  std::vector<int> users_;
};

}  // namespace weft::detail
