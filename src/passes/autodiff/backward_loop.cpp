// The reverse-mode rule of loops. It derives one iteration in reverse, and chooses its residuals.
#include <algorithm>

#include "graph/term.hpp"
#include "passes/autodiff/bodies.hpp"
#include "passes/autodiff/checkpoints.hpp"
#include "passes/autodiff/hoisted_reads.hpp"
#include "passes/autodiff/residuals.hpp"
#include "passes/autodiff/silent.hpp"
#include "passes/unused_results.hpp"

namespace weft::detail {
namespace {

/// What the sweep around a loop knows about one of its operands.
struct LoopOperand {
  Formula value;
  bool varies = false;
  Hazard beyond = Hazard::none;
  bool is_changing = false;  ///< between the iterations of an enclosing loop
  /// That of its final value. For an invariant, what its other users have given it so far.
  Cotangent cotangent = {};
};

/// A loop that only carries values and reads invariants. Its parameters occur nowhere else.
struct PlainLoop {
  ControlFlow flow;
  std::vector<LoopOperand> operands;
};

/// A sliced operand becomes an invariant, and a stack is carried, with a counter to index both.
/// Result `i` stays result `i`.
PlainLoop plain_loop(const BackwardStep& step, const ControlFlow& flow, Cotangents cotangents) {
  PlainLoop loop{without_prints(flow), {}};
  const Function body = loop.flow.bodies[0] = with_reads_hoisted(loop.flow.bodies[0]);
  cotangents.resize(body.results.size());
  Formulas parameters, images;
  const auto add = [&](LoopOperand operand) {
    parameters.push_back(make_parameter(operand.value->type, operand.value->shape));
    loop.operands.push_back(std::move(operand));
    return parameters.back();
  };
  const auto add_operand = [&](std::size_t i, const Cotangent& cotangent) {
    const Formula& value = step.node->operands[i];
    const BodyFacts* outer = step.sweep.body;
    return add({value, step.varies[i], step.beyond[i],
                outer != nullptr && outer->changing.contains(value.get()), cotangent});
  };
  for (std::size_t i = 0; i < flow.carried; ++i) images.push_back(add_operand(i, cotangents[i]));
  for (std::size_t i = flow.carried; i < body.results.size(); ++i) {
    const Node& row = *body.results[i];
    add({.value = plain_node(node::Undef{}, row.type, extended({flow.count}, row.shape), {}),
         .cotangent = cotangents[i]});
  }
  const bool has_rows = flow.sliced > 0 || body.results.size() > flow.carried;
  const Formula row =
      has_rows ? add({scalar(flow.backward ? flow.count - 1 : 0, Type::i64, "grad")}) : nullptr;
  loop.flow.carried = parameters.size();
  loop.flow.sliced = 0;
  for (std::size_t i = flow.carried; i < body.parameters.size(); ++i) {
    const Formula whole = add_operand(i, step.earlier.empty() ? Cotangent{} : step.earlier[i]);
    images.push_back(i < flow.carried + flow.sliced ? gather(whole, row, 0) : whole);
  }
  for (Function& each : loop.flow.bodies) each = {parameters, results_for(each, images)};
  Formulas& results = loop.flow.bodies[0].results;
  for (std::size_t i = flow.carried; i < results.size(); ++i) {
    const Shape shape = extended({1}, results[i]->shape);
    results[i] = scattered(parameters[i], broadcast(row, shape, "grad"), reshape(results[i], shape),
                           0, node::Scatter::Mode::distinct);
  }
  if (has_rows) results.push_back(Term(row) + (flow.backward ? -1 : 1));
  return loop;
}

/// The adjoint has two parts. It carries the cotangent of each state, and likewise that of each
/// invariant that is updated in place. Then it holds running sums for the other invariants.
class LoopReversal {
 public:
  LoopReversal(const BackwardStep& step, PlainLoop loop)
      : step_(step),
        flow_(std::move(loop.flow)),
        operands_(std::move(loop.operands)),
        body_(flow_.bodies[0]),
        order_(in_order(body_.results)),
        state_(body_.parameters.begin(),
               body_.parameters.begin() + static_cast<std::ptrdiff_t>(flow_.carried)),
        start_(parameters_like(state_)),
        facts_{sparse_accesses_in(body_, flow_.carried)},
        sweep_(step.sweep) {
    Formulas changing = state_;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      values_.push_back(operands_[i].value);
      if (operands_[i].is_changing) changing.push_back(body_.parameters[i]);
    }
    facts_.changing = depending_on(changing, order_);
    closed_ = make_multi_output(node::Control{std::make_shared<const ControlFlow>(flow_)}, values_);
    sweep_.body = &facts_;
    sweep_.replacements = &inner_loops_;
    // A loop shares its memory evenly with those in its body.
    if (std::ranges::any_of(order_, [](const Formula& node) { return holds_loop(*node); }))
      sweep_.memory /= 2;
    choose_targets();
  }

  /// A cotangent for each operand of the plain loop.
  Cotangents run() {
    const CotangentPorts ports = sweep_body();
    const Formulas entry = parameters_like(initial_);
    const ReversibleStep step = best_step();
    const ReversedLoop loop =
        flow_.form == ControlFlow::Form::repeat
            ? reversed_repeat(step, flow_.count, start_, entry, sweep_.memory)
            : reversed_while(step, {state_, flow_.bodies[1].results}, start_, entry, sweep_.memory);

    const Cotangents found = cotangents_in(loop, ports);
    const auto wanted = indices_where(0, found.size(), [&](std::size_t i) {
      return operands_[i].varies && found[i].value != nullptr;
    });
    CotangentPorts exits = ports_for(wanted);
    exits.admit(chosen(found, wanted));
    // A loop that prints has to run as it is. So does one to which the derivative adds nothing.
    const ControlFlow& original = *step_.node->as<node::Control>()->flow;
    const bool replaces = step_.sweep.replacements != nullptr && !original.has_effects() &&
                          (flow_.form != ControlFlow::Form::repeat || !step.residuals().empty());
    Formulas outer = body_.parameters;
    std::ranges::copy(start_, outer.begin());
    const Formulas made = substituted(
        uses_.pruned(listed(exits.pack(chosen(found, wanted)), replaces ? loop.state : Formulas())),
        listed(outer, entry), listed(values_, initial_));
    auto next = made.begin();
    Cotangents result(found.size());
    for (auto i = wanted.begin(); Cotangent & cotangent : exits.unpack(next))
      result[*i++] = std::move(cotangent);
    if (replaces) step_.sweep.replacements->add(step_.node, {next, made.end()});
    return result;
  }

 private:
  CotangentPorts ports_for(const std::vector<std::size_t>& indices) const {
    std::vector<Hazard> beyond;
    for (const LoopOperand& operand : chosen(operands_, indices)) beyond.push_back(operand.beyond);
    return {chosen(body_.parameters, indices), beyond};
  }

  void choose_targets() {
    std::vector<bool> varies, has_cotangent;
    for (const LoopOperand& operand : operands_) {
      varies.push_back(operand.varies);
      has_cotangent.push_back(operand.cotangent.value != nullptr);
    }
    varies = varying_parameters(flow_, varies);
    const std::vector<bool> matters = uses_.operands_for(*closed_, has_cotangent);
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (!varies[i] || (!matters[i] && !has_cotangent[i])) continue;
      const bool is_carried = i < flow_.carried || has_cotangent[i] ||
                              facts_.accesses.versions.contains(body_.parameters[i].get());
      (is_carried ? carried_ : summed_).push_back(i);
    }
  }

  /// Sets the adjoint and the reverse step. The masks start as those that the last iteration needs,
  /// and the body is swept again for as long as it gives a liveness that they cannot hold.
  CotangentPorts sweep_body() {
    // A state's cotangent goes round the loop, and so may meet anything in it or before it.
    const Hazard worst =
        std::max(step_.sweep.hazard(*step_.node, 0), std::ranges::max(step_.beyond));
    std::vector<std::size_t> targets = carried_;
    targets.insert(targets.end(), summed_.begin(), summed_.end());
    std::vector<Hazard> beyond;
    beyond.reserve(targets.size());
    for (const std::size_t i : targets)
      beyond.push_back(i < flow_.carried ? worst : operands_[i].beyond);
    Formulas outputs;
    Cotangents last;
    for (const std::size_t i : carried_) {
      outputs.push_back(i < flow_.carried ? body_.results[i] : body_.parameters[i]);
      last.push_back(operands_[i].cotangent);
    }
    CotangentPorts ports(chosen(body_.parameters, carried_), beyond);
    ports.admit(last);
    Cotangents found;
    do {
      adjoint_ = ports.parameters();
      inner_loops_ = {};
      found = backward(outputs, ports.unpack(adjoint_), chosen(body_.parameters, targets), beyond,
                       sweep_);
    } while (ports.admit(found));
    initial_ = ports.pack(last);
    reverse_ = ports.pack(found);
    for (std::size_t k = 0; k < summed_.size(); ++k)
      add_sum(summed_[k], found[carried_.size() + k]);
    const Formulas both = inner_loops_.applied_to(listed(reverse_, body_.results));
    auto next = both.begin();
    reverse_ = next_formulas(next, reverse_.size());
    recording_ = {next, both.end()};
    return ports;
  }

  /// Adds to the adjoint an invariant's running sum, and masks of what any iteration found live.
  void add_sum(std::size_t i, const Cotangent& term) {
    CotangentPorts& ports = sum_ports_.emplace_back(ports_for({i}));
    ports.admit({term});
    const Formulas arrays = ports.pack({term}), zeros = start_sum(zeros_like(body_.parameters[i]));
    const Formulas sums = parameters_like(zeros);
    initial_ = listed(initial_, zeros);
    adjoint_ = listed(adjoint_, sums);
    reverse_ = listed(reverse_, add_to_sum(sums, arrays[0]));
    for (const Formula& mask : std::span(arrays).subspan(1)) {
      initial_.push_back(zeros_like(mask));
      adjoint_.push_back(make_parameter(mask->type, mask->shape));
      reverse_.push_back(Term(adjoint_.back()) | mask);
    }
  }

  /// The cotangent of each parameter, from the adjoint before the first iteration.
  Cotangents cotangents_in(const ReversedLoop& loop, const CotangentPorts& ports) const {
    Cotangents found(operands_.size());
    auto next = loop.adjoint.begin();
    for (auto i = carried_.begin(); Cotangent & cotangent : ports.unpack(next))
      found[*i++] = std::move(cotangent);
    for (std::size_t k = 0; k < summed_.size(); ++k) {
      const Formula& model = body_.parameters[summed_[k]];
      const Formula sum = finish_sum(next_formulas(next, start_sum(model).size()), model->type);
      const Formulas masks = next_formulas(next, sum_ports_[k].parameters().size() - 1);
      Cotangent& cotangent = found[summed_[k]] = sum_ports_[k].unpack(listed({sum}, masks))[0];
      if (flow_.form == ControlFlow::Form::repeat) continue;
      const Liveness in_any_iteration = std::exchange(cotangent.live, Liveness::dead());
      const Region::Condition has_run{is_less(0, loop.count)};
      for (const auto& [begin, end, region] : in_any_iteration.parts_of(model->type, model->shape))
        cotangent.live.add({begin, end, region & has_run});
    }
    return found;
  }

  /// What each iteration adds to state `i`, if that is an integer which counts. Otherwise null.
  Formula increment_of(std::size_t i) const {
    const Formula& counter = state_[i];
    if (!counter->shape.empty() || kind_of(counter->type) != Kind::integer) return nullptr;
    const auto is_fixed = [&](const Formula& term) {
      const Formulas read = free_parameters({term}, {});
      return std::ranges::find_first_of(read, state_) == read.end();
    };
    Term total = zeros_like(counter);
    for (Formula rest = body_.results[i]; rest != counter;) {
      const bool adds = is_apply(rest, Op::add);
      if (!adds && !is_apply(rest, Op::subtract)) return nullptr;
      const std::size_t side = adds && is_fixed(rest->operands[0]) ? 0 : 1;
      if (!is_fixed(rest->operands[side])) return nullptr;
      total = adds ? total + rest->operands[side] : total - rest->operands[side];
      rest = rest->operands[1 - side];
    }
    return total;
  }

  /// Stores the results of costly operations if the memory allows, and else as little as it can.
  ReversibleStep best_step() {
    ReversibleStep fast = reversible_step(true);
    if (flow_.form != ControlFlow::Form::repeat)
      return is_ample_for_while(fast, sweep_.memory) ? fast : reversible_step(false);
    const std::optional<int> passes = forward_passes(fast, flow_.count, sweep_.memory);
    if (passes == 1) return fast;
    // To recompute each iteration within the reverse step costs no more than a forward pass.
    ReversibleStep lean = reversible_step(false);
    const std::optional<int> others = forward_passes(lean, flow_.count, sweep_.memory);
    return passes && (!others || *passes <= *others) ? fast : lean;
  }

  ReversibleStep reversible_step(bool keeps_costly) {
    const Formula number = make_parameter(Type::i64, {});
    std::vector<LostValue> lost;
    Formulas counters, counted;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Formula& parameter = body_.parameters[i];
      const std::int64_t bytes = total_bytes_of({parameter});
      if (const Formula increment = i < flow_.carried ? increment_of(i) : nullptr) {
        counters.push_back(parameter);
        counted.push_back(Term(convert(number, parameter->type)) * increment + start_[i]);
      } else if (i < flow_.carried) {
        lost.push_back({parameter, bytes});
      } else if (operands_[i].is_changing && flow_.form == ControlFlow::Form::repeat) {
        // An enclosing loop would have to store it, once for all these iterations.
        lost.push_back({parameter, bytes / flow_.count});
      }
    }
    const Formulas recorded = in_order(recording_);
    const std::unordered_set<const Node*> changing = depending_on(state_, recorded);
    for (const Formula& node : keeps_costly ? recorded : Formulas()) {
      if (changing.contains(node.get()) && is_costly(*node))
        lost.push_back({node, total_bytes_of({node})});
    }
    Formulas residuals = residuals_for(reverse_, adjoint_, lost);
    const auto is_among = [](const Formulas& list, const Formula& node) {
      return std::ranges::find(list, node) != list.end();
    };
    std::erase_if(residuals, [&](const Formula& node) {
      return is_among(body_.parameters, node) && !is_among(state_, node);
    });

    const Formulas rows = parameters_like(residuals);
    const bool stores_only_state =
        std::ranges::all_of(residuals, [&](const Formula& node) { return is_among(state_, node); });
    ReversibleStep step{
        {state_, body_.results},
        {state_, uses_.pruned(listed(stores_only_state ? body_.results : recording_, residuals))},
        {listed(adjoint_, rows, Formulas{number}),
         uses_.pruned(substituted(reverse_, listed(residuals, counters), listed(rows, counted)))},
        0};
    const Formulas read = free_parameters(uses_.pruned(residuals), {});
    std::vector<bool> is_read;
    for (const Formula& parameter : state_) is_read.push_back(is_among(read, parameter));
    const std::vector<bool> is_needed = uses_.operands_for(*closed_, is_read);
    for (std::size_t i = 0; i < state_.size(); ++i)
      step.checkpoint_bytes += is_needed[i] ? total_bytes_of({state_[i]}) : 0;
    return step;
  }

  const BackwardStep& step_;
  ControlFlow flow_;
  std::vector<LoopOperand> operands_;
  const Function& body_;
  Formulas order_;
  Formulas state_, start_;  ///< parameters for the state in any iteration, and in the first
  Formulas values_;         ///< of the operands
  Formula closed_;          ///< the plain loop as a node
  BodyFacts facts_;
  Sweep sweep_;  ///< of the body
  Replacements inner_loops_;
  ResultUses uses_;
  std::vector<std::size_t> carried_, summed_;  ///< the parameters in each part of the adjoint
  std::vector<CotangentPorts> sum_ports_;
  /// The adjoint's parameters, its value after the last iteration, and its value one earlier.
  Formulas adjoint_, initial_, reverse_;
  Formulas recording_;  ///< the body's results, from inner loops that keep their residuals
};

}  // namespace

Cotangents through_loop(const BackwardStep& step, Cotangents cotangents) {
  const ControlFlow& flow = *step.node->as<node::Control>()->flow;
  if (flow.form == ControlFlow::Form::repeat && flow.count == 0) {
    cotangents.resize(flow.carried);
    for (std::size_t i = flow.carried; i < step.earlier.size(); ++i)
      cotangents.push_back(step.earlier[i]);
    return cotangents;
  }
  Cotangents found = LoopReversal(step, plain_loop(step, flow, std::move(cotangents))).run();
  const auto added = found.begin() + static_cast<std::ptrdiff_t>(flow.carried);
  found.erase(added, added + (std::ssize(found) - std::ssize(step.node->operands)));
  return found;
}

}  // namespace weft::detail
