// Builds a solver's loops, and moves their invariant work out of them.
#include "ops/krylov/iteration.hpp"

#include <algorithm>
#include <unordered_set>

#include "graph/op_def.hpp"

namespace weft::detail {
namespace {

std::unordered_set<Formula> dependents_of(const Formulas& sources, const Formulas& order) {
  std::unordered_set<Formula> found(sources.begin(), sources.end());
  for (const Formula& node : order) {
    if (std::ranges::any_of(node->operands, [&](const Formula& it) { return found.contains(it); }))
      found.insert(node);
  }
  return found;
}

/// Whether the planner gives the node a buffer, or should, wherever it stands.
bool needs_own_kernel(const Node& node) {
  return node.as<node::Primitive>() != nullptr || node.as<node::GetResult>() != nullptr ||
         node.as<node::Reduce>() != nullptr || node.as<node::Scan>() != nullptr ||
         node.as<node::Search>() != nullptr || node.as<node::Scatter>() != nullptr;
}

/// The costly nodes of a body that do not depend on its state. Cheap formulas stay in the body,
/// where they fuse and take no memory, unless a primitive would have them stored anyway.
Formulas costly_invariants(const Formulas& results, const Formulas& state) {
  const Formulas order = in_order(results);
  const std::unordered_set<Formula> varying = dependents_of(state, order);
  Formulas found;
  for (const Formula& node : order) {
    if (!varying.contains(node)) {
      if (!is_multi_output(*node) && needs_own_kernel(*node)) found.push_back(node);
    } else if (const OpDef* op = op_of(*node)) {
      for (Formula operand : std::span(node->operands).subspan(op->traits().updated_operands)) {
        while (is_rearrangement(*operand)) operand = operand->operands[0];
        if (!varying.contains(operand) && !operand->operands.empty() && !operand->shape.empty())
          found.push_back(operand);
      }
    }
  }
  return found;
}

Term widened(const Term& x) { return convert(x, wide_type(x.formula->type)); }
Term total_of(const Term& terms) {
  return reshape(reduce(Reduction::sum, terms, std::nullopt, 0), {});
}

}  // namespace

bool LinearMap::is_diagonal() const {
  const Formulas order = in_order({output});
  return std::ranges::all_of(dependents_of({input}, order), [&](const Formula& node) {
    return node == input || is_pointwise(*node);
  });
}

Term inner_product(const Term& a, const Term& b) {
  return total_of(call(Op::conj, widened(a)) * widened(b));
}

Term squared_norm(const Term& x) {
  const Term wide = widened(x);
  if (!is_complex(wide.formula->type)) return total_of(wide * wide);
  return total_of(call(Op::square, call(Op::real, wide)) + call(Op::square, call(Op::imag, wide)));
}

Term times(const Term& factor, const Term& x) {
  const Type type = x.formula->type;
  if (is_complex(factor.formula->type)) return Term(convert(factor, type)) * x;
  const Term narrow = convert(factor, real_type(type));
  return by_parts(x, [&](const Term& part) { return narrow * part; });
}

Formula divided_by_reals(const Formula& x, const Term& divisors) {
  const Term narrow = convert(divisors, real_type(x->type));
  return by_parts(x, [&](const Term& part) { return part / narrow; });
}

Formulas iterate(const Formulas& start, const Formulas& invariants,
                 const std::function<Formulas(const Formulas&)>& step) {
  const auto parameters_like = [](const Formulas& values) {
    Formulas made;
    for (const Formula& value : values) made.push_back(make_parameter(value->type, value->shape));
    return made;
  };
  Formulas parameters = parameters_like(start), operands = start;
  const Formula goes_on = parameters.back();
  Formulas results = step(parameters);

  Formulas hoisted = costly_invariants(results, parameters);
  hoisted.insert(hoisted.end(), invariants.begin(), invariants.end());
  const Formulas stand_ins = parameters_like(hoisted);
  results = substituted(results, hoisted, stand_ins);
  parameters.insert(parameters.end(), stand_ins.begin(), stand_ins.end());
  operands.insert(operands.end(), hoisted.begin(), hoisted.end());
  return make_control({ControlFlow::Form::while_loop,
                       {{parameters, results}, {parameters, {goes_on}}},
                       start.size()},
                      std::move(operands))
      .results;
}

}  // namespace weft::detail
