// Materialises the nodes that cannot be fused, and those that would make a kernel too large.
#include "plan/materialise.hpp"

#include <algorithm>
#include <utility>

#include "graph/op_def.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
constexpr Index no_node = ~Index{0};

void operator+=(FusionSize& total, const FusionSize& more) {
  total = {total.operations + more.operations, total.arrays + more.arrays,
           total.scalars + more.scalars};
}

/// A reduction's kernel also runs its epilogue: the arithmetic with scalars that follows it, as in
/// a mean. So it is the end of the epilogue that is materialised.
void materialise_reductions(const Graph& graph, std::vector<bool>& materialised) {
  std::vector<Index> reduction(graph.size(), no_node);  // the one whose epilogue the node is in
  std::vector<int> ends(graph.size());
  for (Index index = 0; index < graph.size(); ++index) {
    const auto operands = graph.operands(index);
    if (graph[index].as<node::Reduce>() != nullptr) {
      reduction[index] = index;
    } else if (is_pointwise(graph[index])) {
      const Index first =
          reduction[*std::ranges::min_element(operands, {}, [&](Index i) { return reduction[i]; })];
      const auto fits = [&](Index i) {
        return reduction[i] == first || graph[i].as<node::Argument>() != nullptr;
      };
      if (std::ranges::all_of(operands, fits)) reduction[index] = first;
    }
    for (const Index operand : operands) {
      if (reduction[operand] == no_node || reduction[operand] == reduction[index] ||
          materialised[operand])
        continue;
      materialised[operand] = true;
      // With two epilogues the reduction would run twice, so materialise it too.
      if (++ends[reduction[operand]] > 1) materialised[reduction[operand]] = true;
    }
  }
}

/// A scan writes memory, and a search reads its sorted vector from memory.
void materialise_around_passes(const Graph& graph, std::vector<bool>& materialised) {
  for (Index index = 0; index < graph.size(); ++index) {
    if (graph[index].as<node::Scan>() != nullptr) materialised[index] = true;
    if (graph[index].as<node::Search>() == nullptr) continue;
    const Index source = graph.operands(index)[0];
    if (!is_array_leaf(graph[source])) materialised[source] = true;
  }
}

/// The kernels of a primitive read and write memory. They get a reshaped operand as a view, and a
/// transposed one too if they ask for that.
void materialise_around_ops(const Graph& graph, std::vector<bool>& materialised) {
  const auto is_in_memory = [&](Index i) { return materialised[i] || is_array_leaf(graph[i]); };
  const auto transposes = [&](const Node& node) {
    const auto* moved = node.as<node::Reindex>();
    return moved != nullptr && !moved->map.sources.empty() &&
           count_of(node.shape) == count_of(node.operands[0]->shape) &&
           moved->map.sources.back().step == 1 &&
           moved->map.sources.back().axis >= node.shape.rank() - 2;
  };
  for (Index index = 0; index < graph.size(); ++index) {
    const OpDef* op = op_of(graph[index]);
    if (op == nullptr || is_multi_output(graph[index])) continue;
    materialised[index] = true;
    for (Index source : graph.operands(index)) {
      if (is_passed_by_value(graph[source], *op)) continue;
      const auto look_through = [&] {
        const Index inner = graph.operands(source)[0];
        if (!is_in_memory(source) && (is_in_memory(inner) || !graph[inner].operands.empty()))
          source = inner;
      };
      if (op->traits().reads_transposes && transposes(graph[source])) look_through();
      if (keeps_order(graph[source])) look_through();
      if (!is_in_memory(source)) materialised[source] = true;
    }
  }
}

class Sizer {
 public:
  Sizer(const Graph& graph, const FusionSize& limit, std::vector<bool>& materialised)
      : graph_(graph),
        limit_(limit),
        materialised_(materialised),
        sizes_(graph.size()),
        seen_(graph.size()) {}

  void run() {
    const std::vector<bool> is_operation = scan_operations(graph_);
    for (Index index = 0; index < graph_.size(); ++index) {
      if (!is_operation[index] && !is_multi_output(graph_[index])) fit(index);
    }
  }

 private:
  bool fits(const FusionSize& size) const {
    return size.operations <= limit_.operations && size.arrays <= limit_.arrays &&
           size.scalars <= limit_.scalars;
  }

  FusionSize own_size(Index index) const {
    const Node& node = graph_[index];
    if (is_array_leaf(node)) return {0, 1, 0};
    if (node.as<node::Argument>() != nullptr) return {0, 0, 1};
    return {is_complex(node.type) ? 4 : 1, 0, 0};
  }

  FusionSize as_operand(Index index) const {
    return materialised_[index] ? FusionSize{0, 1, 0} : sizes_[index];
  }

  /// Counts a shared node once, unless a rearrangement reads it at other coordinates.
  FusionSize counted_size(Index root) {
    FusionSize size = own_size(root);
    std::vector<Index> pending{root};
    for (++visit_; !pending.empty();) {
      const Index user = pending.back();
      pending.pop_back();
      for (const Index operand : graph_.operands(user)) {
        if (std::exchange(seen_[operand], visit_) == visit_ && is_pointwise(graph_[user])) continue;
        const bool expands =
            !materialised_[operand] && is_pointwise(graph_[user]) && is_pointwise(graph_[operand]);
        size += expands ? own_size(operand) : as_operand(operand);
        if (expands) pending.push_back(operand);
      }
    }
    return size;
  }

  /// Materialises the node's largest operands until the rest fits in a kernel.
  void fit(Index index) {
    FusionSize& size = sizes_[index] = own_size(index);
    const auto operands = graph_.operands(index);
    if (operands.empty()) return;
    for (const Index operand : operands) size += as_operand(operand);
    while (!fits(size) && !fits(size = counted_size(index))) {
      const Index largest = *std::ranges::max_element(
          operands, {}, [&](Index i) { return as_operand(i).operations; });
      if (as_operand(largest).operations == 0) return;
      materialised_[largest] = true;
    }
  }

  const Graph& graph_;
  FusionSize limit_;
  std::vector<bool>& materialised_;
  std::vector<FusionSize> sizes_;  ///< upper bounds
  std::vector<std::size_t> seen_;
  std::size_t visit_ = 0;
};

}  // namespace

std::vector<bool> scan_operations(const Graph& graph) {
  std::vector<bool> is_operation(graph.size());
  for (Index index = 0; index < graph.size(); ++index) {
    const auto is_part = [&](Index i) { return is_operation[i]; };
    is_operation[index] =
        graph[index].as<node::Traced>() != nullptr ||
        (is_pointwise(graph[index]) && std::ranges::any_of(graph.operands(index), is_part));
  }
  return is_operation;
}

void materialise_required(const Graph& graph, std::vector<bool>& materialised) {
  materialise_reductions(graph, materialised);
  materialise_around_passes(graph, materialised);
  materialise_around_ops(graph, materialised);
}

void materialise_to_fit(const Graph& graph, const FusionSize& limit,
                        std::vector<bool>& materialised) {
  Sizer(graph, limit, materialised).run();
}

}  // namespace weft::detail
