// Finds the invariants of a loop, and turns them into its operands.
#include "ops/kernel/export/closed_loop.hpp"

#include <algorithm>
#include <unordered_set>

#include "graph/walk.hpp"

namespace weft::detail {

Controlled closed_loop(const OpenLoop& loop, Formulas start) {
  Formulas roots = loop.step.roots();
  roots.push_back(loop.test);
  // An effect stays inside even if it is invariant, as the loop may not run at all.
  std::unordered_set<Formula> varies(loop.step.parameters.begin(), loop.step.parameters.end());
  varies.insert(loop.step.effects.begin(), loop.step.effects.end());
  for (const Formula& node : in_order(roots)) {
    if (std::ranges::any_of(node->operands, [&](const Formula& it) { return varies.contains(it); }))
      varies.insert(node);
  }

  // Scalars, positions and views cost nothing where they are used, and would take memory as
  // operands.
  const auto is_passed = [&](const Node& node) {
    return !varies.contains(Formula(Formula(), &node)) && node.as<node::Argument>() == nullptr &&
           node.as<node::Iota>() == nullptr && node.as<node::Reindex>() == nullptr;
  };
  Formulas parameters = loop.step.parameters;
  roots = walk<Formula>(roots, is_passed, [&](const Formula& node, std::span<Formula> operands) {
    if (!is_passed(*node)) return with_operands(node, operands);
    start.push_back(node);
    return parameters.emplace_back(make_parameter(node->type, node->shape));
  });

  const Function test{parameters, {roots.back()}};
  roots.pop_back();
  Function step = loop.step.with_roots(roots);
  step.parameters = parameters;
  return make_control({ControlFlow::Form::while_loop, {step, test}, step.results.size()},
                      std::move(start));
}

}  // namespace weft::detail
