// Traces a function that has a user-defined derivative.
#include <utility>

#include "frontend/jit/leaves.hpp"
#include "passes/autodiff/linearity.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// While it lasts, custom rules are ignored, so that a rule can call its own function.
class NoRules {
 public:
  explicit NoRules(TraceRoot& root)
      : root_(root), before_(std::exchange(root.differentiations, 0)) {}
  NoRules(const NoRules&) = delete;
  NoRules& operator=(const NoRules&) = delete;
  ~NoRules() { root_.differentiations = before_; }

 private:
  TraceRoot& root_;
  int before_;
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

void refuse_generators(const Leaves& leaves) {
  for (const Leaf& leaf : leaves) {
    if (leaf.generator)
      throw TraceError(
          "custom_vjp: its functions cannot take or give a Generator. Draw outside, and pass the "
          "draws.");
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

}  // namespace

Tensor without_derivative(const Formula& formula) {
  Trace* trace = Trace::current();
  return trace == nullptr
             ? evaluate(formula)
             : trace->holding(trace->marked(trace->resolve(formula), true), place_of(formula));
}

Answer trace_custom(Flat& arguments, Body forward,
                    Callback<Outcome(const Leaf*, const Answer&)> backward) {
  Trace& trace = *Trace::current();
  refuse_generators(arguments.leaves);
  Formulas inputs;
  Formulas stops;
  Leaves given;
  for (const Leaf& leaf : arguments.leaves)
    given.push_back(leaf_holding(
        trace, leaf,
        stops.emplace_back(trace.marked(inputs.emplace_back(value_of_leaf(trace, leaf)), true))));
  const Outcome outcome = forward(given.data());
  const Leaves& results = outcome.results.leaves;
  refuse_generators(results);

  CustomRule rule{results.size(), {}};
  Formulas& parameters = rule.backward.parameters;
  Formulas cotangents;
  Trace::Imports imports;
  {
    const NoRules plain(trace.root());
    Trace level(imports);
    const Leaves own = parameters_for(level, arguments.leaves, parameters);
    const Outcome reverse =
        backward(own.data(), {parameters_for(level, results, cotangents), outcome.builder});
    if (!level.changed.empty())
      throw TraceError("custom_vjp: its backward function changes an array that it captures.");
    refuse_generators(reverse.results.leaves);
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

}  // namespace weft::detail
