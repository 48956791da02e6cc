// Decides which materialised nodes share a kernel, and the order in which the kernels run.
#pragma once

#include "core/target.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {

/// A materialised node or a view of a parameter that a kernel reads.
struct Read {
  Graph::Index node;
  bool is_aligned;  ///< each point reads only its own element, or one broadcast to it
};

struct FusionGroup {
  enum class Form : std::uint8_t {
    map,    ///< elementwise nodes that all have `shape`
    rows,   ///< reductions from `shape` to `kept`, and elementwise nodes of either shape
    whole,  ///< one full reduction, and elementwise nodes of `shape` that do not read it
    alone,  ///< one node with a schedule of its own
  };

  Form form;
  Shape shape;
  Shape kept;
  std::vector<Graph::Index> members;  ///< the materialised nodes that it computes
  std::vector<Read> reads;            ///< these may be members, but exclude the bases
  std::vector<Graph::Index> bases;    ///< the operands that it updates in place
  std::vector<Graph::Index> fused;    ///< every node that it computes
};

/// One group with the members of both.
FusionGroup joined(FusionGroup group, const FusionGroup& more);

/// Views of one parameter, such as a stencil's, count once.
std::int64_t bytes_read(const FusionGroup& group, const Graph& graph);

/// The facts that decide which nodes may share a kernel.
struct FusionRules {
  /// The group that has only this materialised node.
  FusionGroup describe(Graph::Index root) const;
  bool fits(const FusionGroup& a, const FusionGroup& b) const;
  /// Whether the group reads no operand transposed.
  bool keeps_axes(const FusionGroup& group) const;
  /// Whether a member of `writer` overwrites memory that `reader` reads. Aligned reads count only
  /// with `at_all`. A single number never counts, as copying it costs nothing.
  bool overwrites(const FusionGroup& writer, const FusionGroup& reader, bool at_all) const;
  /// Whether a result would have to go to a temporary, and be copied to its own buffer later.
  bool needs_copy(const FusionGroup& group) const { return overwrites(group, group, false); }

  const Graph& graph;
  std::vector<bool> materialised;
  std::vector<std::optional<std::size_t>> regions;  ///< see `BoundFunction::regions`
  FusionSize limit;
  const Target& target;
};

/// Each materialised node joins the first of the recent groups that can take it, or starts a new
/// one. A GetResult belongs to no group, as its producer writes it.
std::vector<FusionGroup> fuse_greedily(const FusionRules& rules);
/// Moves a result that nothing reads into a later kernel that already loads more of its operands.
void sink_results(std::vector<FusionGroup>& groups, const FusionRules& rules);
/// Merges an elementwise kernel into the next one, which reads its results at other points, if
/// recomputing them is estimated to be faster than a pass through memory.
void merge_by_recomputing(std::vector<FusionGroup>& groups, const FusionRules& rules);

/// Whether the node reads the operand elementwise, broadcasts it, or reduces it.
bool is_aligned(const Node& node, const Node& operand);
/// Whether the node may update an operand's buffer in place: an Update, a Scatter or a GetResult.
bool is_change(const Node& node);
/// The position of that operand, the base. For a GetResult it is the producer.
std::size_t base_number(const Node& change);
/// Whether the multi-output node updates its operand `number` in place.
bool changes_operand(const Node& producer, std::size_t number);

}  // namespace weft::detail
