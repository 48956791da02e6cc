// The one traversal of a graph, on which the others are built.
#pragma once

#include <memory_resource>
#include <utility>

#include "graph/function.hpp"

namespace weft::detail {

/// Calls `visit` once for each node, with the values that it returned for the node's operands, and
/// returns the roots' values. A large graph does not fit the processor's caches, so this makes one
/// pass, and puts in its table only the nodes that have several owners.
template <class Value, class Visit>
std::vector<Value> walk(const Formulas& roots, const std::function<bool(const Node&)>& stops,
                        const Visit& visit) {
  struct Entered {
    const Formula* node;
    std::span<const Formula> operands_left;
    std::size_t first_value;
    bool is_shared;
  };
  std::vector<Entered> path;
  std::vector<Value> values;
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<const Node*, Value> shared(&arena);
  const auto enter = [&](const Formula& node) {
    const bool is_shared = node.use_count() > 1;
    const auto known = is_shared ? shared.find(node.get()) : shared.end();
    if (known != shared.end()) values.push_back(known->second);
    else if (stops && stops(*node)) path.push_back({&node, {}, values.size(), is_shared});
    else path.push_back({&node, node->operands, values.size(), is_shared});
  };
  for (const Formula& root : roots) {
    for (enter(root); !path.empty();) {
      Entered& last = path.back();
      if (!last.operands_left.empty()) {
        enter(std::exchange(last.operands_left, last.operands_left.subspan(1))[0]);
        continue;
      }
      Value value = visit(*last.node, std::span(values).subspan(last.first_value));
      if (last.is_shared) shared.emplace(last.node->get(), value);
      values.resize(last.first_value);
      values.push_back(std::move(value));
      path.pop_back();
    }
  }
  return values;
}

/// Like `remade`, but moves from the operands.
Formula with_operands(const Formula& node, std::span<Formula> operands);

}  // namespace weft::detail
