// Derivatives through control flow, and errors for the multi-output nodes that have none.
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
std::vector<T> chosen(const std::vector<T>& all, const std::vector<std::size_t>& indices) {
  std::vector<T> some;
  some.reserve(indices.size());
  for (const std::size_t index : indices) some.push_back(all[index]);
  return some;
}

Formulas parameters_like(const Formulas& models) {
  Formulas made;
  for (const Formula& model : models) made.push_back(make_parameter(model->type, model->shape));
  return made;
}

/// The indices from `begin` to `end` at which the test holds.
template <class Test>
std::vector<std::size_t> indices_where(std::size_t begin, std::size_t end, const Test& test) {
  std::vector<std::size_t> indices;
  for (std::size_t i = begin; i < end; ++i) {
    if (test(i)) indices.push_back(i);
  }
  return indices;
}

Formula value_or_zeros(const Cotangent& cotangent, const Formula& model) {
  return convert(cotangent.value ? cotangent.value : zeros_like(model), sum_type(model->type));
}

/// A cotangent that will meet no hazard needs no mask.
Liveness followed(const Cotangent& cotangent, Hazard beyond) {
  return beyond == Hazard::none ? Liveness() : cotangent.liveness();
}

/// A cotangent as a list of arrays: its value, and then its masks. `from_masks` is the inverse.
Formulas with_masks(const Cotangent& cotangent, const Formula& model, const MaskPorts& ports) {
  Formulas arrays{value_or_zeros(cotangent, model)};
  append(arrays, ports.masks_of(cotangent.liveness()));
  return arrays;
}
Cotangent from_masks(Formulas::const_iterator& next, const MaskPorts& ports) {
  const Formula& value = *next++;
  return {value, ports.read(next, value->shape)};
}

/// Each body is recomputed together with its own backward sweep.
Cotangents through_branches(const BackwardStep& step, const ControlFlow& flow,
                            const Cotangents& cotangents) {
  const Formulas& inputs = flow.bodies[0].parameters;
  const auto wanted =
      indices_where(0, inputs.size(), [&](std::size_t i) { return step.varies[i]; });
  const auto given = indices_where(0, cotangents.size(),
                                   [&](std::size_t i) { return cotangents[i].value != nullptr; });
  Formulas parameters = inputs;
  Formulas operands = step.node->operands;
  operands.resize(inputs.size());
  Cotangents seeds;
  for (const Cotangent& cotangent : chosen(cotangents, given)) {
    const Formula& model = flow.bodies[0].results[given[seeds.size()]];
    const MaskPorts ports(model->type, model->shape, {cotangent.live});
    const Formulas arrays = with_masks(cotangent, cotangent.value, ports);
    const Formulas inside = parameters_like(arrays);
    append(operands, arrays);
    append(parameters, inside);
    auto next = inside.begin();
    seeds.push_back(from_masks(next, ports));
  }
  std::vector<Cotangents> by_body;
  by_body.reserve(flow.bodies.size());
  for (const Function& body : flow.bodies)
    by_body.push_back(backward(chosen(body.results, given), seeds, chosen(inputs, wanted),
                               chosen(step.beyond, wanted), step.sweep));

  ControlFlow reverse{flow.form, std::vector(by_body.size(), Function{parameters, {}})};
  std::vector<MaskPorts> exits;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    std::vector<Liveness> cases;
    cases.reserve(by_body.size());
    for (const Cotangents& found : by_body)
      cases.push_back(followed(found[i], step.beyond[wanted[i]]));
    const MaskPorts& ports =
        exits.emplace_back(inputs[wanted[i]]->type, inputs[wanted[i]]->shape, cases);
    for (std::size_t side = 0; side < by_body.size(); ++side)
      append(reverse.bodies[side].results, with_masks(by_body[side][i], inputs[wanted[i]], ports));
  }
  const Formula predicate = flow.form == Form::branch ? step.node->operands.back() : nullptr;
  const Formulas found = make_control(std::move(reverse), operands, predicate).results;
  Cotangents result(inputs.size());
  auto next = found.begin();
  for (std::size_t i = 0; i < wanted.size(); ++i) result[wanted[i]] = from_masks(next, exits[i]);
  return result;
}

/// A first loop records the state at the start of each iteration, and a second runs the iterations
/// in reverse. The second carries the cotangents of the states, and running sums of those of the
/// loop invariants.
class LoopReversal {
 public:
  LoopReversal(const BackwardStep& step, const ControlFlow& flow, Cotangents cotangents)
      : step_(step), flow_(flow), body_(flow.bodies[0]), cotangents_(std::move(cotangents)) {
    const Formulas& inputs = body_.parameters;
    const std::size_t fixed = flow.carried + flow.sliced;
    const auto varies = [&](std::size_t i) { return step.varies[i]; };
    cotangents_.resize(body_.results.size());
    states_ = varying_states();
    slices_ = indices_where(flow.carried, fixed, varies);
    constants_ = indices_where(fixed, inputs.size(), varies);
    stacks_ = indices_where(flow.carried, cotangents_.size(),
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
    const Formulas& inputs = body_.parameters;
    Function iteration;
    Formulas operands;
    for (std::size_t k = 0; k < states_.size(); ++k) {
      const std::size_t i = states_[k];
      append(iteration.parameters, state_parameters_[k]);
      append(operands, with_masks(cotangents_[i], inputs[i], state_ports_[k]));
      append(iteration.results, with_masks(found_[i], inputs[i], state_ports_[k]));
    }
    std::vector<MaskPorts> exits;
    std::vector<std::size_t> sum_sizes;
    for (const std::size_t i : constants_) {
      const Formulas zeros = start_sum(zeros_like(inputs[i]));
      const Formulas sums = parameters_like(zeros);
      sum_sizes.push_back(sums.size());
      append(operands, zeros);
      append(iteration.parameters, sums);
      append(iteration.results, add_to_sum(sums, value_or_zeros(found_[i], inputs[i])));
      for (const Formula& mask : exits.emplace_back(exit_for(i)).masks_of(found_[i].liveness())) {
        operands.push_back(zeros_like(mask));
        iteration.parameters.push_back(make_parameter(mask->type, mask->shape));
        iteration.results.push_back(operate(Op::logical_or, iteration.parameters.back(), mask));
      }
    }
    const std::size_t carried = operands.size();
    for (const std::size_t i : slices_)
      append(iteration.results, with_masks(found_[i], inputs[i], exits.emplace_back(exit_for(i))));
    append(iteration.parameters, stack_parameters_);
    append(iteration.parameters, inputs);
    append(operands, stack_operands_);
    append(operands, history(free_parameters(iteration.results, {})));
    const Formulas& given = step_.node->operands;
    operands.insert(operands.end(), given.begin() + static_cast<std::ptrdiff_t>(flow_.carried),
                    given.end());
    const std::size_t sliced = stack_operands_.size() + flow_.carried + flow_.sliced;
    const Formulas all =
        make_control({Form::repeat, {iteration}, carried, sliced, flow_.count, !flow_.backward},
                     operands)
            .results;

    Cotangents result(inputs.size());
    auto next = all.begin();
    auto exit = exits.begin();
    for (std::size_t k = 0; k < states_.size(); ++k)
      result[states_[k]] = from_masks(next, state_ports_[k]);
    for (std::size_t k = 0; k < constants_.size(); ++k) {
      const Formula& model = inputs[constants_[k]];
      const Formulas sums(next, next + static_cast<std::ptrdiff_t>(sum_sizes[k]));
      next += std::ssize(sums);
      result[constants_[k]] = {finish_sum(sums, model->type), exit++->read(next, model->shape)};
    }
    for (const std::size_t i : slices_) result[i] = from_masks(next, *exit++);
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
      for (const Formula& array : with_masks(whole, whole.value, ports)) {
        const Shape slice = taken_shape(array->shape, {}, 0);
        stack_operands_.push_back(broadcast(array, extended({flow_.count}, slice), "grad"));
        slices.push_back(make_parameter(array->type, slice));
      }
      append(stack_parameters_, slices);
      auto next = slices.cbegin();
      stack_seeds_.push_back(from_masks(next, ports));
    }
  }

  /// The states carry masks only if they need them. This starts with the masks that the last
  /// iteration needs, and sweeps the body again for as long as it gives a liveness that they cannot
  /// hold.
  void sweep_body() {
    const Formulas& inputs = body_.parameters;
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
        ports.emplace_back(inputs[states_[k]]->type, inputs[states_[k]]->shape, cases[k]);
      }
      if (!is_first && ports == state_ports_) return;
      state_ports_ = std::move(ports);
      state_parameters_.clear();
      Cotangents seeds;
      for (std::size_t k = 0; k < states_.size(); ++k) {
        const Formulas inside =
            parameters_like(with_masks({}, inputs[states_[k]], state_ports_[k]));
        state_parameters_.push_back(inside);
        auto next = inside.begin();
        seeds.push_back(from_masks(next, state_ports_[k]));
      }
      seeds.insert(seeds.end(), stack_seeds_.begin(), stack_seeds_.end());
      const Cotangents found =
          backward(outputs, seeds, chosen(inputs, targets), chosen(beyond_, targets), step_.sweep);
      found_.assign(inputs.size(), {});
      for (std::size_t k = 0; k < targets.size(); ++k) found_[targets[k]] = found[k];
    }
  }

  /// If no iteration reads a state's masks, they need only hold what the first iteration leaves.
  void drop_unread_masks() {
    if (std::ranges::all_of(state_parameters_,
                            [](const Formulas& arrays) { return arrays.size() == 1; }))
      return;
    const Formulas& inputs = body_.parameters;
    Formulas roots;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      append(roots, with_masks(found_[i], inputs[i], exit_for(i)));
    const Formulas read = free_parameters(roots, {});
    for (std::size_t k = 0; k < states_.size(); ++k) {
      const std::size_t i = states_[k];
      Formulas& parameters = state_parameters_[k];
      if (std::find_first_of(parameters.begin() + 1, parameters.end(), read.begin(), read.end()) !=
          parameters.end())
        continue;
      state_ports_[k] =
          MaskPorts(inputs[i]->type, inputs[i]->shape, {followed(found_[i], step_.beyond[i])});
      cotangents_[i].live = Liveness::dead();
      parameters.resize(1);
      append(parameters, parameters_like(state_ports_[k].masks_of(Liveness::dead())));
    }
  }

  /// The states that vary at the start, or come to vary in some iteration.
  std::vector<std::size_t> varying_states() const {
    const Formulas order = in_order(body_.results);
    std::vector<bool> varies = step_.varies;
    const auto holds = [&](std::size_t i) -> bool { return varies[i]; };
    for (std::vector<bool> before; before != varies;) {
      before = varies;
      const auto reached =
          varying_with(chosen(body_.parameters, indices_where(0, varies.size(), holds)), order);
      for (std::size_t i = 0; i < flow_.carried; ++i)
        varies[i] = varies[i] || reached.contains(body_.results[i].get());
    }
    return indices_where(0, flow_.carried, holds);
  }

  /// Each state's values at the start of all iterations. Those that are not among the `needed`
  /// parameters, such as an array that the loop only fills, are not stored, and are given as zeros.
  Formulas history(const Formulas& needed) const {
    const Formulas& inputs = body_.parameters;
    const std::vector<std::size_t> stored = indices_where(
        0, flow_.carried, [&](std::size_t i) { return std::ranges::count(needed, inputs[i]) > 0; });
    ControlFlow again = flow_;
    Function& iteration = again.bodies[0];
    iteration.effects.clear();
    iteration.results.resize(flow_.carried);
    append(iteration.results, chosen(inputs, stored));
    const Formulas all = make_control(std::move(again), step_.node->operands).results;
    Formulas stacks;
    for (std::size_t i = 0; i < flow_.carried; ++i)
      stacks.push_back(zeros_of(inputs[i]->type, extended({flow_.count}, inputs[i]->shape)));
    for (std::size_t k = 0; k < stored.size(); ++k) stacks[stored[k]] = all[flow_.carried + k];
    return stacks;
  }

  const BackwardStep& step_;
  const ControlFlow& flow_;
  const Function& body_;
  Cotangents cotangents_;
  // Indices into the parameters; for `stacks_`, into the results.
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
