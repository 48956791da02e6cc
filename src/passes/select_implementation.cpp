// Replaces primitive operations until only those with a form of their own are left.
#include "passes/select_implementation.hpp"

#include <algorithm>
#include <utility>

#include "graph/walk.hpp"
#include "passes/simplify.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

struct OpReplacer {
  Formula operator()(const Formula& node) {
    const auto* result = node->as<node::GetResult>();
    if (result != nullptr && node->operands[0]->as<node::Tuple>() != nullptr)
      return node->operands[0]->operands[result->index];
    const OpDef* op = op_of(*node);
    const Formula image = op != nullptr ? replace(*op, node) : nullptr;
    if (!image) return finished[node.get()] = node;
    const auto is_finished = [&](const Node& part) { return finished.contains(&part); };
    return walk<Formula>({image}, is_finished, [&](const Formula& part, auto operands) {
      if (is_finished(*part)) return part;
      if (!may_check && part->as<node::Check>() != nullptr)
        throw_bug("a decomposition checks an index");
      return (*this)(with_operands(part, operands));
    })[0];
  }

  std::function<Formula(const OpDef&, const Formula&)> replace;
  bool may_check;
  /// Walks stop at these. They are held, so that no new node takes the address of one.
  ByNode<Formula> finished = {};
};

}  // namespace

Rule replacing_ops(std::function<Formula(const OpDef&, const Formula&)> replace) {
  return OpReplacer{std::move(replace), true};
}

Function select_implementation(const Function& function, Device device) {
  const Formulas roots = function.roots();
  const auto is_op = [](const Formula& node) { return op_of(*node) != nullptr; };
  if (std::ranges::none_of(in_order(roots), is_op)) return function;
  const auto select = [&](const OpDef& op, const Formula& node) {
    return op.select_implementation(node, device);
  };
  const Formulas selected = rewritten(roots, OpReplacer{select, false});
  return selected == roots ? function : simplified(function.with_roots(selected));
}

}  // namespace weft::detail
