// Derivatives through control flow, and the nodes of several results that have none.
#include <algorithm>

#include "graph/indexing.hpp"
#include "passes/autodiff/backward.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Form = ControlFlow::Form;

void append(Formulas& list, const Formulas& more) {
  list.insert(list.end(), more.begin(), more.end());
}

template <class T>
std::vector<T> chosen(const std::vector<T>& all, const std::vector<std::size_t>& places) {
  std::vector<T> some;
  some.reserve(places.size());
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

Formula value_or_zeros(const Cotangent& cotangent, const Formula& model) {
  return convert(cotangent.value ? cotangent.value : zeros_like(model), sum_type(model->type));
}

/// A cotangent whose liveness nothing needs goes without a mask.
Liveness followed(const Cotangent& cotangent, Hazard beyond) {
  return beyond == Hazard::none ? Liveness() : cotangent.liveness();
}

/// A cotangent as a list of arrays, its value and then its masks, and the way back.
Formulas packed(const Cotangent& cotangent, const Formula& model, const MaskPorts& ports) {
  Formulas arrays{value_or_zeros(cotangent, model)};
  append(arrays, ports.masks_of(cotangent.liveness()));
  return arrays;
}
Cotangent unpacked(Formulas::const_iterator& next, const MaskPorts& ports) {
  const Formula& value = *next++;
  return {value, ports.read(next, value->shape)};
}

/// Each body runs again, beside its own backward sweep.
Cotangents through_branches(const BackwardStep& step, const ControlFlow& flow,
                            const Cotangents& cotangents) {
  const Formulas& own = flow.bodies[0].parameters;
  const auto wanted = places_where(0, own.size(), [&](std::size_t i) { return step.varies[i]; });
  const auto given = places_where(0, cotangents.size(),
                                  [&](std::size_t i) { return cotangents[i].value != nullptr; });
  Formulas parameters = own;
  Formulas operands = step.node->operands;
  operands.resize(own.size());
  Cotangents seeds;
  for (const Cotangent& cotangent : chosen(cotangents, given)) {
    const Formula& model = flow.bodies[0].results[given[seeds.size()]];
    const MaskPorts ports(model->type, model->shape, {cotangent.live});
    const Formulas arrays = packed(cotangent, cotangent.value, ports);
    const Formulas inside = parameters_like(arrays);
    append(operands, arrays);
    append(parameters, inside);
    auto next = inside.begin();
    seeds.push_back(unpacked(next, ports));
  }
  std::vector<Cotangents> by_body;
  by_body.reserve(flow.bodies.size());
  for (const Function& body : flow.bodies)
    by_body.push_back(backward(chosen(body.results, given), seeds, chosen(own, wanted),
                               chosen(step.beyond, wanted), step.sweep));

  ControlFlow reverse{flow.form, std::vector(by_body.size(), Function{parameters, {}})};
  std::vector<MaskPorts> exits;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    std::vector<Liveness> cases;
    cases.reserve(by_body.size());
    for (const Cotangents& found : by_body)
      cases.push_back(followed(found[i], step.beyond[wanted[i]]));
    const MaskPorts& ports = exits.emplace_back(own[wanted[i]]->type, own[wanted[i]]->shape, cases);
    for (std::size_t side = 0; side < by_body.size(); ++side)
      append(reverse.bodies[side].results, packed(by_body[side][i], own[wanted[i]], ports));
  }
  const Formula predicate = flow.form == Form::branch ? step.node->operands.back() : nullptr;
  const Formulas found = make_control(std::move(reverse), operands, predicate).results;
  Cotangents result(own.size());
  auto next = found.begin();
  for (std::size_t i = 0; i < wanted.size(); ++i) result[wanted[i]] = unpacked(next, exits[i]);
  return result;
}

/// One loop stacks what each iteration began with, and a second takes the iterations in reverse.
/// That one carries the cotangents of the states, and running sums of those of the constants.
class LoopReversal {
 public:
  LoopReversal(const BackwardStep& step, const ControlFlow& flow, Cotangents cotangents)
      : step_(step), flow_(flow), body_(flow.bodies[0]), cotangents_(std::move(cotangents)) {
    const Formulas& own = body_.parameters;
    const std::size_t fixed = flow.carried + flow.sliced;
    const auto varies = [&](std::size_t i) { return step.varies[i]; };
    cotangents_.resize(body_.results.size());
    states_ = varying_states();
    slices_ = places_where(flow.carried, fixed, varies);
    constants_ = places_where(fixed, own.size(), varies);
    stacks_ = places_where(flow.carried, cotangents_.size(),
                           [&](std::size_t i) { return cotangents_[i].value != nullptr; });
    // A state's cotangent goes round the loop, and so may meet anything in it or before it.
    beyond_ = step.beyond;
    std::fill_n(beyond_.begin(), flow.carried,
                std::max(step.sweep.hazard(*step.node, 0), std::ranges::max(step.beyond)));
  }

  Cotangents run() {
    slice_stacks();
    sweep_body();
    drop_unread_masks();
    const Formulas& own = body_.parameters;
    Function turn;
    Formulas operands;
    for (std::size_t k = 0; k < states_.size(); ++k) {
      const std::size_t i = states_[k];
      append(turn.parameters, state_parameters_[k]);
      append(operands, packed(cotangents_[i], own[i], state_ports_[k]));
      append(turn.results, packed(found_[i], own[i], state_ports_[k]));
    }
    std::vector<MaskPorts> exits;
    std::vector<std::size_t> sum_sizes;
    for (const std::size_t i : constants_) {
      const Formulas zeros = start_sum(zeros_like(own[i]));
      const Formulas sums = parameters_like(zeros);
      sum_sizes.push_back(sums.size());
      append(operands, zeros);
      append(turn.parameters, sums);
      append(turn.results, add_to_sum(sums, value_or_zeros(found_[i], own[i])));
      for (const Formula& mask : exits.emplace_back(exit_for(i)).masks_of(found_[i].liveness())) {
        operands.push_back(zeros_like(mask));
        turn.parameters.push_back(make_parameter(mask->type, mask->shape));
        turn.results.push_back(operate(Op::logical_or, turn.parameters.back(), mask));
      }
    }
    const std::size_t carried = operands.size();
    for (const std::size_t i : slices_)
      append(turn.results, packed(found_[i], own[i], exits.emplace_back(exit_for(i))));
    append(turn.parameters, stack_parameters_);
    append(turn.parameters, own);
    append(operands, stack_operands_);
    append(operands, history());
    const Formulas& given = step_.node->operands;
    operands.insert(operands.end(), given.begin() + static_cast<std::ptrdiff_t>(flow_.carried),
                    given.end());
    const std::size_t sliced = stack_operands_.size() + flow_.carried + flow_.sliced;
    const Formulas all =
        make_control({Form::repeat, {turn}, carried, sliced, flow_.count, !flow_.backward},
                     operands)
            .results;

    Cotangents result(own.size());
    auto next = all.begin();
    auto exit = exits.begin();
    for (std::size_t k = 0; k < states_.size(); ++k)
      result[states_[k]] = unpacked(next, state_ports_[k]);
    for (std::size_t k = 0; k < constants_.size(); ++k) {
      const Formula& model = own[constants_[k]];
      const Formulas sums(next, next + static_cast<std::ptrdiff_t>(sum_sizes[k]));
      next += std::ssize(sums);
      result[constants_[k]] = {finish_sum(sums, model->type), exit++->read(next, model->shape)};
    }
    for (const std::size_t i : slices_) result[i] = unpacked(next, *exit++);
    return result;
  }

 private:
  MaskPorts exit_for(std::size_t i) const {
    return {
        body_.parameters[i]->type, body_.parameters[i]->shape, {followed(found_[i], beyond_[i])}};
  }

  /// Each iteration takes one slice of the cotangent of a stacked result, and of its masks.
  void slice_stacks() {
    for (const Cotangent& whole : chosen(cotangents_, stacks_)) {
      const Type type = body_.results[stacks_[stack_seeds_.size()]]->type;
      const MaskPorts ports(type, whole.value->shape, {whole.live});
      Formulas slices;
      for (const Formula& array : packed(whole, whole.value, ports)) {
        const Shape slice = taken_shape(array->shape, {}, 0);
        stack_operands_.push_back(broadcast(array, extended({flow_.count}, slice), "grad"));
        slices.push_back(make_parameter(array->type, slice));
      }
      append(stack_parameters_, slices);
      auto next = slices.cbegin();
      stack_seeds_.push_back(unpacked(next, ports));
    }
  }

  /// The states carry masks only if they need them. It begins with those that the last iteration
  /// needs, and sweeps again while the body gives a liveness that they cannot hold.
  void sweep_body() {
    const Formulas& own = body_.parameters;
    std::vector<std::size_t> targets = states_;
    for (const auto* more : {&constants_, &slices_})
      targets.insert(targets.end(), more->begin(), more->end());
    Formulas outputs = chosen(body_.results, states_);
    append(outputs, chosen(body_.results, stacks_));
    std::vector<std::vector<Liveness>> cases(states_.size());
    found_ = cotangents_;
    for (bool is_first = true;; is_first = false) {
      std::vector<MaskPorts> ports;
      for (std::size_t k = 0; k < states_.size(); ++k) {
        cases[k].push_back(followed(found_[states_[k]], beyond_[states_[k]]));
        ports.emplace_back(own[states_[k]]->type, own[states_[k]]->shape, cases[k]);
      }
      if (!is_first && ports == state_ports_) return;
      state_ports_ = std::move(ports);
      state_parameters_.clear();
      Cotangents seeds;
      for (std::size_t k = 0; k < states_.size(); ++k) {
        const Formulas inside = parameters_like(packed({}, own[states_[k]], state_ports_[k]));
        state_parameters_.push_back(inside);
        auto next = inside.begin();
        seeds.push_back(unpacked(next, state_ports_[k]));
      }
      seeds.insert(seeds.end(), stack_seeds_.begin(), stack_seeds_.end());
      const Cotangents found =
          backward(outputs, seeds, chosen(own, targets), chosen(beyond_, targets), step_.sweep);
      found_.assign(own.size(), {});
      for (std::size_t k = 0; k < targets.size(); ++k) found_[targets[k]] = found[k];
    }
  }

  /// A state's masks that no iteration reads need only tell what the first iteration leaves.
  void drop_unread_masks() {
    if (std::ranges::all_of(state_parameters_, [](const Formulas& it) { return it.size() == 1; }))
      return;
    const Formulas& own = body_.parameters;
    Formulas roots;
    for (std::size_t i = 0; i < own.size(); ++i)
      append(roots, packed(found_[i], own[i], exit_for(i)));
    const Formulas read = free_parameters(roots, {});
    for (std::size_t k = 0; k < states_.size(); ++k) {
      const std::size_t i = states_[k];
      Formulas& parameters = state_parameters_[k];
      if (std::find_first_of(parameters.begin() + 1, parameters.end(), read.begin(), read.end()) !=
          parameters.end())
        continue;
      state_ports_[k] =
          MaskPorts(own[i]->type, own[i]->shape, {followed(found_[i], step_.beyond[i])});
      cotangents_[i].live = Liveness::dead();
      parameters.resize(1);
      append(parameters, parameters_like(state_ports_[k].masks_of(Liveness::dead())));
    }
  }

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
  Cotangents cotangents_;
  // Places among the parameters, and for `stacks_` among the results.
  std::vector<std::size_t> states_, slices_, constants_, stacks_;
  std::vector<Hazard> beyond_;  ///< by parameter
  Cotangents found_;            ///< by parameter, for one iteration
  std::vector<MaskPorts> state_ports_;
  std::vector<Formulas> state_parameters_;  ///< the value and the masks of each
  Formulas stack_parameters_, stack_operands_;
  Cotangents stack_seeds_;
};

}  // namespace

Cotangents through_multi_output(const BackwardStep& step, Cotangents cotangents) {
  if (step.node->as<node::Custom>() != nullptr) return through_custom(step, cotangents);
  if (const auto* user = step.node->as<node::UserKernel>())
    throw TraceError(
        text("grad: {} has no derivative. Give it one with custom_vjp.", user->launch->label));
  const ControlFlow& flow = *step.node->as<node::Control>()->flow;
  if (flow.form == Form::while_loop)
    throw TraceError(
        "grad: a loop whose count depends on data has no derivative. Use repeat_n with a plain "
        "count.");
  if (flow.form == Form::repeat && flow.count == 0) {
    cotangents.resize(flow.carried);
    return cotangents;
  }
  if (flow.form == Form::repeat) return LoopReversal(step, flow, std::move(cotangents)).run();
  return through_branches(step, flow, cotangents);
}

}  // namespace weft::detail
