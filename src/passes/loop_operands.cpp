// Rewrites counters as start + step * iteration, and moves values across the edges of bodies.
#include "passes/loop_operands.hpp"

#include <algorithm>

#include "graph/term.hpp"
#include "passes/simplify.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

bool has_control(const Function& function) {
  return std::ranges::any_of(in_order(function.roots()), [](const Formula& node) {
    return node->as<node::Control>() != nullptr;
  });
}

/// A Control node, taken apart so that its parameters can change.
struct OpenControl {
  explicit OpenControl(const Node& node)
      : flow(*node.as<node::Control>()->flow),
        parameters(flow.bodies[0].parameters),
        operands(node.operands) {
    if (operands.size() == parameters.size()) return;
    predicate = operands.back();
    operands.pop_back();
  }

  /// Returns the parameter through which the bodies read this value of the outer function.
  Formula pass_in(const Formula& value) {
    operands.push_back(value);
    return parameters.emplace_back(make_parameter(value->type, value->shape));
  }
  void replace(const Formulas& from, const Formulas& to) {
    for (Function& body : flow.bodies) body = body.with_roots(substituted(body.roots(), from, to));
  }
  /// Every node of the bodies, but not of those nested in them.
  Formulas nodes() const {
    Formulas roots;
    for (const Function& body : flow.bodies)
      std::ranges::copy(body.roots(), std::back_inserter(roots));
    return in_order(roots);
  }
  Controlled close() {
    flow.bodies[0].parameters = parameters;
    return make_control(flow, operands, predicate);
  }

  ControlFlow flow;
  Formulas parameters;
  Formulas operands;
  Formula predicate;
};

bool is_iteration(const Formula& node) {
  const auto* scalar = node->as<node::Argument>();
  return scalar != nullptr && scalar->literal >= first_iteration_literal;
}

/// Whether it is only a little integer arithmetic on scalars and 0-d parameters.
bool is_scalar_arithmetic(const Formula& value) {
  constexpr std::size_t max_nodes = 24;  // each kernel that reads the value computes them all
  const auto is_other = [](const Node& node) {
    return !node.shape.empty() || kind_of(node.type) != Kind::integer ||
           (node.as<node::Apply>() == nullptr && node.as<node::Convert>() == nullptr &&
            node.as<node::Argument>() == nullptr && node.as<node::Parameter>() == nullptr);
  };
  const Formulas nodes = in_order({value}, is_other);
  return nodes.size() <= max_nodes &&
         std::ranges::none_of(nodes, [&](const Formula& node) { return is_other(*node); });
}

/// An operand must lie in memory, which takes a launch. This passes in only what lies there
/// already.
Formula recomputed_inside(OpenControl& control, const Formula& value) {
  return rewritten({value}, [&](const Formula& node) {
    return node->as<node::Parameter>() != nullptr ? control.pass_in(node) : node;
  })[0];
}

/// Makes the bodies compute for themselves the operands that come from an outer loop's counter.
bool sink_outer_counters(OpenControl& control) {
  Formulas from, to;
  const std::size_t count = control.parameters.size();
  for (std::size_t i = control.flow.carried + control.flow.sliced; i < count; ++i) {
    const Formula value = control.operands[i];
    if (!is_scalar_arithmetic(value) || std::ranges::none_of(in_order({value}), is_iteration))
      continue;
    from.push_back(control.parameters[i]);
    to.push_back(recomputed_inside(control, value));
  }
  if (!from.empty()) control.replace(from, to);
  return !from.empty();
}

/// What each iteration adds to carried value `number`, as a formula of the outer function. Null if
/// that value is no counter.
Formula step_of_counter(const OpenControl& loop, std::size_t number) {
  const Formula& counter = loop.parameters[number];
  if (!counter->shape.empty() || kind_of(counter->type) != Kind::integer) return nullptr;
  const auto outside = [&](const Formula& term) -> Formula {
    const std::size_t i = std::ranges::find(loop.parameters, term) - loop.parameters.begin();
    if (i == loop.parameters.size()) return term->as<node::Argument>() != nullptr ? term : nullptr;
    return i >= loop.flow.carried + loop.flow.sliced ? loop.operands[i] : nullptr;
  };
  Formula step = zeros_like(counter);
  for (Formula rest = loop.flow.bodies[0].results[number]; rest != counter;) {
    const bool adds = is_apply(rest, Op::add);
    if (!adds && !is_apply(rest, Op::subtract)) return nullptr;
    const std::size_t side = adds && outside(rest->operands[0]) ? 0 : 1;
    const Formula term = outside(rest->operands[side]);
    if (!term) return nullptr;
    step = adds ? Term(term) + step : Term(step) - term;
    rest = rest->operands[1 - side];
  }
  return step;
}

/// Takes the counters out of the state. Returns the final value of each carried value that was one,
/// and null for the others.
Formulas remove_counters(OpenControl& loop, std::uint32_t literal) {
  Formulas finals(loop.flow.carried), from, to;
  if (loop.flow.form != ControlFlow::Form::repeat) return finals;
  const Formula iteration =
      plain_node(node::Argument{Literal(0).as(Type::i64, "repeat_n"), literal}, Type::i64, {}, {});
  const auto inside = [&](const Formula& value) {
    return is_scalar_arithmetic(value) ? recomputed_inside(loop, value) : loop.pass_in(value);
  };
  for (std::size_t i = 0; i < finals.size(); ++i) {
    const Formula step = step_of_counter(loop, i), start = loop.operands[i];
    if (!step) continue;
    const auto times = [&](const Formula& count) { return Term(convert(count, start->type)); };
    finals[i] = times(scalar(loop.flow.count, Type::i64, "repeat_n")) * step + start;
    from.push_back(loop.parameters[i]);
    to.push_back(times(iteration) * inside(step) + inside(start));
  }
  if (from.empty()) return finals;
  loop.flow.iteration = literal;
  loop.replace(from, to);
  for (std::size_t i = finals.size(); i-- > 0;) {
    if (!finals[i]) continue;
    for (Formulas* list : {&loop.parameters, &loop.operands, &loop.flow.bodies[0].results})
      list->erase(list->begin() + static_cast<std::ptrdiff_t>(i));
    --loop.flow.carried;
  }
  return finals;
}

}  // namespace

Function without_counters(const Function& function) {
  if (!has_control(function)) return function;
  std::uint32_t literal = first_iteration_literal;  // which no enclosing loop uses here
  for (const Formula& node : in_order(function.roots())) {
    if (is_iteration(node))
      literal = std::max(literal, node->as<node::Argument>()->literal.value() + 1);
  }
  ByNode<Controlled> changed;  // with all the results that each loop had before
  const Formulas roots = rewritten(function.roots(), [&](const Formula& node) {
    if (const auto* result = node->as<node::GetResult>()) {
      const auto found = changed.find(node->operands[0].get());
      return found == changed.end() ? node : found->second.results[result->index];
    }
    if (node->as<node::Control>() == nullptr) return node;
    OpenControl control(*node);
    const bool has_sunk = sink_outer_counters(control);
    const Formulas finals = remove_counters(control, literal);
    if (!has_sunk && finals.size() == control.flow.carried) return node;
    Controlled made = control.close();
    for (std::ptrdiff_t i = 0; i < std::ssize(finals); ++i) {
      if (finals[i]) made.results.insert(made.results.begin() + i, finals[i]);
    }
    return (changed[made.node.get()] = made).node;
  });
  return changed.empty() ? function : simplified(function.with_roots(roots));
}

Function with_constants_as_operands(const Function& function) {
  if (!has_control(function)) return function;
  const auto rule = [](const Formula& node) {
    if (node->as<node::Control>() == nullptr) return node;
    OpenControl control(*node);
    Formulas constants, parameters;
    for (const Formula& inner : control.nodes()) {
      if (inner->as<node::Constant>() == nullptr) continue;
      constants.push_back(inner);
      parameters.push_back(control.pass_in(inner));
    }
    if (constants.empty()) return node;
    control.replace(constants, parameters);
    return control.close().node;
  };
  return rewritten_deeply(function, [&] { return rule; });
}

}  // namespace weft::detail
