// Drops the effects of bodies, and the prints of the launches whose results are still needed.
#include "passes/autodiff/silent.hpp"

namespace weft::detail {
namespace {

Formulas silent_copy(const Formula& producer) {
  const auto* control = producer->as<node::Control>();
  if (control == nullptr) return silent_launch(producer);
  if (!control->flow->has_effects()) return {};
  const bool is_branch = control->flow->form == ControlFlow::Form::branch;
  return make_control(without_prints(*control->flow), producer->operands,
                      is_branch ? producer->operands.back() : nullptr)
      .results;
}

}  // namespace

ControlFlow without_prints(ControlFlow flow) {
  for (Function& body : flow.bodies) {
    if (!body.effects.empty()) body = {body.parameters, rewritten(body.results, Silencer())};
  }
  return flow;
}

Formula Silencer::operator()(const Formula& node) {
  const auto* picked = node->as<node::GetResult>();
  if (picked == nullptr) return node;
  const auto [copy, is_new] = copies_.try_emplace(node->operands[0]);
  if (is_new) copy->second = silent_copy(node->operands[0]);
  return copy->second.empty() ? node : copy->second[picked->index];
}

}  // namespace weft::detail
