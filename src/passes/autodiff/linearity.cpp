// Which nodes are linear in which operands.
#include "passes/autodiff/linearity.hpp"

#include <algorithm>
#include <unordered_set>

#include "graph/op_def.hpp"
#include "graph/term.hpp"

namespace weft::detail {
namespace {

bool is_linear_in(Op op, const std::vector<bool>& depends) {
  if (op == Op::multiply || op == Op::fma) return !depends[0] || !depends[1];
  if (op == Op::divide || op == Op::true_divide || op == Op::ldexp) return !depends[1];
  if (op == Op::with_slope) return !depends[2];
  constexpr Op linear[] = {Op::add,          Op::subtract, Op::negative, Op::positive,
                           Op::where,        Op::real,     Op::imag,     Op::conj,
                           Op::make_complex, Op::deg2rad,  Op::rad2deg,  Op::detach};
  return std::ranges::count(linear, op) > 0;
}

Formulas parameters_that(const Function& body, const std::vector<bool>& depend) {
  Formulas chosen;
  for (std::size_t i = 0; i < body.parameters.size(); ++i) {
    if (depend[i]) chosen.push_back(body.parameters[i]);
  }
  return chosen;
}

/// A carried value may become dependent only in a later iteration, so this finds a fixed point.
std::vector<bool> in_any_iteration(const ControlFlow& loop, std::vector<bool> depends) {
  const Function& step = loop.bodies[0];
  for (std::vector<bool> before; before != depends;) {
    before = depends;
    const Formulas sources = parameters_that(step, depends);
    std::unordered_set<Formula> dependent(sources.begin(), sources.end());
    const auto is_dependent = [&](const Formula& node) { return dependent.contains(node); };
    for (const Formula& node : in_order(step.results)) {
      if (std::ranges::any_of(node->operands, is_dependent)) dependent.insert(node);
    }
    for (std::size_t i = 0; i < loop.carried; ++i) {
      if (kind_of(step.results[i]->type) >= Kind::floating && is_dependent(step.results[i]))
        depends[i] = true;
    }
  }
  return depends;
}

template <class Action, class... Kinds>
concept AnyOf = (std::is_same_v<Action, Kinds> || ...);

/// It has no default, so a new kind of node does not compile until it has its answer here.
class Linearity {
 public:
  Linearity(const Formula& whole, const std::vector<bool>& depends)
      : node_(whole), depends_(depends) {}

  /// Leaves depend on nothing.
  template <AnyOf<node::Input, node::Argument, node::Iota, node::Traced, node::Parameter,
                  node::ParameterView, node::Constant, node::Undef>
                Action>
  bool operator()(const Action& /*leaf*/) const {
    return true;
  }

  template <
      AnyOf<node::Convert, node::Extract, node::Insert, node::Reindex, node::Reshape, node::Extend,
            node::Concatenate, node::Gather, node::Scatter, node::Update, node::Mark>
          Action>
  bool operator()(const Action& /*linear*/) const {
    return true;
  }

  /// These hide what they compute, and are assumed to be linear.
  template <AnyOf<node::GetResult, node::Tuple, node::UserKernel, node::Custom> Action>
  bool operator()(const Action& /*producer*/) const {
    return true;
  }

  template <AnyOf<node::Check, node::Search, node::Draw> Action>
  bool operator()(const Action& /*never_linear*/) const {
    return false;
  }

  bool operator()(const node::Apply& apply) const { return is_linear_in(apply.op, depends_); }
  bool operator()(const node::Reduce& reduce) const { return reduce.reduction == Reduction::sum; }
  bool operator()(const node::Recurrence& /*recurrence*/) const { return !depends_[0]; }
  bool operator()(const node::Primitive& primitive) const {
    return primitive.op->is_linear(node_, depends_);
  }

  bool operator()(const node::Scan& /*scan*/) const {
    return is_apply(node_->operands[1], Op::add);
  }

  bool operator()(const node::Control& control) const {
    const ControlFlow& flow = *control.flow;
    const bool loops =
        flow.form == ControlFlow::Form::repeat || flow.form == ControlFlow::Form::while_loop;
    const std::vector<bool> depends = loops ? in_any_iteration(flow, depends_) : depends_;
    return std::ranges::all_of(flow.bodies, [&](const Function& body) {
      return is_linear(body.results, parameters_that(body, depends));
    });
  }

 private:
  const Formula& node_;
  const std::vector<bool>& depends_;
};

/// Whether the gradients that a rule gives to its dependent arguments are the same at every point.
bool has_constant_slope(const CustomRule& rule, const std::vector<bool>& depends) {
  const Function& backward = rule.backward;
  Formulas varying, gradients;
  for (std::size_t i = 0; rule.results + i < depends.size(); ++i) {
    if (!depends[rule.results + i]) continue;
    varying.push_back(backward.parameters[i]);
    if (i < backward.results.size()) gradients.push_back(backward.results[i]);
  }
  return std::ranges::find_first_of(varying, in_order(gradients)) == varying.end();
}

/// Whether the node gives this operand a derivative of its own, which shows that it is linear
/// however it was computed, as a solution is in its right side.
bool vouches_for(const Formula& node, std::size_t operand, const std::vector<bool>& depends) {
  if (std::ranges::count(depends, true) == 0) return false;
  if (const auto* custom = node->as<node::Custom>())
    return operand < custom->rule->results && has_constant_slope(*custom->rule, depends);
  const OpDef* op = op_of(*node);
  return op != nullptr && op->decompose(node) == node->operands[operand];
}

}  // namespace

bool is_linear(const Formulas& results, const Formulas& parameters) {
  std::unordered_set<Formula> dependent(parameters.begin(), parameters.end()), nonlinear;
  for (const Formula& node : in_order(results)) {
    std::vector<bool> depends;
    for (const Formula& operand : node->operands) depends.push_back(dependent.contains(operand));
    for (std::size_t i = 0; i < depends.size(); ++i) {
      if (nonlinear.contains(node->operands[i]) && !vouches_for(node, i, depends))
        nonlinear.insert(node);
    }
    if (nonlinear.contains(node) || std::ranges::count(depends, true) == 0) continue;
    if (is_multi_output(*node) || kind_of(node->type) >= Kind::floating) {
      (std::visit(Linearity(node, depends), node->action) ? dependent : nonlinear).insert(node);
    } else if (node->as<node::GetResult>() == nullptr) {
      nonlinear.insert(node);  // it rounds or compares
    }
  }
  return std::ranges::none_of(results, [&](const Formula& it) { return nonlinear.contains(it); });
}

bool OpDef::is_linear(const Formula& node, const std::vector<bool>& depends) const {
  Formulas operands, parameters;
  for (const Formula& operand : node->operands) {
    operands.push_back(make_parameter(operand->type, operand->shape));
    if (depends[operands.size() - 1]) parameters.push_back(operands.back());
  }
  const Formula image = decompose(remade(node, operands));
  return image && detail::is_linear({image}, parameters);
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
