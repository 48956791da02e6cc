// Which more nodes of a whole function get memory: those that would be computed many times over,
// and those around the nodes that change memory in place.
#include <algorithm>
#include <unordered_set>

#include "codegen/spelling.hpp"
#include "plan/grouping.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

/// Whether the formula, as far as it would be fused, reads the memory of `base`.
bool reads_base(const Graph& graph, const std::vector<bool>& materialised, Index root, Index base) {
  const auto* own = graph[base].as<node::Input>();
  std::unordered_set<Index> seen;
  for (std::vector<Index> pending{root}; !pending.empty();) {
    const Index index = pending.back();
    pending.pop_back();
    const auto* input = graph[index].as<node::Input>();
    if (index == base || (own != nullptr && input != nullptr && input->version == own->version))
      return true;
    // What comes before a computed base cannot read it.
    if (materialised[index] || (own == nullptr && index < base) || !seen.insert(index).second)
      continue;
    pending.insert(pending.end(), graph.operands(index).begin(), graph.operands(index).end());
  }
  return false;
}

/// Of one element, with all that is fused into it.
struct Work {
  std::int64_t instructions = 0;
  std::int64_t loads = 0;
};

/// A node is computed once at each point of each context: a kernel, seen through some
/// rearrangements.
struct Use {
  std::uint64_t context;
  std::int64_t points;
};

class StoreChooser {
 public:
  StoreChooser(const Graph& graph, std::vector<bool>& materialised)
      : graph_(graph), materialised_(materialised), work_(graph.size()), uses_(graph.size()) {}

  void run() {
    const std::vector<bool> is_operation = scan_operations(graph_);
    for (Index index = 0; index < graph_.size(); ++index) weigh(index);
    std::vector<bool> chosen(graph_.size());
    for (Index index = graph_.size(); index-- > 0;) {
      if (!materialised_[index] && !is_operation[index] && is_worth_storing(index))
        materialised_[index] = chosen[index] = true;
      pass_uses_on(index);
    }
    // With its operands in memory, a node may have become cheap.
    for (Index index = 0; index < graph_.size(); ++index) {
      weigh(index);
      if (chosen[index]) materialised_[index] = is_worth_storing(index);
    }
  }

 private:
  static constexpr std::int64_t plenty = 1 << 20;
  static constexpr std::size_t max_uses = 16;

  void weigh(Index index) {
    const Node& node = graph_[index];
    Work total;
    if (const auto* apply = node.as<node::Apply>())
      total.instructions = ir::cost_of(apply->op, node.operands.back()->type);
    else if (node.as<node::Reduce>() != nullptr) total.instructions = plenty;
    else if (node.as<node::Draw>() != nullptr || node.as<node::Search>() != nullptr)
      total.instructions = 100;
    else if (!node.operands.empty() && node.as<node::Reindex>() == nullptr) total.instructions = 1;
    for (const Index operand : graph_.operands(index)) {
      const bool is_loaded = materialised_[operand] || graph_[operand].as<node::Input>() != nullptr;
      const Work more = is_loaded ? Work{0, 1} : work_[operand];
      total.instructions = std::min(total.instructions + more.instructions, plenty);
      // A broadcast operand stays in the cache.
      if (2 * count_of(graph_[operand].shape) > count_of(node.shape) ||
          node.as<node::Concatenate>() != nullptr)
        total.loads = std::min(total.loads + more.loads, plenty);
    }
    work_[index] = total;
  }

  bool is_worth_storing(Index index) const {
    const Node& node = graph_[index];
    if (node.operands.empty() || node.as<node::Reindex>() != nullptr ||
        node.as<node::Reshape>() != nullptr)
      return false;
    double points = 0;
    for (const Use& use : uses_[index]) points += static_cast<double>(use.points);
    if (points < 1.5 * static_cast<double>(count_of(node.shape))) return false;
    const Work& work = work_[index];
    if (count_of(node.shape) == 1) return work.instructions > 60;
    const auto repeats = std::ssize(uses_[index]) - 1;
    return (repeats > 0 && work.loads > 1) ||
           std::max<std::int64_t>(repeats, 1) * work.instructions > 24;
  }

  void pass_uses_on(Index index) {
    const Node& node = graph_[index];
    const std::vector<Use> own =
        materialised_[index] ? std::vector<Use>{{index, count_of(node.shape)}} : uses_[index];
    for (const Index operand : graph_.operands(index)) {
      std::vector<Use>& theirs = uses_[operand];
      for (Use use : own) {
        if (!is_aligned(node, graph_[operand]))
          use.context = (use.context + 1) * 0x9E3779B97F4A7C15 + index;
        if (node.as<node::Reduce>() != nullptr || is_change(node))
          use.points = count_of(graph_[operand].shape);
        if (theirs.size() < max_uses && std::ranges::count(theirs, use.context, &Use::context) == 0)
          theirs.push_back(use);
      }
    }
  }

  const Graph& graph_;
  std::vector<bool>& materialised_;
  std::vector<Work> work_;
  std::vector<std::vector<Use>> uses_;
};

}  // namespace

void materialise_around_changes(const Graph& graph, std::vector<bool>& materialised) {
  const auto store = [&](Index index) {
    materialised[index] = graph[index].as<node::Input>() == nullptr;
  };
  for (Index index = 0; index < graph.size(); ++index) {
    const Node& node = graph[index];
    const auto operands = graph.operands(index);
    if (is_multi_output(node) || is_change(node) || node.as<node::Undef>() != nullptr) store(index);
    if (is_multi_output(node)) std::ranges::for_each(operands, store);
    if (!is_change(node) || node.as<node::GetResult>() != nullptr) continue;
    const Index base = operands[base_number(node)];
    store(base);
    // Keeping the values aside costs less than a copy of the whole base.
    for (const Index operand : operands) {
      if (operand != base && reads_base(graph, materialised, operand, base)) store(operand);
    }
  }
}

void materialise_shared(const Graph& graph, std::vector<bool>& materialised) {
  StoreChooser(graph, materialised).run();
}

}  // namespace weft::detail
