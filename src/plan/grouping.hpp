// Which stored nodes of a whole function share a kernel, and in what order the kernels run.
#pragma once

#include "core/target.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {

/// A stored node or an input that a kernel reads.
struct Read {
  Graph::Index node;
  bool is_aligned;  ///< only at the kernel's own point, or broadcast to it
};

struct FusionGroup {
  enum class Form : std::uint8_t {
    map,    ///< elementwise, all of the shape
    rows,   ///< reductions from the shape to `kept`, and maps of either
    whole,  ///< one reduction of all elements, and maps of the shape that do not read it
    alone,  ///< one node with a schedule of its own
  };

  Form form;
  Shape shape;
  Shape kept;
  std::vector<Graph::Index> members;
  std::vector<Read> reads;          ///< members too, but not the bases of changes
  std::vector<Graph::Index> bases;  ///< that it changes
  std::vector<Graph::Index> fused;  ///< the nodes that it computes
};

/// The members of both, in one kernel.
FusionGroup joined(FusionGroup group, const FusionGroup& more);

/// Views of one parameter, such as a stencil's, count once.
std::int64_t bytes_read(const FusionGroup& group, const Graph& graph);

/// What decides which nodes may share a kernel.
struct FusionRules {
  /// A GetResult belongs to no group: its bundle writes it.
  std::vector<FusionGroup> fuse() const;

  /// The group of one stored node.
  FusionGroup describe(Graph::Index root) const;
  bool fits(const FusionGroup& a, const FusionGroup& b) const;
  /// Whether it goes through all its operands in the order of their axes.
  bool keeps_axes(const FusionGroup& group) const;
  /// Whether a member of `writer` replaces memory that `reader` reads at other points, or at all. A
  /// single number does not count, as its copy costs nothing.
  bool overwrites(const FusionGroup& writer, const FusionGroup& reader, bool at_all) const;
  /// Whether a result would have to be kept aside, and copied to its place later.
  bool needs_copy(const FusionGroup& group) const { return overwrites(group, group, false); }

  const Graph& graph;
  std::vector<bool> materialised;
  /// By node: that of the memory in which an input lies, or which a result replaces.
  std::vector<std::optional<std::size_t>> regions;
  FusionSize limit;
  const Target& target;
};

/// Whether the node reads its operand at its own point, or broadcast to it, or reduces it.
bool is_aligned(const Node& node, const Node& operand);
/// Whether the node may take the memory of an operand, and change it in place: an Update, a Scatter
/// or a GetResult.
bool is_change(const Node& node);
/// Which operand that is; for a GetResult, its bundle.
std::size_t base_number(const Node& change);
/// Whether the bundle changes its operand of this number in place.
bool changes_operand(const Node& producer, std::size_t number);

}  // namespace weft::detail
