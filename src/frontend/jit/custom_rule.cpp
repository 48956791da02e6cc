// Traces a function that has a user-defined derivative. A rule for tangents is transposed into one
// for cotangents, so the graph has only one kind.
#include <algorithm>
#include <utility>

#include "frontend/jit/leaves.hpp"
#include "passes/autodiff/backward.hpp"
#include "passes/autodiff/linearity.hpp"
#include "support/text.hpp"
#include "weft/custom_jvp.hpp"

namespace weft::detail {
namespace {

/// Counts a rule for as long as it is being recorded.
class OpenRule {
 public:
  explicit OpenRule(int& count) : count_(count) { ++count_; }
  OpenRule(const OpenRule&) = delete;
  OpenRule& operator=(const OpenRule&) = delete;
  ~OpenRule() { --count_; }

 private:
  int& count_;
};

/// Returns leaves like the models, each holding a new parameter.
Leaves parameters_for(Trace& level, const Leaves& models, Formulas& parameters) {
  Leaves leaves;
  for (const Leaf& model : models)
    leaves.push_back(leaf_holding(
        level, model,
        parameters.emplace_back(level.new_parameter(type_of_leaf(model), shape_of_leaf(model)))));
  return leaves;
}

void refuse_generators(const char* name, const Leaves& leaves) {
  for (const Leaf& leaf : leaves) {
    if (leaf.generator)
      throw TraceError(text(
          "{}: its functions cannot take or give a Generator. Draw outside, and pass the draws.",
          name));
  }
}

Formulas gradients_in(Trace& level, const Leaves& given, const Leaves& arguments) {
  if (given.size() != arguments.size())
    throw TraceError(
        text("custom_vjp: the arguments hold {} arrays, and the backward function gives {}.",
             arguments.size(), given.size()));
  Formulas gradients;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (shape_of_leaf(given[i]) != shape_of_leaf(arguments[i])) {
      throw ShapeError(
          text("custom_vjp: array {} of the arguments has the shape {}, and its gradient {}.",
               i + 1, to_string(shape_of_leaf(arguments[i])), to_string(shape_of_leaf(given[i]))));
    }
    gradients.push_back(convert(value_of_leaf(level, given[i]), type_of_leaf(arguments[i])));
  }
  return gradients;
}

Answer traced_with_rule(const char* name, int& open_rules, Flat& arguments, Body forward,
                        Callback<Outcome(const Leaf*, const Answer&)> backward) {
  Trace& trace = *Trace::current();
  refuse_generators(name, arguments.leaves);
  Formulas inputs;
  Formulas stops;
  Leaves given;
  for (const Leaf& leaf : arguments.leaves)
    given.push_back(leaf_holding(
        trace, leaf,
        stops.emplace_back(trace.marked(inputs.emplace_back(value_of_leaf(trace, leaf)), true))));
  const Outcome outcome = forward(given.data());
  const Leaves& results = outcome.results.leaves;
  refuse_generators(name, results);

  CustomRule rule{results.size(), {}};
  Formulas& parameters = rule.backward.parameters;
  Formulas cotangents;
  Trace::Imports imports;
  {
    const OpenRule open(open_rules);
    Trace level(imports);
    const Leaves own = parameters_for(level, arguments.leaves, parameters);
    const Outcome reverse =
        backward(own.data(), {parameters_for(level, results, cotangents), outcome.builder});
    if (!level.changed.empty())
      throw TraceError(text("{}: its rule changes an array that it captures.", name));
    refuse_generators(name, reverse.results.leaves);
    rule.backward.results = gradients_in(level, reverse.results.leaves, arguments.leaves);
  }
  Formulas operands;
  for (const Leaf& leaf : results) operands.push_back(value_of_leaf(trace, leaf));
  Formulas imported;
  for (const auto& [cell, parameter] : imports) {
    parameters.push_back(parameter);
    imported.push_back(trace.value(cell));
  }

  const auto make_results = [&] {
    // Values that the forward function saved for the backward one depend on the arguments.
    for (const Formula& value : imported) inputs.push_back(substituted({value}, stops, inputs)[0]);
    Formulas known = parameters;
    known.insert(known.end(), cotangents.begin(), cotangents.end());
    for (const Formula& outer : free_parameters(rule.backward.results, known))
      parameters.push_back(inputs.emplace_back(outer));
    parameters.insert(parameters.end(), cotangents.begin(), cotangents.end());
    rule.is_linear = is_linear(rule.backward.results, cotangents);
    operands.insert(operands.end(), inputs.begin(), inputs.end());
    const Formula whole =
        make_multi_output(node::Custom{std::make_shared<CustomRule>(std::move(rule))}, operands);
    Formulas made;
    for (std::size_t i = 0; i < results.size(); ++i)
      made.push_back(get_result(whole, i, operands[i]->type, operands[i]->shape));
    return made;
  };
  Formulas used = rule.backward.parameters_and_roots();
  for (const Formulas* part : {&stops, &imported, &cotangents, &operands})
    used.insert(used.end(), part->begin(), part->end());
  trace.tape().depend_on_literals();
  const TraceTape::Key key(TraceTape::Step::custom_rule, stops.size(), results.size());
  Answer answer{{}, outcome.builder};
  for (const Formula& value : trace.tape().step(key, used, make_results))
    answer.results.push_back(leaf_holding(trace, results[answer.results.size()], value));
  return answer;
}

/// The tangents among what a rule of `custom_jvp` gave, which may start with the function's value.
Formulas tangents_in(Trace& level, const Leaves& given, const Leaves& results) {
  refuse_generators("custom_jvp", given);
  if (given.size() != results.size() && given.size() != 2 * results.size()) {
    throw TraceError(
        text("custom_jvp: the result holds {} arrays, and the rule gives {}. Return the result's "
             "tangent, or a pair of the result and its tangent.",
             results.size(), given.size()));
  }
  Formulas tangents;
  for (const Leaf& result : results) {
    const Leaf& tangent = given[given.size() - results.size() + tangents.size()];
    if (shape_of_leaf(tangent) != shape_of_leaf(result)) {
      throw ShapeError(
          text("custom_jvp: array {} of the result has the shape {}, and its tangent {}.",
               tangents.size() + 1, to_string(shape_of_leaf(result)),
               to_string(shape_of_leaf(tangent))));
    }
    tangents.push_back(value_of_leaf(level, tangent));
  }
  return tangents;
}

/// Records the rule, and pulls the cotangents back through it to the arguments' tangents. The rule
/// is linear in those, so their values do not matter.
Outcome transposed_rule(const Leaves& arguments, const Leaves& cotangents, Body rule) {
  Trace& level = *Trace::current();
  Leaves given = arguments;
  Formulas marks;
  for (const Leaf& leaf : arguments) {
    marks.push_back(level.marked(level.zeros(type_of_leaf(leaf), shape_of_leaf(leaf)), false));
    given.push_back(leaf_holding(level, leaf, marks.back()));
  }
  const Formulas tangents = tangents_in(level, rule(given.data()).results.leaves, cotangents);
  Formulas inputs = marks;
  inputs.insert(inputs.end(), tangents.begin(), tangents.end());
  for (const Leaf& leaf : cotangents) inputs.push_back(value_of_leaf(level, leaf));

  const auto pull_back = [&] {
    Formulas sources = marks, outputs, seeds;
    std::erase_if(sources, [](const Formula& mark) { return !can_vary(mark->type); });
    for (auto seed = inputs.end() - std::ssize(tangents); const Formula& tangent : tangents) {
      const Formula& cotangent = *seed++;
      if (!can_vary(cotangent->type)) continue;
      outputs.push_back(convert(tangent, cotangent->type));
      seeds.push_back(cotangent);
    }
    if (!is_linear(outputs, sources)) {
      throw TraceError(
          "custom_jvp: its rule must be linear in the tangents, and must not compare them. If it "
          "passes them to a solver of your own, give that solver a custom_vjp.");
    }
    const Formulas found = backward(outputs, seeds, sources, {});
    Formulas gradients;
    for (auto next = found.begin(); const Formula& mark : marks)
      gradients.push_back(can_vary(mark->type) ? *next++ : zeros_like(mark));
    return gradients;
  };
  level.tape().depend_on_literals();
  const TraceTape::Key key(TraceTape::Step::transposed_rule, marks.size());
  Outcome outcome;
  for (const Formula& value : level.tape().step(key, inputs, pull_back)) {
    Leaves& gradients = outcome.results.leaves;
    gradients.push_back(leaf_holding(level, arguments[gradients.size()], value));
  }
  return outcome;
}

}  // namespace

Tensor without_derivative(const Formula& formula) {
  Trace* trace = Trace::current();
  return trace == nullptr
             ? evaluate(formula)
             : trace->holding(trace->marked(trace->resolve(formula), true), place_of(formula));
}

// Each order of derivative needs one more rule within a rule. That ends the recursion of a rule
// that calls its own function. A rule for tangents is transposed, which takes the rules of
// `custom_vjp` within it even at the first order.

Answer trace_custom(Flat& arguments, Body forward,
                    Callback<Outcome(const Leaf*, const Answer&)> backward) {
  TraceRoot& root = Trace::current()->root();
  if (root.differentiations > root.open_vjp_rules)
    return traced_with_rule("custom_vjp", root.open_vjp_rules, arguments, forward, backward);
  const Outcome outcome = forward(arguments.leaves.data());
  return {outcome.results.leaves, outcome.builder};
}

bool needs_jvp_rule() noexcept {
  if (Trace::current() == nullptr) return false;
  const TraceRoot& root = Trace::current()->root();
  return root.differentiations > root.open_jvp_rules + root.open_vjp_rules;
}

Answer trace_custom_jvp(Flat& arguments, Body forward, Body rule) {
  const auto reverse = [&](const Leaf* own, const Answer& cotangent) {
    return transposed_rule({own, own + arguments.leaves.size()}, cotangent.results, rule);
  };
  return traced_with_rule("custom_jvp", Trace::current()->root().open_jvp_rules, arguments, forward,
                          reverse);
}

}  // namespace weft::detail
