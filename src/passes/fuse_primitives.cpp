// Asks each primitive, in order, what it takes, and then makes all the replacements at once.
#include "passes/fuse_primitives.hpp"

#include <algorithm>

#include "graph/walk.hpp"
#include "passes/neighbours.hpp"

namespace weft::detail {

Function with_fused_primitives(const Function& function, Device device, const Target& target,
                               bool is_statement) {
  const auto is_op = [](const Formula& node) { return op_of(*node) != nullptr; };
  if (std::ranges::none_of(in_order(function.roots()), is_op)) return function;

  Neighbours around(function, device, target, is_statement);
  ByNode<Formula> replaced;
  for (const Formula& node : around.nodes()) {
    if (!is_op(node) || around.is_taken(node)) continue;
    for (const Substitution& substitution : op_of(*node)->fuse(node, around)) {
      around.take(substitution);
      replaced[substitution.node.get()] = substitution.image;
    }
  }
  if (replaced.empty()) return function;

  // An image is made of new nodes and of old ones that come before the node that it replaces.
  ByNode<Formula> images;
  const auto is_done = [&](const Node& node) { return images.contains(&node); };
  const auto image_of = [&](const Formula& node, std::span<Formula> operands) {
    return is_done(*node) ? images[node.get()] : with_operands(node, operands);
  };
  for (const Formula& node : around.nodes()) {
    const auto found = replaced.find(node.get());
    const Formula image =
        walk<Formula>({found != replaced.end() ? found->second : node}, is_done, image_of)[0];
    images[node.get()] = image;
  }
  Formulas roots = function.roots();
  for (Formula& root : roots) root = images[root.get()];
  return function.with_roots(std::move(roots));
}

}  // namespace weft::detail
