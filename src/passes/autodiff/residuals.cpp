// The residuals are a minimum cut between the lost values and the nodes that the reverse pass
// reads.
#include "passes/autodiff/residuals.hpp"

#include <algorithm>

#include "graph/op_def.hpp"
#include "passes/autodiff/bodies.hpp"
#include "passes/unused_results.hpp"

namespace weft::detail {
namespace {

class FlowNetwork {
 public:
  static constexpr std::size_t source = 0, sink = 1;
  static constexpr std::int64_t unbounded = INT64_MAX / 2;

  std::size_t add_vertex() {
    leaving_.emplace_back();
    return leaving_.size() - 1;
  }
  void add_edge(std::size_t from, std::size_t to, std::int64_t capacity = unbounded) {
    leaving_[from].push_back(edges_.size());
    edges_.push_back({to, capacity});
    leaving_[to].push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  /// The vertices before the minimum cut that is nearest to the source, by Edmonds and Karp.
  std::vector<bool> source_side() {
    for (;;) {
      std::vector<bool> reached(leaving_.size());
      std::vector<std::size_t> arrival(leaving_.size()), queue{source};
      reached[source] = true;
      for (std::size_t next = 0; next < queue.size() && !reached[sink]; ++next) {
        for (const std::size_t edge : leaving_[queue[next]]) {
          const auto [to, room] = edges_[edge];
          if (room == 0 || reached[to]) continue;
          reached[to] = true;
          arrival[to] = edge;
          queue.push_back(to);
        }
      }
      if (!reached[sink]) return reached;
      std::int64_t flow = unbounded;
      for (std::size_t at = sink; at != source; at = edges_[arrival[at] ^ 1].to)
        flow = std::min(flow, edges_[arrival[at]].room);
      for (std::size_t at = sink; at != source; at = edges_[arrival[at] ^ 1].to) {
        edges_[arrival[at]].room -= flow;
        edges_[arrival[at] ^ 1].room += flow;
      }
    }
  }

 private:
  struct Edge {
    std::size_t to;
    std::int64_t room;
  };

  std::vector<Edge> edges_;  ///< each is followed by its reverse
  std::vector<std::vector<std::size_t>> leaving_{2};
};

/// The nodes that become positions of gathers and scatters with no further check. A loop that ends
/// at an error leaves its later residuals unwritten, so these are recomputed instead.
std::unordered_set<const Node*> unchecked_positions(const Formulas& order) {
  std::unordered_set<const Node*> found;
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    const Node& node = **each;
    if (node.as<node::Gather>() != nullptr || node.as<node::Scatter>() != nullptr)
      found.insert(node.operands[1].get());
    if (!found.contains(&node) || node.as<node::Check>() != nullptr) continue;
    for (const Formula& operand : node.operands) {
      if (operand->type == Type::i64) found.insert(operand.get());
    }
  }
  return found;
}

/// What is needed to recompute the node. A result of control flow may need only some operands.
Formulas recomputed_from(const Node& node, ResultUses& uses) {
  const auto* picked = node.as<node::GetResult>();
  if (picked == nullptr || node.operands[0]->as<node::Control>() == nullptr) return node.operands;
  const Node& control = *node.operands[0];
  ResultUses::Mask results(picked->index + 1);
  results.back() = true;
  const ResultUses::Mask needed = uses.operands_for(control, results);
  return chosen(control.operands,
                indices_where(0, needed.size(), [&](std::size_t i) { return needed[i]; }));
}

}  // namespace

Formulas residuals_for(const Formulas& roots, const Formulas& late,
                       const std::vector<LostValue>& lost) {
  const Formulas order = in_order(roots);
  const std::unordered_set<const Node*> is_late = depending_on(late, order);
  const std::unordered_set<const Node*> is_position = unchecked_positions(order);
  ByNode<std::int64_t> costs;
  for (const auto& [node, cost] : lost) {
    if (node->as<node::Parameter>() != nullptr || !is_position.contains(node.get()))
      costs[node.get()] = cost;
  }

  // A node that depends on a lost value is an edge between two vertices; this holds the second.
  ByNode<std::size_t> exits;
  FlowNetwork network;
  ResultUses uses;
  const auto connect = [&](const Formulas& nodes, std::size_t to) {
    for (const Formula& node : nodes) {
      if (exits.contains(node.get())) network.add_edge(exits[node.get()], to);
    }
  };
  for (const Formula& node : order) {
    if (is_late.contains(node.get())) {
      connect(node->operands, FlowNetwork::sink);
      continue;
    }
    const Formulas inputs = recomputed_from(*node, uses);
    const bool is_lost = costs.contains(node.get());
    if (!is_lost &&
        std::ranges::none_of(inputs, [&](const Formula& it) { return exits.contains(it.get()); }))
      continue;
    // A lost value lies in memory already. Any other would have to be taken out of its kernel, so
    // it is chosen only for a clear gain.
    const std::int64_t bytes = total_bytes_of({node});
    const bool can_store = !is_multi_output(*node) && !is_position.contains(node.get());
    const std::size_t entry = network.add_vertex();
    connect(inputs, entry);
    if (is_lost) network.add_edge(FlowNetwork::source, entry);
    network.add_edge(entry, exits[node.get()] = network.add_vertex(),
                     1 + (is_lost     ? costs[node.get()]
                          : can_store ? bytes + bytes / 2
                                      : FlowNetwork::unbounded));
  }
  connect(roots, FlowNetwork::sink);

  const std::vector<bool> is_before = network.source_side();
  Formulas cut = order;
  std::erase_if(cut, [&](const Formula& node) {
    const auto exit = exits.find(node.get());
    return exit == exits.end() || !is_before[exit->second - 1] || is_before[exit->second];
  });
  return cut;
}

bool is_costly(const Node& node) {
  if (node.as<node::GetResult>() == nullptr) {
    return !is_multi_output(node) && (op_of(node) != nullptr || node.as<node::Scan>() != nullptr ||
                                      node.as<node::Reduce>() != nullptr);
  }
  // The residuals of a while_loop are a buffer that is mostly empty, so they are never kept.
  const Node& producer = *node.operands[0];
  return producer.as<node::Custom>() == nullptr &&
         !holds_form(producer, ControlFlow::Form::while_loop);
}

}  // namespace weft::detail
