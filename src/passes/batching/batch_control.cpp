// Batches branches and loops.
//
// If the replicas agree on the condition, the control flow stays, and only its bodies are batched.
// Otherwise a body runs for all replicas under a mask, and the inactive ones keep their state.
#include <algorithm>

#include "graph/dense_views.hpp"
#include "graph/term.hpp"
#include "passes/batching/batching.hpp"

namespace weft::detail {
namespace {

using ControlForm = ControlFlow::Form;

Formula any_replica(const Formula& flags) {
  return reshape(reduce(Reduction::any, flags, std::nullopt, 0), {});
}

Formula within(const Formula& active, const Formula& flags) {
  return active ? operate(Op::logical_and, active, flags) : flags;
}

/// The writes to parts of `old` that make `next`, applied to `made` for the active replicas alone.
/// Null if `next` is not made by such writes. A loop that fills a history then still updates it in
/// place.
Formula with_masked_writes(const Formula& active, const Formula& next, const Formula& old,
                           Formula made) {
  Formulas chain;
  for (Formula link = next; link != old;) {
    const bool scatters = link->as<node::Scatter>() != nullptr;
    if (!scatters && link->as<node::Update>() == nullptr && link->as<node::Reshape>() == nullptr)
      return nullptr;
    if (link->shape.empty() || link->shape[0] != active->shape[0]) return nullptr;
    link = chain.emplace_back(link)->operands[scatters ? 2 : 0];
  }
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const Formulas& in = (*link)->operands;
    if (const auto* update = (*link)->as<node::Update>()) {
      const IndexMap::Source& first = update->map.sources[0];
      if (first.step != 1 || first.axis != 0 || in[1]->shape[0] != active->shape[0]) return nullptr;
      const Replicas kept{reindex(made, update->map), true};
      const Formula view = scatter_into_view(**link).view;
      const Formula masked = view ? with_masked_writes(active, in[1], view, kept.value) : nullptr;
      made =
          remade(*link, {made, masked ? masked : chosen_by_replica(active, {in[1], true}, kept)});
    } else if (const auto* scatter = (*link)->as<node::Scatter>()) {
      if (scatter->axis == 0) return nullptr;
      const Replicas nowhere{scalar(-1, Type::i64, "vmap")};
      made = remade(*link, {in[0], chosen_by_replica(active, {in[1], true}, nowhere), made});
    } else {
      made = remade(*link, {made});
    }
  }
  return made;
}

/// Each replica's state after a body that only the active ones run.
Formula advanced_where(const Formula& active, const Replicas& next, const Replicas& old) {
  const Formula masked = next.is_batched && old.is_batched
                             ? with_masked_writes(active, next.value, old.value, old.value)
                             : nullptr;
  return masked ? masked : chosen_by_replica(active, next, old);
}

/// Whether a body may be computed although no replica takes it: it cannot fail, print or loop, and
/// its formulas can fuse with the choice that follows them.
bool is_plain_arithmetic(const Function& body) {
  return body.effects.empty() &&
         std::ranges::none_of(in_order(body.results), [](const Formula& it) {
           return is_multi_output(*it) || it->as<node::Primitive>() != nullptr ||
                  it->as<node::Check>() != nullptr;
         });
}

/// The parameters of a new Control node, and the operands that they stand for.
struct ControlInputs {
  Formula add(const Formula& operand, const Shape& shape) {
    operands.push_back(operand);
    return parameters.emplace_back(make_parameter(operand->type, shape));
  }
  Formula add(const Formula& operand) { return operand ? add(operand, operand->shape) : nullptr; }
  Replicas add(const Replicas& operand) { return {add(operand.value), operand.is_batched}; }

  Formulas parameters;
  Formulas operands;
};

class ControlBatching {
 public:
  ControlBatching(const BatchStep& step, std::vector<bool> is_used)
      : step_(step),
        flow_(*step.node->as<node::Control>()->flow),
        count_(step.count),
        is_used_(std::move(is_used)) {
    for (std::size_t i = 0; i < flow_.bodies[0].parameters.size(); ++i)
      arguments_.push_back({step.operands[i], step.is_batched[i]});
    is_used_.resize(flow_.bodies[0].results.size());
  }

  BatchedResults run() {
    if (flow_.form == ControlForm::branch && step_.is_batched.back()) return diverging_branches();
    std::vector<BatchedResults> bodies;
    ControlInputs inputs;
    // A state that is batched at the end of a body must be so at its start.
    do {
      inputs = {};
      const ReplicasList inside = sliced_arguments(inputs);
      const Formula active = inputs.add(step_.active);
      bodies.clear();
      for (const Function& body : flow_.bodies)
        bodies.push_back(batched_call(body, inside, count_, active));
    } while (widens_state(bodies));
    if (flow_.form == ControlForm::while_loop && bodies[1].results[0].is_batched)
      return diverging_loop();
    return uniform(inputs, bodies);
  }

 private:
  bool is_test(std::size_t body) const {
    return flow_.form == ControlForm::while_loop && body == 1;
  }
  bool is_batched_in_any(const std::vector<BatchedResults>& bodies, std::size_t result) const {
    return bodies[0].results[result].is_batched ||
           (flow_.form == ControlForm::branch && bodies[1].results[result].is_batched);
  }

  /// A loop slices its operands along their first axis, so the replicas' axis comes second.
  ReplicasList sliced_arguments(ControlInputs& inputs) const {
    ReplicasList inside;
    for (const Replicas& argument : arguments_) {
      if (inside.size() < flow_.carried || inside.size() >= flow_.carried + flow_.sliced) {
        inside.push_back(inputs.add(argument));
        continue;
      }
      const Formula all =
          argument.is_batched ? with_first_axes_swapped(argument.value) : argument.value;
      inside.push_back({inputs.add(all, taken_shape(all->shape, {}, 0)), argument.is_batched});
    }
    return inside;
  }
  static Formula with_first_axes_swapped(const Formula& x) {
    return reindex(x, swap_axes_map(x->shape, 0, 1));
  }

  bool widens_state(const std::vector<BatchedResults>& bodies) {
    bool has_widened = false;
    for (std::size_t i = 0; i < flow_.carried; ++i) {
      if (arguments_[i].is_batched || !is_batched_in_any(bodies, i)) continue;
      arguments_[i] = {arguments_[i].stacked(count_), true};
      has_widened = true;
    }
    return has_widened;
  }

  BatchedResults uniform(const ControlInputs& inputs,
                         const std::vector<BatchedResults>& bodies) const {
    const auto is_batched = [&](std::size_t i) {
      return i < flow_.carried ? arguments_[i].is_batched : is_batched_in_any(bodies, i);
    };
    ControlFlow flow = flow_;
    for (std::size_t k = 0; k < bodies.size(); ++k) {
      Function& body = flow.bodies[k] = {inputs.parameters, {}, bodies[k].effects};
      for (const Replicas& result : bodies[k].results) {
        const bool stacks = !is_test(k) && is_batched(body.results.size());
        body.results.push_back(stacks ? result.stacked(count_) : result.value);
      }
    }
    const Controlled control = make_control(
        flow, inputs.operands, flow.form == ControlForm::branch ? step_.operands.back() : nullptr);
    BatchedResults made{{}, effects_of(control)};
    for (std::size_t i = 0; i < control.results.size(); ++i) {
      const bool is_history =
          flow.form == ControlForm::repeat && i >= flow.carried && is_batched(i);
      made.results.push_back(
          {is_history ? with_first_axes_swapped(control.results[i]) : control.results[i],
           is_batched(i)});
    }
    return made;
  }

  static Formulas effects_of(const Controlled& control) {
    return control.node->as<node::Control>()->flow->has_effects() ? Formulas{control.node}
                                                                  : Formulas{};
  }

  /// The first side runs for its replicas, and then the second for the others.
  BatchedResults diverging_branches() {
    const Formula& predicate = step_.operands.back();
    const BatchedResults first = one_side(flow_.bodies[0], within(step_.active, predicate));
    BatchedResults made =
        one_side(flow_.bodies[1], within(step_.active, operate(Op::logical_not, predicate)));
    for (std::size_t i = flow_.carried; i < made.results.size(); ++i)
      made.results[i] = {chosen_by_replica(predicate, first.results[i], made.results[i]), true};
    made.effects.insert(made.effects.begin(), first.effects.begin(), first.effects.end());
    return made;
  }

  /// Updates the state in `arguments_`. The other results are meaningful only for active replicas.
  BatchedResults one_side(const Function& body, const Formula& active) {
    const BatchedResults made = is_plain_arithmetic(body) ? under_mask(body, arguments_, active)
                                                          : if_any_is_active(body, active);
    std::copy_n(made.results.begin(), flow_.carried, arguments_.begin());
    return made;
  }

  BatchedResults under_mask(const Function& body, const ReplicasList& arguments,
                            const Formula& active) const {
    BatchedResults made = batched_call(body, arguments, count_, active);
    for (std::size_t i = 0; i < flow_.carried; ++i) {
      if (body.results[i] != body.parameters[i])
        made.results[i] = {advanced_where(active, made.results[i], arguments[i]), true};
    }
    return made;
  }

  BatchedResults if_any_is_active(const Function& body, const Formula& active) const {
    ControlInputs inputs;
    ReplicasList inside;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const bool changes = i < flow_.carried && body.results[i] != body.parameters[i];
      inside.push_back(
          inputs.add(changes ? Replicas{arguments_[i].stacked(count_), true} : arguments_[i]));
    }
    BatchedResults made = under_mask(body, inside, inputs.add(active));
    Function taken{inputs.parameters, {}, made.effects}, skipped{inputs.parameters, {}};
    for (std::size_t i = 0; i < made.results.size(); ++i) {
      taken.results.push_back(made.results[i].value);
      skipped.results.push_back(i < flow_.carried ? inside[i].value : zeros_like(taken.results[i]));
    }
    const Controlled control = make_control({ControlForm::branch, {taken, skipped}, flow_.carried},
                                            inputs.operands, any_replica(active));
    for (std::size_t i = 0; i < made.results.size(); ++i)
      made.results[i].value = control.results[i];
    return {made.results, effects_of(control)};
  }

  /// The loop carries the mask, and runs until it is empty. A replica that has ended never starts
  /// again, so a state such as a counter stays shared by those that go on. If its last value is
  /// used, a batched copy keeps that.
  BatchedResults diverging_loop() const {
    const Function &step = flow_.bodies[0], &test = flow_.bodies[1];
    const std::size_t states = flow_.carried;
    const BatchedResults first = batched_call(test, arguments_, count_, step_.active);
    ControlInputs inputs;
    ReplicasList inside;
    for (std::size_t i = 0; i < states; ++i) inside.push_back(inputs.add(arguments_[i]));
    const Formula active = inputs.add(within(step_.active, first.results[0].value));
    std::vector<std::size_t> copied;
    for (std::size_t i = 0; i < states; ++i) {
      if (arguments_[i].is_batched || !is_used_[i]) continue;
      copied.push_back(i);
      inputs.add(arguments_[i].stacked(count_));
    }
    const std::size_t carried = inputs.operands.size();
    for (std::size_t i = states; i < arguments_.size(); ++i)
      inside.push_back(inputs.add(arguments_[i]));

    const BatchedResults next = batched_call(step, inside, count_, active);
    Function iteration{inputs.parameters, {}, next.effects};
    for (std::size_t i = 0; i < states; ++i) {
      inside[i].value = inside[i].is_batched ? advanced_where(active, next.results[i], inside[i])
                                             : next.results[i].value;
      iteration.results.push_back(inside[i].value);
    }
    const BatchedResults again = batched_call(test, inside, count_, active);
    std::ranges::copy(again.effects, std::back_inserter(iteration.effects));
    iteration.results.push_back(within(active, again.results[0].value));
    for (const std::size_t i : copied) {
      const Replicas last{inputs.parameters[iteration.results.size()], true};
      iteration.results.push_back(chosen_by_replica(active, inside[i], last));
    }

    ControlFlow flow = flow_;
    flow.bodies = {iteration, {inputs.parameters, {any_replica(active)}}};
    flow.carried = carried;
    const Controlled control = make_control(std::move(flow), inputs.operands);
    BatchedResults made{{}, first.effects};
    std::ranges::copy(effects_of(control), std::back_inserter(made.effects));
    for (std::size_t i = 0; i < states; ++i)
      made.results.push_back({control.results[i], arguments_[i].is_batched});
    for (std::size_t k = 0; k < copied.size(); ++k)
      made.results[copied[k]] = {control.results[states + 1 + k], true};
    return made;
  }

  const BatchStep& step_;
  const ControlFlow& flow_;
  std::int64_t count_;
  std::vector<bool> is_used_;
  ReplicasList arguments_;  ///< one for each parameter of the bodies
};

}  // namespace

BatchedResults batch_control(const BatchStep& step, const std::vector<bool>& is_used) {
  return ControlBatching(step, is_used).run();
}

}  // namespace weft::detail
