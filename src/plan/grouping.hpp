// Decides which materialised nodes share a kernel, and the order in which the kernels run.
#pragma once

#include "core/target.hpp"
#include "plan/aliasing.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {

struct FusionGroup {
  enum class Form : std::uint8_t {
    map,   ///< elementwise nodes that have `shape`, and Updates whose values have it
    rows,  ///< reductions from `shape` to `kept`, and elementwise nodes of either shape
    /// The same, but only nodes of the shape `kept` read the totals, so a schedule may split rows.
    split,
    alone,  ///< one node with a schedule of its own
  };

  Form form;
  Shape shape;
  Shape kept;
  std::vector<Graph::Index> members;     ///< the materialised nodes that it computes
  std::vector<Read> reads = {};          ///< these may be members, but exclude the bases
  std::vector<Graph::Index> bases = {};  ///< the operands that it updates in place
  std::vector<Graph::Index> fused = {};  ///< every node that it computes
  /// The memory that it overwrites if it can, with the elements that it must otherwise copy.
  std::vector<std::pair<Aliasing::Key, std::int64_t>> overwritten = {};
};

/// One group with the members of both.
FusionGroup joined(FusionGroup group, const FusionGroup& more);
/// The nodes that it reads, and its bases, each once.
std::vector<Graph::Index> sources_of(const FusionGroup& group);

/// Views of one array, such as a stencil's, count their union.
std::int64_t bytes_read(const FusionGroup& group, const Graph& graph);
/// An Update or a Scatter writes only the elements that it names.
std::int64_t bytes_written(Graph::Index member, const Graph& graph);

/// The facts that decide which nodes may share a kernel.
struct FusionRules {
  /// The group that has only this materialised node.
  FusionGroup describe(Graph::Index root) const;
  bool fits(const FusionGroup& a, const FusionGroup& b) const;
  /// Whether the group reads no operand transposed.
  bool keeps_axes(const FusionGroup& group) const;
  /// The keys of all that it reads and that another group could overwrite.
  std::vector<Aliasing::Key> memory_read(const FusionGroup& group) const;
  /// Whether the read would go wrong in the kernel of `writer`, if that updated its bases in place.
  bool is_spoiled(const Read& read, const FusionGroup& writer) const;
  bool spoils(const FusionGroup& writer, const FusionGroup& reader) const;
  /// Whether a result in `writer` replaces memory that `reader` reads. Reads of a point's own
  /// element count only with `at_all`. A single number never counts, as copying it costs nothing.
  bool overwrites(const FusionGroup& writer, const FusionGroup& reader, bool at_all) const;
  /// Whether its points may store at other points' places, which needs a GPU's scattered stores,
  /// and that it reads nothing that it writes.
  bool may_push(const FusionGroup& group) const;
  /// Whether a base would have to be copied, or a result to go through a temporary.
  bool needs_copy(const FusionGroup& group) const {
    return overwrites(group, group, false) || spoils(group, group);
  }

  const Graph& graph;
  std::vector<bool> materialised;
  Aliasing aliasing;
  FusionSize limit;
  const Target& target;
};

/// A group for each materialised node, with the readers of an array before its overwriting. Where
/// that cannot be, it materialises the little that they need. A GetResult belongs to no group, as
/// its producer writes it.
std::vector<FusionGroup> order_around_overwrites(FusionRules& rules);
/// Each of the single nodes joins the first of the recent groups that can take it, or starts one.
std::vector<FusionGroup> fuse_greedily(std::vector<FusionGroup> singles, const FusionRules& rules);
/// Moves a result that nothing reads into a later kernel that already loads more of its operands.
void sink_results(std::vector<FusionGroup>& groups, const FusionRules& rules);
/// Merges elementwise kernels into the next one, which reads their results at other points, if
/// recomputing them is estimated to be faster than a pass through memory.
void merge_by_recomputing(std::vector<FusionGroup>& groups, const FusionRules& rules);

/// Whether the node reads the operand elementwise, broadcasts it, or reduces it.
bool is_aligned(const Node& node, const Node& operand);
/// The node whose elements a member's kernel stores: an Update's values, or else the member.
Graph::Index stored_node(Graph::Index member, const Graph& graph);

}  // namespace weft::detail
