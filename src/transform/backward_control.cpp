// Derivatives through control flow, custom rules and users' kernels.
#include <algorithm>

#include "base/text.hpp"
#include "transform/backward.hpp"

namespace weft::detail {
namespace {

using Form = ControlFlow::Form;

void append(Formulas& list, const Formulas& more) {
  list.insert(list.end(), more.begin(), more.end());
}

Formulas chosen(const Formulas& all, const std::vector<std::size_t>& places) {
  Formulas some;
  for (const std::size_t place : places) some.push_back(all[place]);
  return some;
}

Formulas parameters_like(const Formulas& models) {
  Formulas made;
  for (const Formula& model : models) made.push_back(make_parameter(model->type, model->shape));
  return made;
}

/// The places from `begin` to `end` at which the test holds.
template <class Test>
std::vector<std::size_t> places_where(std::size_t begin, std::size_t end, const Test& test) {
  std::vector<std::size_t> places;
  for (std::size_t i = begin; i < end; ++i) {
    if (test(i)) places.push_back(i);
  }
  return places;
}

/// Each body runs again, beside its own backward sweep.
Formulas through_branches(const BackwardStep& step, const ControlFlow& flow,
                          const Formulas& cotangents) {
  const Formulas& own = flow.bodies[0].parameters;
  const auto wanted = places_where(0, own.size(), [&](std::size_t i) { return step.varies[i]; });
  const auto given =
      places_where(0, cotangents.size(), [&](std::size_t i) { return cotangents[i] != nullptr; });
  const Formulas seeds = parameters_like(chosen(cotangents, given));
  Formulas parameters = own;
  append(parameters, seeds);
  ControlFlow reverse{flow.form, {}};
  for (const Function& body : flow.bodies)
    reverse.bodies.push_back({parameters, backward(chosen(body.results, given), seeds,
                                                   chosen(own, wanted), step.fields)});
  Formulas operands = step.node->operands;
  operands.resize(own.size());
  append(operands, chosen(cotangents, given));
  const Formula predicate = flow.form == Form::branch ? step.node->operands.back() : nullptr;
  const Formulas found = make_control(std::move(reverse), operands, predicate).results;
  Formulas result(own.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) result[wanted[i]] = found[i];
  return result;
}

/// One loop stacks what each turn began with, and a second takes the turns in reverse.
class LoopReversal {
 public:
  LoopReversal(const BackwardStep& step, const ControlFlow& flow, Formulas cotangents)
      : step_(step), flow_(flow), body_(flow.bodies[0]), cotangents_(std::move(cotangents)) {
    const Formulas& own = body_.parameters;
    const std::size_t fixed = flow.carried + flow.sliced;
    const auto varies = [&](std::size_t i) { return step.varies[i]; };
    cotangents_.resize(body_.results.size());
    states_ = varying_states();
    slices_ = places_where(flow.carried, fixed, varies);
    constants_ = places_where(fixed, own.size(), varies);
    stacks_ = places_where(flow.carried, cotangents_.size(),
                           [&](std::size_t i) { return cotangents_[i] != nullptr; });
  }

  Formulas run() const {
    const Formulas& own = body_.parameters;
    const Formulas state_seeds = parameters_like(chosen(own, states_));
    const Formulas sums = parameters_like(chosen(own, constants_));
    const Formulas stack_seeds = parameters_like(chosen(body_.results, stacks_));
    // The results of the reverse loop, and what they are the cotangents of.
    std::vector<std::size_t> targets = states_;
    for (const auto* more : {&constants_, &slices_})
      targets.insert(targets.end(), more->begin(), more->end());
    Formulas outputs = chosen(body_.results, states_);
    append(outputs, chosen(body_.results, stacks_));
    Formulas seeds = state_seeds;
    append(seeds, stack_seeds);
    Function turn{state_seeds, backward(outputs, seeds, chosen(own, targets), step_.fields)};
    for (std::size_t i = 0; i < sums.size(); ++i)
      turn.results[states_.size() + i] =
          step_.fields.sum(sums[i], turn.results[states_.size() + i]);
    for (const Formulas* more : {&sums, &stack_seeds, &own}) append(turn.parameters, *more);

    const Formulas found = make_control({Form::repeat,
                                         {turn},
                                         states_.size() + sums.size(),
                                         stacks_.size() + flow_.carried + flow_.sliced,
                                         flow_.count,
                                         !flow_.backward},
                                        operands())
                               .results;
    Formulas result(own.size());
    for (std::size_t i = 0; i < targets.size(); ++i) result[targets[i]] = found[i];
    return result;
  }

 private:
  /// Those that vary at the start, and those that come to in some turn.
  std::vector<std::size_t> varying_states() const {
    const Formulas order = in_order(body_.results);
    std::vector<bool> varies = step_.varies;
    const auto holds = [&](std::size_t i) -> bool { return varies[i]; };
    for (std::vector<bool> before; before != varies;) {
      before = varies;
      const auto reached =
          varying_with(chosen(body_.parameters, places_where(0, varies.size(), holds)), order);
      for (std::size_t i = 0; i < flow_.carried; ++i)
        varies[i] = varies[i] || reached.contains(body_.results[i].get());
    }
    return places_where(0, flow_.carried, holds);
  }

  Formulas operands() const {
    const Formulas& given = step_.node->operands;
    Formulas all;
    for (const std::size_t i : states_)
      all.push_back(cotangents_[i] ? cotangents_[i] : zeros_like(given[i]));
    for (const std::size_t i : constants_) all.push_back(zeros_like(given[i]));
    append(all, chosen(cotangents_, stacks_));
    append(all, history());
    all.insert(all.end(), given.begin() + static_cast<std::ptrdiff_t>(flow_.carried), given.end());
    return all;
  }

  Formulas history() const {
    ControlFlow again = flow_;
    Function& turn = again.bodies[0];
    turn.effects.clear();
    turn.results.resize(flow_.carried);
    for (std::size_t i = 0; i < flow_.carried; ++i) turn.results.push_back(turn.parameters[i]);
    const Formulas all = make_control(std::move(again), step_.node->operands).results;
    return {all.begin() + static_cast<std::ptrdiff_t>(flow_.carried), all.end()};
  }

  const BackwardStep& step_;
  const ControlFlow& flow_;
  const Function& body_;
  Formulas cotangents_;
  // Places among the parameters, and for `stacks_` among the results.
  std::vector<std::size_t> states_, slices_, constants_, stacks_;
};

Formulas through_custom(const BackwardStep& step, const CustomRule& rule,
                        const Formulas& cotangents) {
  const Formulas& operands = step.node->operands;
  const auto results = static_cast<std::ptrdiff_t>(rule.results);
  if (std::count(step.varies.begin(), step.varies.begin() + results, true) > 0) {
    throw TraceError(
        "custom_vjp: its function captures an array that is being differentiated. Pass that array "
        "as an argument.");
  }
  Formulas arguments(operands.begin() + results, operands.end());
  for (std::size_t i = 0; i < rule.results; ++i)
    arguments.push_back(i < cotangents.size() && cotangents[i] ? cotangents[i]
                                                               : zeros_like(operands[i]));
  Formulas given(rule.results);
  append(given, substituted(rule.backward.results, rule.backward.parameters, arguments));
  return given;
}

}  // namespace

Formulas through_bundle(const BackwardStep& step, Formulas cotangents) {
  if (const auto* custom = step.node->as<node::Custom>())
    return through_custom(step, *custom->rule, cotangents);
  if (const auto* user = step.node->as<node::UserKernel>())
    throw TraceError(
        text("grad: {} has no derivative. Give it one with custom_vjp.", user->launch->label));
  if (const auto* routine = step.node->as<Factoring>())
    throw Unsupported(text("grad: Weft has no derivative of {}{}. Give it one with custom_vjp.",
                           routine->name(),
                           routine->kind == Factoring::Kind::lu    ? ", det or slogdet"
                           : routine->kind >= Factoring::Kind::svd ? ", or of what uses it"
                                                                   : ""));
  const ControlFlow& flow = *step.node->as<node::Control>()->flow;
  if (flow.form == Form::while_loop)
    throw TraceError(
        "grad: a loop whose count depends on data has no derivative. Use repeat_n with a plain "
        "count.");
  if (flow.form == Form::repeat) return LoopReversal(step, flow, std::move(cotangents)).run();
  return through_branches(step, flow, cotangents);
}

}  // namespace weft::detail
