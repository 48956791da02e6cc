// Each stored node joins the latest kernel that can take it, or begins a new one.
#include "schedule/grouping.hpp"

#include <algorithm>
#include <set>

#include "graph/function.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
using Form = Group::Form;

constexpr std::size_t most_members = 12;
/// How far back a node looks for siblings.
constexpr std::size_t most_candidates = 8;

bool has_own_schedule(const Node& node) {
  return is_bundle(node) || is_change(node) || is_assembled(node) || is_contraction(node) ||
         node.as<node::Scan>() != nullptr || node.as<node::Sort>() != nullptr ||
         node.as<node::Fourier>() != nullptr || node.as<node::LibraryFourier>() != nullptr ||
         node.as<node::Blank>() != nullptr;
}

/// A row belongs to one group of items, so there must be many rows, or little work in all.
bool suits_rows(const Shape& shape, const Shape& kept, const Target& target) {
  const std::int64_t rows = count_of(kept);
  const std::int64_t length = count_of(shape) / rows;
  bool is_reducing = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (is_reducing && kept[axis] > 1) return false;
    is_reducing = is_reducing || kept[axis] < shape[axis];
  }
  if (!is_reducing || count_of(shape) <= 1 << 15) return is_reducing;
  if (!target.has_groups()) return rows >= 16 && length >= 16;
  return rows >= (length <= 1 << 14 ? 16 : target.parallel_groups / 4);
}

class Grouper {
 public:
  Grouper(const Graph& graph, const std::vector<bool>& stored, const FusionSize& limit,
          const Target& target)
      : graph_(graph), stored_(stored), limit_(limit), target_(target), group_of_(graph.size()) {}

  std::vector<Group> run() {
    for (Index index = 0; index < graph_.root(); ++index) {
      if (graph_[index].as<node::Pick>() != nullptr)
        group_of_[index] = group_of_[graph_.operands(index)[0]];
      else if (stored_[index]) place(describe(index));
    }
    return std::move(groups_);
  }

 private:
  bool is_in_memory(Index index) const {
    return stored_[index] || graph_[index].as<node::Input>() != nullptr;
  }

  Group describe(Index root) const {
    const Node& node = graph_[root];
    Group group{has_own_schedule(node) ? Form::alone : Form::map,
                node.shape,
                node.shape,
                {root},
                {},
                {},
                {root}};
    std::vector<Read> pending;
    const auto operands = graph_.operands(root);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const bool is_base =
          is_bundle(node) ? changes_operand(node, i)
                          : is_change(node) && i == (node.as<node::Update>() != nullptr ? 0 : 2);
      if (is_base) group.bases.push_back(operands[i]);
      else pending.push_back({operands[i], is_aligned(node, graph_[operands[i]])});
    }
    for (std::set<std::pair<Index, bool>> seen; !pending.empty();) {
      const Read next = pending.back();
      pending.pop_back();
      if (!seen.emplace(next.node, next.is_aligned).second) continue;
      if (is_in_memory(next.node)) {
        group.reads.push_back(next);
        continue;
      }
      group.fused.push_back(next.node);
      for (const Index operand : graph_.operands(next.node))
        pending.push_back(
            {operand, next.is_aligned && is_aligned(graph_[next.node], graph_[operand])});
    }
    for (const Index index : group.fused) {
      if (graph_[index].as<node::Reduce>() == nullptr) continue;
      group.shape = graph_[index].operands[0]->shape;
      group.form = suits_rows(group.shape, group.kept, target_) ? Form::rows : Form::alone;
    }
    return group;
  }

  bool fits(const Group& a, const Group& b) const {
    const auto scalars = [&](const Group& group) {
      return std::ranges::count_if(
          group.fused, [&](Index i) { return graph_[i].as<node::Argument>() != nullptr; });
    };
    return a.members.size() < most_members &&
           std::ssize(a.fused) + std::ssize(b.fused) <= limit_.operations / 4 &&
           std::ssize(a.reads) + std::ssize(b.reads) <= limit_.arrays / 2 &&
           scalars(a) + scalars(b) <= limit_.scalars / 2;
  }

  bool can_join(const Group& one, std::size_t number) const {
    const Group& group = groups_[number];
    if (one.form == Form::alone || group.form == Form::alone || !fits(group, one)) return false;
    bool is_related = false;
    for (const Read& read : one.reads) {
      if (group_of_[read.node] == number && !read.is_aligned) return false;
      is_related = is_related || group_of_[read.node] == number ||
                   std::ranges::count(group.reads, read.node, &Read::node) > 0;
    }
    if (one.form == Form::map && group.form == Form::map) return one.shape == group.shape;
    if (one.form == Form::map)
      return is_related && (one.shape == group.shape || one.shape == group.kept);
    return is_related && one.shape == group.shape &&
           (group.form == Form::map || one.kept == group.kept);
  }

  void place(Group one) {
    std::size_t first = groups_.size() - std::min(groups_.size(), most_candidates);
    for (const Read& read : one.reads) first = std::max(first, group_of_[read.node].value_or(0));
    for (std::size_t number = first; number < groups_.size(); ++number) {
      if (!can_join(one, number)) continue;
      Group& group = groups_[number];
      if (one.form == Form::rows) std::tie(group.form, group.kept) = std::tie(one.form, one.kept);
      group.members.push_back(one.members[0]);
      group.reads.insert(group.reads.end(), one.reads.begin(), one.reads.end());
      group.fused.insert(group.fused.end(), one.fused.begin(), one.fused.end());
      group_of_[one.members[0]] = number;
      return;
    }
    group_of_[one.members[0]] = groups_.size();
    groups_.push_back(std::move(one));
  }

  const Graph& graph_;
  const std::vector<bool>& stored_;
  FusionSize limit_;
  const Target& target_;
  std::vector<Group> groups_;
  std::vector<std::optional<std::size_t>> group_of_;
};

}  // namespace

bool is_aligned(const Node& node, const Node& operand) {
  return is_pointwise(node) || node.as<node::Reduce>() != nullptr || is_broadcast(node) ||
         (node.as<node::Reindex>() != nullptr && count_of(operand.shape) == 1);
}

bool is_change(const Node& node) {
  return node.as<node::Update>() != nullptr || node.as<node::Scatter>() != nullptr ||
         node.as<node::Pick>() != nullptr;
}

bool changes_operand(const Node& bundle, std::size_t number) {
  if (const auto* user = bundle.as<node::UserKernel>()) return user->launch->writes[number];
  if (const auto* routine = bundle.as<Factoring>()) return number < routine->written();
  const auto* control = bundle.as<node::Control>();
  return control != nullptr && number < control->flow->carried;
}

std::optional<Index> base_of(const Graph& graph, Index index) {
  const auto operands = graph.operands(index);
  const auto* picked = graph[index].as<node::Pick>();
  if (picked == nullptr) return operands[graph[index].as<node::Update>() != nullptr ? 0 : 2];
  if (!changes_operand(graph[operands[0]], picked->index)) return std::nullopt;
  return graph.operands(operands[0])[picked->index];
}

std::vector<Group> group_stored(const Graph& graph, const std::vector<bool>& stored,
                                const FusionSize& limit, const Target& target) {
  return Grouper(graph, stored, limit, target).run();
}

}  // namespace weft::detail
