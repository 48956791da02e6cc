// Rearranges finished fusion groups so that they move less memory.
#include <algorithm>
#include <cmath>

#include "core/layout.hpp"
#include "loops/lowering.hpp"
#include "plan/grouping.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

// The cost model of recomputing. Its unit is one instruction of one item, and its proportions are
// those of a current GPU.
constexpr double per_byte = 10, per_load = 3;
constexpr double per_launch = 3e4;  ///< for each group that the device runs at once
/// With fewer points than this for each such group, a kernel is bound by latency and runs no
/// faster.
constexpr double min_group_points = 128;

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

  /// The time of a group that runs at position `number`, or infinity if its kernel is too large.
  double time(const FusionGroup& group, std::size_t number) {
    const Graph& graph = rules_.graph;
    const auto model = [&](Index index) {
      return BufferRef{{Slot::Role::temporary},
                       dense_layout(graph[index].type, graph[index].shape)};
    };
    for (const Read& read : group.reads) buffers_[read.node] = model(read.node);
    std::vector<std::pair<Index, BufferRef>> writes;
    std::int64_t bytes = bytes_read(group, graph);
    for (const Index member : group.members) {
      buffers_[member].reset();
      if (ends_[member] <= number + 1) continue;
      writes.emplace_back(member, model(member));
      bytes += byte_count(writes.back().second.layout);
    }
    const Nest nest = lower_together(graph, buffers_, writes, group.shape, group.kept);
    if (std::ssize(nest.reads) > rules_.limit.arrays / 2 ||
        nest.cost() > rules_.limit.operations / 2)
      return INFINITY;
    const double groups = rules_.target.parallel_groups;
    const double points =
        std::max(static_cast<double>(count_of(group.shape)), min_group_points * groups);
    const double instructions =
        points * (nest.cost() + per_load * static_cast<double>(nest.reads.size()));
    return per_launch * groups + std::hypot(per_byte * static_cast<double>(bytes), instructions);
  }

 private:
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
    if (one.form != FusionGroup::Form::map || !rest) return;
    for (std::size_t later = number; later < std::min(number + max_sink_distance, groups.size());
         ++later) {
      FusionGroup& group = groups[later];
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
  const auto merged = [&](const FusionGroup& first,
                          std::size_t number) -> std::optional<FusionGroup> {
    const FusionGroup& second = groups[number];
    if (first.form != FusionGroup::Form::map ||
        (second.form != FusionGroup::Form::map && second.form != FusionGroup::Form::whole) ||
        first.shape != second.shape || !reads_elsewhere(second, first) ||
        !rules.fits(first, second) || std::ranges::any_of(second.fused, searches) ||
        (second.form == FusionGroup::Form::whole && !rules.keeps_axes(first)))
      return std::nullopt;
    FusionGroup both = first;
    for (Read& read : both.reads) read.is_aligned = false;
    both = joined(std::move(both), second);
    if (rules.needs_copy(both) ||
        estimator.time(both, number) >=
            estimator.time(first, number - 1) + estimator.time(second, number))
      return std::nullopt;
    return both;
  };

  std::vector<FusionGroup> result;
  for (std::size_t number = 0; number < groups.size(); ++number) {
    std::optional<FusionGroup> both = result.empty() ? std::nullopt : merged(result.back(), number);
    if (both) result.back() = std::move(*both);
    else result.push_back(std::move(groups[number]));
  }
  groups = std::move(result);
}

}  // namespace weft::detail
