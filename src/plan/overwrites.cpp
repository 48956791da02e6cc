// Arranges for the readers of an array to run before the kernel that overwrites it, so that the
// array need not be copied.
#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <unordered_map>
#include <utility>

#include "plan/grouping.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
using Key = Aliasing::Key;

template <class Entry>
using MinHeap = std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;

/// A topological sort that keeps the graph's order, except that a group waits for the other readers
/// of what it overwrites. If all must wait, the one that overwrites least goes first.
class OverwriteOrder {
 public:
  OverwriteOrder(const std::vector<FusionGroup>& groups, const FusionRules& rules)
      : entries_(groups.size()) {
    const Graph& graph = rules.graph;
    std::vector<std::size_t> group_of(graph.size());
    for (std::size_t number = 0; number < groups.size(); ++number)
      group_of[groups[number].members[0]] = number;
    const auto producer = [&](Index index) {
      return group_of[graph[index].as<node::GetResult>() != nullptr ? graph.operands(index)[0]
                                                                    : index];
    };
    std::optional<std::size_t> last_opaque;
    for (std::size_t number = 0; number < groups.size(); ++number) {
      const FusionGroup& group = groups[number];
      Entry& entry = entries_[number];
      const auto follow = [&](std::size_t earlier) {
        entries_[earlier].users.push_back(number);
        ++entry.operands_left;
      };
      for (const Index source : sources_of(group)) {
        if (!is_array_leaf(graph[source])) follow(producer(source));
      }
      // Users' kernels may print, so they keep their order, and so do the loops that may hold them.
      if (is_multi_output(graph[group.members[0]])) {
        if (last_opaque) follow(*last_opaque);
        last_opaque = number;
      }
      entry.touched = rules.memory_read(group);
      for (const Key key : entry.touched) ++memory_[key].readers_left;
      for (const auto& [key, count] : group.overwritten) {
        memory_[key].writers.push_back(number);
        entry.overwritten.push_back(key);
        entry.elements += count;
      }
    }
  }

  std::vector<std::size_t> run() {
    std::vector<std::size_t> order;
    for (std::size_t number = 0; number < entries_.size(); ++number) consider(number);
    while (order.size() < entries_.size()) {
      for (; ready_.empty(); waiting_.pop()) release(waiting_.top().second);
      const Entry& entry = entries_[order.emplace_back(ready_.top())];
      ready_.pop();
      for (const Key key : entry.touched) {
        if (--memory_[key].readers_left > 1) continue;
        for (const std::size_t writer : memory_[key].writers) consider(writer);
      }
      for (const std::size_t user : entry.users) {
        --entries_[user].operands_left;
        consider(user);
      }
    }
    return order;
  }

 private:
  struct Entry {
    std::vector<std::size_t> users;
    std::vector<Key> touched, overwritten;
    std::int64_t elements = 0;  ///< that it overwrites
    int operands_left = 0;
    bool is_released = false;
  };
  struct Memory {
    std::vector<std::size_t> writers;
    std::ptrdiff_t readers_left = 0;
  };

  void consider(std::size_t number) {
    const Entry& entry = entries_[number];
    if (entry.operands_left > 0 || entry.is_released) return;
    const auto is_free = [&](Key key) {
      return memory_[key].readers_left == std::ranges::count(entry.touched, key);
    };
    if (std::ranges::all_of(entry.overwritten, is_free)) release(number);
    else waiting_.emplace(entry.elements, number);
  }

  void release(std::size_t number) {
    if (!std::exchange(entries_[number].is_released, true)) ready_.push(number);
  }

  std::vector<Entry> entries_;
  std::unordered_map<Key, Memory> memory_;
  MinHeap<std::size_t> ready_;
  MinHeap<std::pair<std::int64_t, std::size_t>> waiting_;
};

/// A group for each materialised node, in the order in which they should run.
std::vector<FusionGroup> ordered_groups(const FusionRules& rules) {
  const Graph& graph = rules.graph;
  std::vector<FusionGroup> groups;
  std::vector<std::size_t> group_of(graph.size());
  for (Index index = 0; index < graph.root(); ++index) {
    if (graph[index].as<node::GetResult>() != nullptr) {
      if (const Key key = rules.aliasing.replaced(index); key != Aliasing::none)
        groups[group_of[graph.operands(index)[0]]].overwritten.emplace_back(
            key, count_of(graph[index].shape));
    } else if (rules.materialised[index]) {
      group_of[index] = groups.size();
      groups.push_back(rules.describe(index));
    }
  }
  if (std::ranges::all_of(groups, [](const FusionGroup& it) { return it.overwritten.empty(); }))
    return groups;
  std::vector<FusionGroup> ordered;
  ordered.reserve(groups.size());
  for (const std::size_t number : OverwriteOrder(groups, rules).run())
    ordered.push_back(std::move(groups[number]));
  return ordered;
}

/// For each node, how many of the groups must have run before it can be computed.
std::vector<std::size_t> earliest_positions(const std::vector<FusionGroup>& groups,
                                            const Graph& graph) {
  std::vector<std::size_t> earliest(graph.size());
  for (std::size_t number = 0; number < groups.size(); ++number)
    earliest[groups[number].members[0]] = number + 1;
  for (Index index = 0; index < graph.size(); ++index) {
    for (const Index operand : graph.operands(index))
      earliest[index] = std::max(earliest[index], earliest[operand]);
  }
  return earliest;
}

/// Some reads of an array cannot precede its overwriting: the writer's own, and those of groups
/// that need the writer's result. This materialises the narrowest node on the path of each, where
/// together they cost less than a copy of the array. Returns whether it materialised any.
bool store_spoiled_reads(const std::vector<FusionGroup>& groups, FusionRules& rules) {
  struct Overwrite {
    std::size_t position;
    std::int64_t elements_left;
    std::set<Index> stored = {};
  };
  const Graph& graph = rules.graph;
  const Aliasing& aliasing = rules.aliasing;
  std::map<Key, Overwrite> overwrites;
  for (std::size_t number = 0; number < groups.size(); ++number) {
    for (const auto& [key, count] : groups[number].overwritten) {
      if (count > 1) overwrites[key] = {number, count};
    }
  }
  if (overwrites.empty()) return false;
  const std::vector<std::size_t> earliest = earliest_positions(groups, graph);
  const std::vector<bool> is_operation = scan_operations(graph);
  for (std::size_t number = 0; number < groups.size(); ++number) {
    const Index root = groups[number].members[0];
    const auto note = [&](const Read& read, Key key, bool is_replaced) {
      const auto found = overwrites.find(key);
      if (found == overwrites.end() || found->second.position > number) return;
      Overwrite& it = found->second;
      // Groups that read their own elements of a replaced array can share the writer's kernel.
      if (is_replaced ? aliasing.reads_own_element(read, root)
                      : it.position == number && !rules.is_spoiled(read, groups[number]))
        return;
      const bool is_ready =
          earliest[read.narrowest] <= it.position && !is_operation[read.narrowest];
      Index node = is_ready ? read.narrowest : read.view;
      while (node != read.node && keeps_order(graph[node])) node = graph.operands(node)[0];
      // For a result the alternative is one plain copy, so only a clear gain is worth more kernels.
      if (it.stored.insert(node).second)
        it.elements_left -= (is_replaced ? 2 : 1) * count_of(graph[node].shape);
    };
    for (const Read& read : groups[number].reads) {
      note(read, aliasing.version(read.node), false);
      if (aliasing.is_region(aliasing.storage(read.node)))
        note(read, aliasing.storage(read.node), true);
    }
  }
  bool has_stored = false;
  for (const auto& [key, it] : overwrites) {
    for (const Index node : it.stored) {
      // A view of a parameter has no kernel. Buffer assignment copies it when that is needed.
      if (it.elements_left <= 0 || is_array_leaf(graph[node]) || rules.materialised[node]) continue;
      rules.materialised[node] = has_stored = true;
    }
  }
  return has_stored;
}

}  // namespace

std::vector<FusionGroup> order_around_overwrites(FusionRules& rules) {
  std::vector<FusionGroup> groups = ordered_groups(rules);
  return store_spoiled_reads(groups, rules) ? ordered_groups(rules) : groups;
}

}  // namespace weft::detail
