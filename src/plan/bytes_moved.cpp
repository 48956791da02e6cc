// Estimates the bytes that a fusion group reads and writes, for the cost model and for `explain`.
#include <algorithm>
#include <map>
#include <set>

#include "core/layout.hpp"
#include "plan/grouping.hpp"
#include "plan/planner.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

std::int64_t bytes_of(const Node& node) { return count_of(node.shape) * size_of(node.type); }

/// The reads of one array.
struct ArrayReads {
  std::set<std::pair<Index, Index>> paths;  ///< each view, with the narrowest node above it
  std::map<Index, Footprint> views;
  std::int64_t max_bytes = 0;  ///< if no two paths read the same element
};

}  // namespace

std::int64_t bytes_written(Index member, const Graph& graph) {
  const Node& node = graph[member];
  if (node.as<node::Undef>() != nullptr) return 0;
  std::int64_t bytes = 0;
  if (node.as<node::Scatter>() != nullptr) {
    bytes = count_of(node.operands[0]->shape) * size_of(node.type);
    return std::min(bytes * (std::ssize(node.operands) / 2), bytes_of(node));
  }
  if (!is_multi_output(node)) return bytes_of(graph[stored_node(member, graph)]);
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (changes_operand(node, i)) bytes += bytes_of(*node.operands[i]);
  }
  return bytes;
}

std::int64_t bytes_read(const FusionGroup& group, const Graph& graph) {
  std::map<std::pair<bool, std::size_t>, ArrayReads> arrays;
  for (const Read& read : group.reads) {
    const Node& node = graph[read.node];
    if (std::ranges::count(group.members, read.node) > 0 && !is_change(node)) continue;
    const auto* view = node.as<node::ParameterView>();
    ArrayReads& array = arrays[{view != nullptr, view != nullptr ? view->source : read.node}];
    if (!array.paths.emplace(read.view, read.narrowest).second) continue;
    array.max_bytes += count_of(graph[read.narrowest].shape) * size_of(node.type);
    BufferRef part = view != nullptr ? BufferRef{{}, view->layout, 0, view->offset}
                                     : BufferRef{{}, dense_layout(node.type, node.shape)};
    if (read.view != read.node) part = part_of(part, graph[read.view].as<node::Reindex>()->map);
    array.views.emplace(read.view, Footprint{part.offset, part.layout});
  }
  std::int64_t total = 0;
  for (const auto& [source, array] : arrays) {
    std::vector<Footprint> views;
    views.reserve(array.views.size());
    for (const auto& [index, view] : array.views) views.push_back(view);
    total += std::min(array.max_bytes, distinct_bytes(views));
  }
  const Index root = group.members[0];
  const auto* scatter = graph[root].as<node::Scatter>();
  if (scatter != nullptr && scatter->combiner()) total += bytes_written(root, graph);
  for (const Index base : group.bases) {
    if (is_multi_output(graph[root]) && graph[base].as<node::Undef>() == nullptr)
      total += bytes_of(graph[base]);
  }
  return total;
}

}  // namespace weft::detail
