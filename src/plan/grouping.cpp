// The rules of fusion, and the greedy pass that applies them.
#include "plan/grouping.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/layout.hpp"
#include "graph/op_def.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
/// Each member adds stores and live registers to the kernel.
constexpr std::size_t max_members = 12;
/// How many recent groups a node tries to join. The bound keeps fusion linear in the graph's size.
constexpr std::size_t max_candidates = 8;

// A fused row is reduced by one group or thread, which saves passes through memory but limits
// parallelism to the number of rows.
/// With this few points, saving a launch matters more than parallelism.
constexpr std::int64_t max_serial_points = 1 << 15;
constexpr std::int64_t min_rows = 16;
/// Shorter rows do not fill the CPU's vectors.
constexpr std::int64_t min_host_row_length = 16;
/// Longer rows must be enough to occupy a quarter of the GPU.
constexpr std::int64_t max_short_row_length = 1 << 14;

bool has_own_schedule(const Node& node) {
  return is_multi_output(node) || is_change(node) || is_assembled(node) || op_of(node) != nullptr ||
         node.as<node::Scan>() != nullptr || node.as<node::Undef>() != nullptr;
}

/// Whether the reduced axes are the last ones, and their rows are worth fusing.
bool suits_rows(const Shape& shape, const Shape& kept, const Target& target) {
  const std::int64_t rows = count_of(kept);
  const std::int64_t length = count_of(shape) / rows;
  bool is_reducing = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (is_reducing && kept[axis] > 1) return false;
    is_reducing = is_reducing || kept[axis] < shape[axis];
  }
  if (!is_reducing || count_of(shape) <= max_serial_points) return is_reducing;
  if (!target.has_groups()) return rows >= min_rows && length >= min_host_row_length;
  return rows >= (length <= max_short_row_length ? min_rows : target.parallel_groups / 4);
}

class Grouper {
 public:
  explicit Grouper(const FusionRules& rules)
      : rules_(rules), graph_(rules.graph), group_of_(graph_.size()) {}

  std::vector<FusionGroup> run() {
    for (Index index = 0; index < graph_.root(); ++index) {
      if (graph_[index].as<node::GetResult>() != nullptr)
        group_of_[index] = group_of_[graph_.operands(index)[0]];
      else if (rules_.materialised[index]) place(rules_.describe(index));
    }
    return std::move(groups_);
  }

 private:
  bool can_join(const FusionGroup& one, std::size_t number) const {
    const FusionGroup& group = groups_[number];
    if (one.form == FusionGroup::Form::alone || group.form == FusionGroup::Form::alone ||
        !rules_.fits(group, one) || rules_.overwrites(one, group, false))
      return false;
    bool is_related = false, reads_total = false;
    for (const Read& read : one.reads) {
      if (group_of_[read.node] == number && !read.is_aligned) return false;
      reads_total =
          reads_total || (group_of_[read.node] == number && graph_[read.node].shape != group.shape);
      is_related = is_related || group_of_[read.node] == number ||
                   std::ranges::count(group.reads, read.node, &Read::node) > 0;
    }
    if (one.form == FusionGroup::Form::whole || group.form == FusionGroup::Form::whole) {
      const FusionGroup& map = one.form == FusionGroup::Form::whole ? group : one;
      return is_related && !reads_total && map.form == FusionGroup::Form::map &&
             one.shape == group.shape && rules_.keeps_axes(map);
    }
    if (one.form == FusionGroup::Form::map && group.form == FusionGroup::Form::map)
      return one.shape == group.shape;
    if (one.form == FusionGroup::Form::map)
      return is_related && (one.shape == group.shape || one.shape == group.kept);
    return is_related && one.shape == group.shape &&
           (group.form == FusionGroup::Form::map || one.kept == group.kept);
  }

  void place(FusionGroup one) {
    std::size_t first = groups_.size() - std::min(groups_.size(), max_candidates);
    for (const Read& read : one.reads) first = std::max(first, group_of_[read.node].value_or(0));
    for (std::size_t number = first; number < groups_.size(); ++number) {
      if (!can_join(one, number)) continue;
      groups_[number] = joined(std::move(groups_[number]), one);
      group_of_[one.members[0]] = number;
      return;
    }
    group_of_[one.members[0]] = groups_.size();
    groups_.push_back(std::move(one));
  }

  const FusionRules& rules_;
  const Graph& graph_;
  std::vector<FusionGroup> groups_;
  std::vector<std::optional<std::size_t>> group_of_;
};

}  // namespace

bool is_aligned(const Node& node, const Node& operand) {
  return is_pointwise(node) || node.as<node::Reduce>() != nullptr || is_broadcast(node) ||
         (node.as<node::Reindex>() != nullptr && count_of(operand.shape) == 1);
}

bool is_change(const Node& node) {
  return node.as<node::Update>() != nullptr || node.as<node::Scatter>() != nullptr ||
         node.as<node::GetResult>() != nullptr;
}

bool changes_operand(const Node& producer, std::size_t number) {
  if (const auto* user = producer.as<node::UserKernel>()) return user->launch->writes[number];
  if (const OpDef* op = op_of(producer)) return number < op->traits().updated_operands;
  const auto* control = producer.as<node::Control>();
  return control != nullptr && number < control->flow->carried;
}

std::size_t base_number(const Node& change) {
  return change.as<node::Scatter>() != nullptr ? 2 : 0;
}

FusionGroup joined(FusionGroup group, const FusionGroup& more) {
  if (more.form != FusionGroup::Form::map)
    std::tie(group.form, group.kept) = std::tie(more.form, more.kept);
  group.members.insert(group.members.end(), more.members.begin(), more.members.end());
  group.reads.insert(group.reads.end(), more.reads.begin(), more.reads.end());
  group.fused.insert(group.fused.end(), more.fused.begin(), more.fused.end());
  return group;
}

std::int64_t bytes_read(const FusionGroup& group, const Graph& graph) {
  std::map<std::pair<bool, std::size_t>, std::int64_t> sizes;
  for (const Read& read : group.reads) {
    if (std::ranges::count(group.members, read.node) > 0) continue;
    const Node& node = graph[read.node];
    const auto* view = node.as<node::ParameterView>();
    std::int64_t bytes = count_of(node.shape) * size_of(node.type);
    if (view != nullptr) {
      const Extent span = extent_of(view->layout);
      bytes = std::min(bytes, span.end - span.begin);
    }
    std::int64_t& size = sizes[{view != nullptr, view != nullptr ? view->source : read.node}];
    size = std::max(size, bytes);
  }
  std::int64_t total = 0;
  for (const auto& [source, size] : sizes) total += size;
  return total;
}

std::vector<FusionGroup> fuse_greedily(const FusionRules& rules) { return Grouper(rules).run(); }

FusionGroup FusionRules::describe(Index root) const {
  const Node& node = graph[root];
  FusionGroup group{has_own_schedule(node) ? FusionGroup::Form::alone : FusionGroup::Form::map,
                    node.shape,
                    node.shape,
                    {root},
                    {},
                    {},
                    {root}};
  std::vector<Read> pending;
  const auto operands = graph.operands(root);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_base = is_multi_output(node) ? changes_operand(node, i)
                                               : is_change(node) && i == base_number(node);
    if (is_base) group.bases.push_back(operands[i]);
    else pending.push_back({operands[i], is_aligned(node, graph[operands[i]])});
  }
  for (std::set<std::pair<Index, bool>> seen; !pending.empty();) {
    const Read next = pending.back();
    pending.pop_back();
    if (!seen.emplace(next.node, next.is_aligned).second) continue;
    if (materialised[next.node] || is_array_leaf(graph[next.node])) {
      group.reads.push_back(next);
      continue;
    }
    group.fused.push_back(next.node);
    for (const Index operand : graph.operands(next.node))
      pending.push_back({operand, next.is_aligned && is_aligned(graph[next.node], graph[operand])});
  }
  for (const Index index : group.fused) {
    if (graph[index].as<node::Reduce>() == nullptr) continue;
    group.shape = graph[index].operands[0]->shape;
    const bool is_whole = target.has_groups() && count_of(group.kept) == 1 &&
                          count_of(group.shape) > 1 && keeps_axes(group);
    group.form = suits_rows(group.shape, group.kept, target) ? FusionGroup::Form::rows
                 : is_whole                                  ? FusionGroup::Form::whole
                                                             : FusionGroup::Form::alone;
  }
  return group;
}

// Joining groups is optional, so it may use only part of the limit that a single formula may reach.
bool FusionRules::fits(const FusionGroup& a, const FusionGroup& b) const {
  const auto scalars = [&](const FusionGroup& group) {
    return std::ranges::count_if(group.fused,
                                 [&](Index i) { return graph[i].as<node::Argument>() != nullptr; });
  };
  return a.members.size() + b.members.size() <= max_members &&
         std::ssize(a.fused) + std::ssize(b.fused) <= limit.operations / 4 &&
         std::ssize(a.reads) + std::ssize(b.reads) <= limit.arrays / 2 &&
         scalars(a) + scalars(b) <= limit.scalars / 2;
}

bool FusionRules::keeps_axes(const FusionGroup& group) const {
  const auto keeps = [&](Index index) {
    std::vector<std::int64_t> ranks;  // the source axes in reading order, which must ascend
    if (const auto* moved = graph[index].as<node::Reindex>()) {
      for (const IndexMap::Source& source : moved->map.sources) {
        if (source.step != 0) ranks.push_back(source.axis);
      }
    } else if (const auto* view = graph[index].as<node::ParameterView>()) {
      const Layout& layout = view->layout;
      for (int axis = 0; axis < layout.shape.rank(); ++axis) {
        if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
          ranks.push_back(-std::abs(layout.strides[axis]));
      }
    }
    return std::ranges::is_sorted(ranks);
  };
  return std::ranges::all_of(group.fused, keeps) &&
         std::ranges::all_of(group.reads, keeps, &Read::node);
}

bool FusionRules::overwrites(const FusionGroup& writer, const FusionGroup& reader,
                             bool at_all) const {
  return std::ranges::any_of(reader.reads, [&](const Read& read) {
    const auto replaces = [&](Index member) { return regions[member] == regions[read.node]; };
    return (at_all || !read.is_aligned) && is_array_leaf(graph[read.node]) && regions[read.node] &&
           count_of(graph[read.node].shape) > 1 && std::ranges::any_of(writer.members, replaces);
  });
}

}  // namespace weft::detail
