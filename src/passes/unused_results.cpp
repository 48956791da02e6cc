// Walks a graph from its roots to find the needed results, and rebuilds control flow without the
// others.
#include "passes/unused_results.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// A copy of the flow whose bodies have only the chosen results. A loop's test keeps its own.
ControlFlow with_chosen_results(ControlFlow flow, const ResultUses::Mask& results) {
  const bool has_test = flow.form == ControlFlow::Form::while_loop;
  for (Function& body : std::span(flow.bodies).first(has_test ? 1 : flow.bodies.size())) {
    Formulas kept;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i]) kept.push_back(body.results[i]);
    }
    body.results = std::move(kept);
  }
  return flow;
}

}  // namespace

ByNode<ResultUses::Mask> ResultUses::needed_by(const Formulas& roots, const Formulas& order) {
  ByNode<Mask> needed;
  for (const Formula& root : roots) needed[root.get()];
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    const Node& node = **each;
    if (!needed.contains(&node)) continue;
    Mask operands(node.operands.size(), true);
    if (node.as<node::Control>() != nullptr) operands = operands_for(node, needed[&node]);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i]) needed[node.operands[i].get()];
    }
    if (const auto* picked = node.as<node::GetResult>()) {
      Mask& results = needed[node.operands[0].get()];
      results.resize(std::max(results.size(), picked->index + 1));
      results[picked->index] = true;
    }
  }
  return needed;
}

ResultUses::Mask ResultUses::operands_for(const Node& control, Mask results) {
  const std::shared_ptr<const ControlFlow>& flow = control.as<node::Control>()->flow;
  const Function& first = flow->bodies[0];
  results.resize(first.results.size());
  const std::pair key(flow, results);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  Mask operands(control.operands.size(), true);  // the predicate of a cond stays true
  for (bool has_grown = true; has_grown;) {
    Formulas roots;
    for (const Function& body : with_chosen_results(*flow, results).bodies)
      std::ranges::copy(body.roots(), std::back_inserter(roots));
    const ByNode<Mask> needed = needed_by(roots, in_order(roots));
    for (std::size_t i = 0; i < first.parameters.size(); ++i)
      operands[i] = needed.contains(first.parameters[i].get());
    const Mask before = results;
    for (std::size_t i = 0; is_loop(*flow) && i < flow->carried; ++i)
      results[i] = operands[i] = results[i] || operands[i];
    has_grown = results != before;
  }
  return known_[key] = operands;
}

Formulas ResultUses::pruned(const Formulas& roots) {
  const Formulas order = in_order(roots);
  if (std::ranges::none_of(order,
                           [](const Formula& it) { return it->as<node::Control>() != nullptr; }))
    return roots;
  ByNode<Mask> needed = needed_by(roots, order);
  ByNode<Formula> images;
  for (const Formula& node : order) {
    if (!needed.contains(node.get())) continue;
    Formulas operands = node->operands;
    for (Formula& operand : operands) {
      if (const auto image = images.find(operand.get()); image != images.end())
        operand = image->second;
    }
    Formula& image = images[node.get()] = remade(node, operands);
    if (const auto* picked = node->as<node::GetResult>();
        picked != nullptr && operands[0]->as<node::Control>() != nullptr) {
      const Mask& kept = needed[node->operands[0].get()];
      const auto index = static_cast<std::size_t>(std::count(
          kept.begin(), kept.begin() + static_cast<std::ptrdiff_t>(picked->index), true));
      if (index != picked->index) image = get_result(operands[0], index, node->type, node->shape);
    }
    const auto* control = node->as<node::Control>();
    if (control == nullptr) continue;

    const ControlFlow& old = *control->flow;
    Mask& kept = needed[node.get()];
    kept.resize(old.bodies[0].results.size());
    if (is_loop(old)) std::copy_n(operands_for(*node, kept).begin(), old.carried, kept.begin());
    ControlFlow flow = with_chosen_results(old, kept);
    bool has_changed = false;
    for (std::size_t i = 0; i < flow.bodies.size(); ++i) {
      flow.bodies[i] = flow.bodies[i].with_roots(pruned(flow.bodies[i].roots()));
      has_changed = has_changed || flow.bodies[i].roots() != old.bodies[i].roots();
    }
    if (!has_changed) continue;

    // A value that is no longer carried becomes an ordinary operand, which is dropped if unused.
    const Formula predicate = old.form == ControlFlow::Form::branch ? operands.back() : nullptr;
    Formulas& parameters = flow.bodies[0].parameters;
    operands.resize(parameters.size());
    for (auto i = static_cast<std::ptrdiff_t>(old.carried); i-- > 0;) {
      if (kept[i]) continue;
      for (Formulas* list : {&parameters, &operands})
        std::rotate(list->begin() + i, list->begin() + i + 1, list->end());
      --flow.carried;
    }
    image = make_control(std::move(flow), std::move(operands), predicate).node;
  }
  Formulas made;
  for (const Formula& root : roots) made.push_back(images[root.get()]);
  return made;
}

}  // namespace weft::detail
