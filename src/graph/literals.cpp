// Lists a function's literals, and turns some into run-time values. Both walk in the same order.
#include "graph/literals.hpp"

#include <algorithm>
#include <map>

#include "graph/key_writer.hpp"
#include "graph/walk.hpp"

namespace weft::detail {
namespace {

void add_structure(const Function& function, KeyWriter& structure, Formulas& literals) {
  std::size_t count = 0;
  const auto visit = [&](const Formula& node, std::span<std::size_t> operands) {
    structure.add_outline(*node);
    if (node->as<node::Argument>() != nullptr || node->as<node::Constant>() != nullptr) {
      literals.push_back(node);
    } else if (const auto* user = node->as<node::UserKernel>()) {
      structure.add_hash(user->launch->structure);
      literals.push_back(node);
    } else if (const auto* control = node->as<node::Control>()) {
      const ControlFlow& flow = *control->flow;
      structure.add(flow.form, flow.carried, flow.sliced, flow.count, flow.backward);
      for (const Function& body : flow.bodies) add_structure(body, structure, literals);
    } else if (node->as<node::Custom>() == nullptr) {
      // A custom rule has been applied by now, or never will be.
      std::visit(structure, node->action);
    }
    for (const std::size_t operand : operands) structure.add(operand);
    return count++;
  };
  structure.add(function.parameters.size(), function.results.size(), function.effects.size());
  for (const std::size_t number : walk<std::size_t>(function.parameters_and_roots(), {}, visit))
    structure.add(number);
}

RunTimeLiteral run_time_literal_of(const Node& node) {
  if (const auto* scalar = node.as<node::Argument>()) return scalar->literal;
  const auto* constant = node.as<node::Constant>();
  return constant != nullptr ? constant->literal : std::nullopt;
}

Formulas with_parameters(const Formulas& roots, std::map<std::size_t, Formula>& parameters) {
  return rewritten(roots, [&](const Formula& node) {
    if (const RunTimeLiteral literal = run_time_literal_of(*node)) {
      Formula& parameter = parameters[*literal];
      if (!parameter) parameter = make_parameter(node->type, node->shape);
      return parameter;
    }
    const auto* control = node->as<node::Control>();
    if (control == nullptr) return node;
    ControlFlow flow = *control->flow;
    for (Function& body : flow.bodies)
      body = body.with_roots(with_parameters(body.roots(), parameters));
    const bool is_branch = flow.form == ControlFlow::Form::branch;
    return make_control(std::move(flow), node->operands,
                        is_branch ? node->operands.back() : nullptr)
        .node;
  });
}

}  // namespace

Hash structure_of(const Function& function, Formulas& literals) {
  KeyWriter structure;
  add_structure(function, structure, literals);
  return structure.hash();
}

FunctionFingerprint fingerprint_of(const Hash& structure, std::span<const Formula> literals) {
  FunctionFingerprint found{structure, {}, {}, {}};
  found.literals.reserve(literals.size());
  KeyWriter code;
  for (const Formula& node : literals) {
    if (const auto* scalar = node->as<node::Argument>()) {
      found.literals.add(scalar->bits.data(), size_of(node->type));
    } else if (const auto* constant = node->as<node::Constant>()) {
      // A copy, because a later recording may write other elements into a tape's node.
      found.constants.emplace_back(found.literals.size(),
                                   plain_node(*constant, node->type, node->shape, {}));
      found.literals.add(&constant->hash, sizeof constant->hash);
    } else {
      const KernelLaunch& launch = *node->as<node::UserKernel>()->launch;
      code.add_hash(launch.code);
      found.literals.append(launch.literals);
    }
  }
  found.kernel_code = code.hash();
  return found;
}

Function with_run_time_literals(const Function& function, const std::vector<bool>& varies) {
  if (std::ranges::count(varies, true) == 0) return function;
  std::uint32_t next = 0;
  const auto next_literal = [&] {
    const std::uint32_t number = next++;
    return varies[number] ? RunTimeLiteral(number) : std::nullopt;
  };
  const auto rule = [&](const Formula& node) {
    node::Action action = node->action;
    if (auto* scalar = std::get_if<node::Argument>(&action)) {
      scalar->literal = next_literal();
    } else if (auto* constant = std::get_if<node::Constant>(&action)) {
      constant->literal = next_literal();
    } else if (auto* user = std::get_if<node::UserKernel>(&action)) {
      auto launch = std::make_shared<KernelLaunch>(*user->launch);
      launch->run_time.resize(launch->literals.size());
      std::ranges::generate(launch->run_time, next_literal);
      user->launch = std::move(launch);
    } else {
      return node;
    }
    return plain_node(std::move(action), node->type, node->shape, node->operands);
  };
  return rewritten_deeply(function, [&] { return Rule(rule); });
}

Function with_literals_as_parameters(const Function& function, std::vector<std::size_t>& numbers) {
  std::map<std::size_t, Formula> parameters;
  Function made = function.with_roots(with_parameters(function.roots(), parameters));
  for (const auto& [number, parameter] : parameters) {
    numbers.push_back(number);
    made.parameters.push_back(parameter);
  }
  return made;
}

}  // namespace weft::detail
