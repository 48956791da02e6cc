// Turns nodes into steps of a plan, given where each is to be written.
#pragma once

#include "graph/op_def.hpp"
#include "loops/lowering.hpp"

namespace weft::detail {

BufferRef part_of(BufferRef buffer, const IndexMap& map);

class Planner {
 public:
  /// Inputs have their buffers from the start.
  Planner(const Graph& graph, const Target& target);

  BufferRef temporary_for(Graph::Index index);
  /// Computes the node, with all that is fused into it, or copies it if it has a buffer already.
  void compute(Graph::Index index, const BufferRef& buffer);
  void schedule(Nest nest);
  Plan finish();
  const Target& target() const { return target_; }

  std::vector<std::optional<BufferRef>> buffers;
  Plan plan;

 private:
  /// Goes through dense copies of the buffers that the operation does not accept as they lie.
  void compute_op(const OpDef& op, Graph::Index index, const BufferRef& buffer);
  /// Whether nothing else reads the node, or the memory of which it is a view.
  bool is_last_use(Graph::Index index) const;
  /// Where the node lies, if it is in memory or is a view of what is.
  std::optional<BufferRef> viewed(Graph::Index index) const;

  const Graph& graph_;
  const Target& target_;
  bool backward_ = false;
  std::vector<int> users_;
};

}  // namespace weft::detail
