// The rules of fusion: what each materialised node reads, and which may share a kernel.
#include "plan/grouping.hpp"

#include <algorithm>
#include <set>

#include "graph/op_def.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
/// Each member adds stores and live registers to the kernel.
constexpr std::size_t max_members = 12;
/// Updates may be more, as each would otherwise take a launch.
constexpr std::size_t max_updates = 32;
/// The planes of one array often fall in the same sets of a CPU's caches, which then thrash. So it
/// writes only a few at once, unless they are so small that launches cost more.
constexpr std::size_t max_host_updates = 2;
constexpr std::int64_t min_host_stream_points = 1 << 12;

// A fused row is reduced by one group or thread, which saves passes through memory but limits
// parallelism to the number of rows.
/// With this few points, saving a launch matters more than parallelism.
constexpr std::int64_t max_serial_points = 1 << 15;
constexpr std::int64_t min_rows = 16;
/// Shorter rows do not fill the CPU's vectors.
constexpr std::int64_t min_host_row_length = 16;
/// Longer rows must be enough to occupy a quarter of the GPU.
constexpr std::int64_t max_short_row_length = 1 << 14;

/// A split reduction stores and shares its terms only if they lie in runs of this many. Shorter
/// runs need the schedules that serve one reduction alone.
constexpr std::int64_t min_split_run = 32;

bool ascends(const IndexMap& map) {
  Axes axes;
  for (const IndexMap::Source& source : map.sources) {
    if (source.step != 0) axes.push_back(source.axis);
  }
  return std::ranges::is_sorted(axes);
}

bool has_own_schedule(const Node& node) {
  if (const auto* update = node.as<node::Update>()) return !ascends(update->map);
  return is_multi_output(node) || is_change(node) || op_of(node) != nullptr ||
         node.as<node::Scan>() != nullptr || node.as<node::Undef>() != nullptr;
}

bool suits_splitting(const Shape& shape, const Shape& kept) {
  std::int64_t reduced_run = 1, kept_run = 1;
  for (int axis = shape.rank() - 1; axis >= 0 && kept[axis] == 1; --axis)
    reduced_run *= shape[axis];
  for (int axis = shape.rank() - 1; axis >= 0 && kept[axis] == shape[axis]; --axis)
    kept_run *= shape[axis];
  return kept != shape && std::max(reduced_run, kept_run) >= min_split_run;
}

template <class T>
void sort_uniquely(std::vector<T>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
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

/// Follows each path from the root's operands down to memory.
void find_reads(std::vector<Read> pending, const FusionRules& rules, FusionGroup& group) {
  const Graph& graph = rules.graph;
  std::set<std::pair<Index, bool>> computed;
  for (std::set<Read> seen; !pending.empty();) {
    Read next = pending.back();
    pending.pop_back();
    const Node& node = graph[next.node];
    const bool is_in_memory = rules.materialised[next.node] || is_array_leaf(node);
    if (!is_in_memory)
      std::tie(next.view, next.is_view_aligned) = std::tie(next.node, next.is_aligned);
    if (!seen.insert(next).second) continue;
    if (is_in_memory) {
      group.reads.push_back(next);
      continue;
    }
    if (computed.emplace(next.node, next.is_aligned).second) group.fused.push_back(next.node);
    for (const Index operand : graph.operands(next.node)) {
      const bool aligned = next.is_aligned && is_aligned(node, graph[operand]);
      Read& inner = pending.emplace_back(Read{operand, aligned, operand, aligned, operand});
      if (node.as<node::Reindex>() != nullptr)
        std::tie(inner.view, inner.is_view_aligned) = std::tie(next.node, next.is_aligned);
      if (node.as<node::Reduce>() == nullptr &&
          count_of(graph[next.narrowest].shape) <= count_of(graph[operand].shape))
        inner.narrowest = next.narrowest;
    }
  }
}

}  // namespace

bool is_aligned(const Node& node, const Node& operand) {
  return is_pointwise(node) || node.as<node::Reduce>() != nullptr || is_broadcast(node) ||
         (node.as<node::Reindex>() != nullptr && count_of(operand.shape) == 1);
}

Index stored_node(Index member, const Graph& graph) {
  return graph[member].as<node::Update>() != nullptr ? graph.operands(member)[1] : member;
}

FusionGroup joined(FusionGroup group, const FusionGroup& more) {
  if (more.form != FusionGroup::Form::map)
    std::tie(group.form, group.kept) = std::tie(more.form, more.kept);
  const auto append = [&](auto FusionGroup::*list) {
    (group.*list).insert((group.*list).end(), (more.*list).begin(), (more.*list).end());
  };
  append(&FusionGroup::members);
  append(&FusionGroup::reads);
  append(&FusionGroup::bases);
  append(&FusionGroup::fused);
  append(&FusionGroup::overwritten);
  return group;
}

std::vector<Index> sources_of(const FusionGroup& group) {
  std::vector<Index> sources = group.bases;
  for (const Read& read : group.reads) sources.push_back(read.node);
  sort_uniquely(sources);
  return sources;
}

FusionGroup FusionRules::describe(Index root) const {
  using Form = FusionGroup::Form;
  const Node& node = graph[root];
  const Shape& shape = graph[stored_node(root, graph)].shape;
  FusionGroup group{has_own_schedule(node) ? Form::alone : Form::map, shape, shape, {root}};
  group.fused = {root};
  const auto overwrite = [&](Aliasing::Key key, Index model) {
    if (key != Aliasing::none) group.overwritten.emplace_back(key, count_of(graph[model].shape));
  };
  overwrite(aliasing.replaced(root), root);
  std::vector<Read> starts;
  const auto operands = graph.operands(root);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Index operand = operands[i];
    if (is_multi_output(node) ? changes_operand(node, i)
                              : is_change(node) && i == base_number(node)) {
      group.bases.push_back(operand);
      overwrite(aliasing.version(operand), operand);
      continue;
    }
    const bool aligned = node.as<node::Update>() != nullptr || is_aligned(node, graph[operand]);
    Read& start = starts.emplace_back(Read{operand, aligned, operand, aligned, operand});
    if (node.as<node::Reindex>() != nullptr)
      std::tie(start.view, start.is_view_aligned) = std::pair(root, true);
    if (group.form == Form::map && node.as<node::Reduce>() == nullptr &&
        count_of(shape) < count_of(graph[operand].shape))
      start.narrowest = root;
  }
  find_reads(std::move(starts), *this, group);
  if (spoils(group, group)) group.form = Form::alone;
  for (const Index index : group.fused) {
    if (graph[index].as<node::Reduce>() == nullptr) continue;
    group.shape = graph[index].operands[0]->shape;
    if (suits_rows(group.shape, group.kept, target)) group.form = Form::rows;
    else if (suits_splitting(group.shape, group.kept) && keeps_axes(group))
      group.form = Form::split;
    else group.form = Form::alone;
  }
  return group;
}

// Joining groups is optional, so it may use only part of the limit that a single formula may reach.
bool FusionRules::fits(const FusionGroup& a, const FusionGroup& b) const {
  const auto scalars = [&](const FusionGroup& group) {
    return std::ranges::count_if(group.fused,
                                 [&](Index i) { return graph[i].as<node::Argument>() != nullptr; });
  };
  std::set<Index> arrays;
  for (const FusionGroup* group : {&a, &b}) {
    for (const Read& read : group->reads) arrays.insert(read.node);
  }
  const bool updates = !b.bases.empty();
  if (!target.has_groups() && count_of(b.shape) >= min_host_stream_points &&
      a.bases.size() + b.bases.size() > max_host_updates)
    return false;
  return a.members.size() + b.members.size() <= (updates ? max_updates : max_members) &&
         std::ssize(a.fused) + std::ssize(b.fused) <= limit.operations / (updates ? 2 : 4) &&
         std::ssize(arrays) <= limit.arrays / 2 && scalars(a) + scalars(b) <= limit.scalars / 2;
}

bool FusionRules::keeps_axes(const FusionGroup& group) const {
  const auto keeps = [&](Index index) {
    if (const auto* moved = graph[index].as<node::Reindex>()) return ascends(moved->map);
    Shape ranks;  // the source axes in reading order, which must ascend
    if (const auto* view = graph[index].as<node::ParameterView>()) {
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

std::vector<Aliasing::Key> FusionRules::memory_read(const FusionGroup& group) const {
  std::vector<Aliasing::Key> keys;
  for (const Index source : sources_of(group)) {
    if (aliasing.version(source) != Aliasing::none) keys.push_back(aliasing.version(source));
    if (aliasing.is_region(aliasing.storage(source))) keys.push_back(aliasing.storage(source));
  }
  sort_uniquely(keys);
  return keys;
}

bool FusionRules::is_spoiled(const Read& read, const FusionGroup& writer) const {
  if (writer.bases.empty()) return false;
  if (is_multi_output(graph[writer.members[0]])) return true;
  return std::ranges::any_of(writer.members, [&](Index member) {
    return is_change(graph[member]) && aliasing.is_clobbered(read, member);
  });
}

bool FusionRules::spoils(const FusionGroup& writer, const FusionGroup& reader) const {
  return std::ranges::any_of(reader.reads,
                             [&](const Read& read) { return is_spoiled(read, writer); });
}

bool FusionRules::may_push(const FusionGroup& group) const {
  const auto is_updated = [&](const Read& read) {
    return std::ranges::any_of(group.members, [&](Index member) {
      return is_change(graph[member]) && aliasing.storage(member) == aliasing.storage(read.node);
    });
  };
  return target.has_groups() && !overwrites(group, group, true) &&
         std::ranges::none_of(group.reads, is_updated);
}

bool FusionRules::overwrites(const FusionGroup& writer, const FusionGroup& reader,
                             bool at_all) const {
  return std::ranges::any_of(writer.members, [&](Index member) {
    const Aliasing::Key key = aliasing.replaced(member);
    return key != Aliasing::none && std::ranges::any_of(reader.reads, [&](const Read& read) {
             return aliasing.storage(read.node) == key && count_of(graph[read.node].shape) > 1 &&
                    (at_all || !aliasing.reads_own_element(read, member));
           });
  });
}

}  // namespace weft::detail
