// Rearranges finished fusion groups so that they move less memory.
#include <algorithm>
#include <cmath>

#include "core/layout.hpp"
#include "loops/lowering.hpp"
#include "plan/grouping.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

/// The cost model of recomputing. Its unit is one instruction at one point.
struct CostModel {
  double per_byte;
  double per_launch;
  double min_points;  ///< a kernel with fewer is bound by latency, and runs no faster
};
constexpr double per_load = 3;

/// The proportions are those of a current GPU, and of a CPU whose arrays are partly in its caches.
CostModel cost_model(const Target& target) {
  const double groups = target.parallel_groups;
  return target.has_groups() ? CostModel{10, 3e4 * groups, 128 * groups} : CostModel{4, 1e5, 1};
}

/// How many groups ahead a result may sink. Its operands stay alive for that much longer.
constexpr std::size_t max_sink_distance = 4;

/// For each node, one past the last group that reads it, or 0.
std::vector<std::size_t> ends_of_use(const std::vector<FusionGroup>& groups, const Graph& graph) {
  std::vector<std::size_t> last(graph.size());
  for (std::size_t number = 0; number < groups.size(); ++number) {
    for (const Read& read : groups[number].reads) last[read.node] = number + 1;
    for (const Index base : groups[number].bases) last[base] = number + 1;
  }
  return last;
}

class Estimator {
 public:
  Estimator(const std::vector<FusionGroup>& groups, const FusionRules& rules)
      : rules_(rules), ends_(ends_of_use(groups, rules.graph)), buffers_(rules.graph.size()) {
    for (const Index result : rules.graph.operands(rules.graph.root())) ends_[result] = SIZE_MAX;
  }

  /// Whether anything needs the member once the group at position `number` has run.
  bool outlives(Index member, std::size_t number) const { return ends_[member] > number + 1; }

  /// The time of a group that runs at position `number`, or infinity if its kernel is too large.
  double time(const FusionGroup& group, std::size_t number) {
    const Graph& graph = rules_.graph;
    for (const Read& read : group.reads) buffers_[read.node] = model(read.node);
    std::vector<std::pair<Index, BufferRef>> writes;
    std::int64_t bytes = bytes_read(group, graph);
    for (const Index member : group.members) {
      const Index stored = stored_node(member, graph);
      if (stored == member) buffers_[member].reset();
      if (stored == member && !outlives(member, number)) continue;
      writes.emplace_back(stored, model(stored));
      bytes += bytes_written(member, graph);
    }
    const Nest nest =
        lower_together(graph, buffers_, writes, group.shape, group.kept, rules_.may_push(group));
    const auto is_stream = [&](const Access& read) {
      const auto [low, high] = nest.range_of(read.offset);
      return low < high;
    };
    if (std::ranges::count_if(nest.reads, is_stream) > rules_.limit.arrays / 2 ||
        std::ssize(nest.reads) > 2 * rules_.limit.arrays ||
        nest.cost() > rules_.limit.operations / 2)
      return INFINITY;
    // Clamped and wrapped indices slow a CPU's vector loops far more than their count suggests.
    if (!rules_.target.has_groups() && !nest.derived.empty()) return INFINITY;
    const CostModel cost = cost_model(rules_.target);
    const double points = std::max(static_cast<double>(count_of(group.shape)), cost.min_points);
    const double instructions =
        points * (nest.cost() + per_load * static_cast<double>(nest.reads.size()));
    return cost.per_launch + std::hypot(cost.per_byte * static_cast<double>(bytes), instructions);
  }

 private:
  BufferRef model(Index index) const {
    const Node& node = rules_.graph[index];
    const auto* view = node.as<node::ParameterView>();
    if (view != nullptr) return {{Slot::Role::input}, view->layout};
    return {{Slot::Role::temporary}, dense_layout(node.type, node.shape)};
  }

  const FusionRules& rules_;
  std::vector<std::size_t> ends_;
  std::vector<std::optional<BufferRef>> buffers_;
};

bool reads_elsewhere(const FusionGroup& reader, const FusionGroup& writer) {
  return std::ranges::any_of(reader.reads, [&](const Read& read) {
    return !read.is_aligned && std::ranges::count(writer.members, read.node) > 0;
  });
}

}  // namespace

void sink_results(std::vector<FusionGroup>& groups, const FusionRules& rules) {
  const std::vector<std::size_t> ends = ends_of_use(groups, rules.graph);
  const auto added_bytes = [&](const FusionGroup& group, const FusionGroup& one) {
    return bytes_read(joined(group, one), rules.graph) - bytes_read(group, rules.graph);
  };
  const auto sink = [&](Index member, std::size_t number) {
    const FusionGroup one = rules.describe(member);
    std::optional<FusionGroup> rest;
    for (const Index other : groups[number].members) {
      if (other != member)
        rest = rest ? joined(*rest, rules.describe(other)) : rules.describe(other);
    }
    if (one.form != FusionGroup::Form::map || !rest || !groups[number].bases.empty()) return;
    for (std::size_t later = number; later < std::min(number + max_sink_distance, groups.size());
         ++later) {
      FusionGroup& group = groups[later];
      if (!group.bases.empty()) return;
      if (later > number && group.form == FusionGroup::Form::map && group.shape == one.shape &&
          rules.fits(group, one) && !rules.needs_copy(joined(group, one)) &&
          added_bytes(group, one) < added_bytes(*rest, one)) {
        group = joined(std::move(group), one);
        groups[number] = std::move(*rest);
        return;
      }
      // It cannot sink past a group that overwrites what it reads.
      if (group.form == FusionGroup::Form::alone ||
          rules.overwrites(later == number ? *rest : group, one, true))
        return;
    }
  };
  for (std::size_t number = 0; number < groups.size(); ++number) {
    for (const Index member : std::vector(groups[number].members)) {
      if (ends[member] == 0) sink(member, number);
    }
  }
}

void merge_by_recomputing(std::vector<FusionGroup>& groups, const FusionRules& rules) {
  const auto searches = [&](Index index) {
    return rules.graph[index].as<node::Search>() != nullptr;
  };
  Estimator estimator(groups, rules);
  const auto merged = [&](const FusionGroup& first, std::size_t position, const FusionGroup& second,
                          std::size_t number) -> std::optional<FusionGroup> {
    // The kernel can store only members of its own shape, and must find its bases in memory.
    const auto can_move = [&](Index member) {
      return (rules.graph[member].shape == second.shape || !estimator.outlives(member, number)) &&
             std::ranges::count(second.bases, member) == 0;
    };
    if (first.form != FusionGroup::Form::map || !first.bases.empty() ||
        (second.form != FusionGroup::Form::map && second.form != FusionGroup::Form::split) ||
        !std::ranges::all_of(first.members, can_move) || !reads_elsewhere(second, first) ||
        !rules.fits(first, second) || std::ranges::any_of(second.fused, searches) ||
        (second.form == FusionGroup::Form::split && !rules.keeps_axes(first)))
      return std::nullopt;
    FusionGroup both = first;
    for (Read& read : both.reads) read.is_aligned = read.is_view_aligned = false;
    std::tie(both.shape, both.kept) = std::tie(second.shape, second.kept);
    both = joined(std::move(both), second);
    if (rules.needs_copy(both) ||
        estimator.time(both, number) >=
            estimator.time(first, position) + estimator.time(second, number))
      return std::nullopt;
    return both;
  };

  std::vector<FusionGroup> result;
  std::vector<std::size_t> positions;  // of the last of the groups that each result holds
  for (std::size_t number = 0; number < groups.size(); ++number) {
    FusionGroup& group = groups[number];
    for (; !result.empty(); result.pop_back(), positions.pop_back()) {
      std::optional<FusionGroup> both = merged(result.back(), positions.back(), group, number);
      if (!both) break;
      group = std::move(*both);
    }
    result.push_back(std::move(group));
    positions.push_back(number);
  }
  groups = std::move(result);
}

}  // namespace weft::detail
