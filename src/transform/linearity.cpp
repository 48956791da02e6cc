// Which nodes are linear in which operands.
#include "transform/linearity.hpp"

#include <algorithm>
#include <unordered_set>

namespace weft::detail {
namespace {

bool is_linear_in(Op op, const std::vector<bool>& depends) {
  if (op == Op::multiply || op == Op::fma) return !depends[0] || !depends[1];
  if (op == Op::divide || op == Op::true_divide || op == Op::ldexp) return !depends[1];
  constexpr Op linear[] = {Op::add,          Op::subtract, Op::negative, Op::positive,
                           Op::where,        Op::real,     Op::imag,     Op::conj,
                           Op::make_complex, Op::deg2rad,  Op::rad2deg};
  return std::ranges::count(linear, op) > 0;
}

bool is_linear_in(const Node& node, const std::vector<bool>& depends) {
  if (const auto* control = node.as<node::Control>()) {
    return std::ranges::all_of(control->flow->bodies, [&](const Function& body) {
      Formulas own;
      for (std::size_t i = 0; i < body.parameters.size(); ++i) {
        if (depends[i]) own.push_back(body.parameters[i]);
      }
      return is_linear(body.results, own);
    });
  }
  if (is_bundle(node)) return true;
  if (kind_of(node.type) < Kind::floating || node.as<node::Sort>() != nullptr) return false;
  if (const auto* apply = node.as<node::Apply>()) return is_linear_in(apply->op, depends);
  if (const auto* reduction = node.as<node::Reduce>())
    return reduction->reduction == Reduction::sum;
  if (node.as<node::Scan>() != nullptr) {
    const auto* operation = node.operands[1]->as<node::Apply>();
    return operation != nullptr && operation->op == Op::add;
  }
  if (node.as<node::Solution>() != nullptr) return !depends[1];
  return !is_contraction(node) || std::ranges::count(depends, true) == 1;
}

}  // namespace

bool is_linear(const Formulas& results, const Formulas& parameters) {
  std::unordered_set<Formula> dependent(parameters.begin(), parameters.end());
  for (const Formula& node : in_order(results)) {
    std::vector<bool> depends;
    for (const Formula& operand : node->operands) depends.push_back(dependent.contains(operand));
    if (std::ranges::count(depends, true) == 0) continue;
    if (node->as<node::Pick>() == nullptr && !is_linear_in(*node, depends)) return false;
    if (is_bundle(*node) || kind_of(node->type) >= Kind::floating) dependent.insert(node);
  }
  return true;
}

bool has_nonlinear_rule(const Formulas& roots) {
  return std::ranges::any_of(in_order(roots), [](const Formula& node) {
    if (const auto* custom = node->as<node::Custom>()) return !custom->rule->is_linear;
    const auto* control = node->as<node::Control>();
    return control != nullptr &&
           std::ranges::any_of(control->flow->bodies, has_nonlinear_rule, &Function::results);
  });
}

}  // namespace weft::detail
