// The sweep that batches a function, and the rules for primitives and custom derivatives.
#include "passes/batching/batching.hpp"

#include <algorithm>

#include "graph/op_def.hpp"
#include "graph/term.hpp"
#include "passes/autodiff/backward.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

ReplicasList operands_of(const BatchStep& step) {
  ReplicasList all;
  for (std::size_t i = 0; i < step.operands.size(); ++i)
    all.push_back({step.operands[i], step.is_batched[i]});
  return all;
}

BatchedResults batch_decomposition(const OpDef& op, const BatchStep& step) {
  Function function;
  for (const Formula& operand : step.node->operands)
    function.parameters.push_back(make_parameter(operand->type, operand->shape));
  const Formula image = op.decompose(remade(step.node, function.parameters));
  if (!image) {
    throw Unsupported(
        text("vmap: Weft cannot batch {}. Call it outside, on the whole batch.", op.name()));
  }
  function.results = is_multi_output(*image) ? image->operands : Formulas{image};
  return batched_call(function, operands_of(step), step.count, step.active);
}

BatchedResults batch_user_kernel(const BatchStep& step) {
  Function function;
  for (const Formula& operand : step.node->operands)
    function.parameters.push_back(make_parameter(operand->type, operand->shape));
  const Controlled portable = as_operation(remade(step.node, function.parameters));
  function.results = portable.results;
  if (step.node->as<node::UserKernel>()->launch->print_buffer_position)
    function.effects = {portable.node};
  return batched_call(function, operands_of(step), step.count, step.active);
}

/// Uses the operation's own rule, or else batches its decomposition.
BatchedResults batch_op(const OpDef& op, const BatchStep& step) {
  const Formulas given = op.batch(step);
  if (given.empty()) return batch_decomposition(op, step);
  const Formulas models =
      is_multi_output(*step.node)
          ? Formulas(step.node->operands.begin(),
                     step.node->operands.begin() +
                         static_cast<std::ptrdiff_t>(op.traits().updated_operands))
          : Formulas{step.node};
  BatchedResults made{{}, {given.begin() + std::ssize(models), given.end()}};
  for (std::size_t i = 0; i < models.size(); ++i)
    made.results.push_back({given[i], given[i]->shape.rank() > models[i]->shape.rank()});
  return made;
}

class BatchSweep {
 public:
  BatchSweep(std::int64_t count, Formula active) : count_(count), active_(std::move(active)) {}

  BatchedResults run(const Function& function, const ReplicasList& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i)
      images_[function.parameters[i].get()] = arguments[i];
    const Formulas order = in_order(function.roots());
    for (const Formula& node : order) {
      const auto* picked = node->as<node::GetResult>();
      if (picked == nullptr) continue;
      std::vector<bool>& is_used = used_[node->operands[0].get()];
      is_used.resize(std::max(is_used.size(), picked->index + 1));
      is_used[picked->index] = true;
    }
    for (const Formula& node : order) {
      if (!images_.contains(node.get())) images_[node.get()] = image_of(node);
    }
    BatchedResults made;
    for (const Formula& result : function.results) made.results.push_back(images_[result.get()]);
    for (const Formula& effect : function.effects) {
      const Replicas& image = images_[effect.get()];
      if (!image.is_batched) made.effects.push_back(image.value);
      else std::ranges::copy(outputs_[effect.get()].effects, std::back_inserter(made.effects));
    }
    return made;
  }

 private:
  /// A multi-output node that is batched has no value, and its results are in `outputs_`.
  Replicas image_of(const Formula& node) {
    const bool has_outputs = is_multi_output(*node);
    BatchStep step{node, {}, {}, count_, active_};
    for (const Formula& operand : node->operands) {
      const Replicas& image = images_[operand.get()];
      step.operands.push_back(image.value);
      step.is_batched.push_back(image.is_batched);
    }
    if (std::ranges::count(step.is_batched, true) == 0) return {remade(node, step.operands)};
    if (const auto* picked = node->as<node::GetResult>())
      return outputs_[node->operands[0].get()].results[picked->index];
    if (has_outputs) {
      outputs_[node.get()] = outputs_of(step);
      return {nullptr, true};
    }
    if (count_of(node->shape) == 0) return {zeros_like(node)};
    check_shape(step.shape(), "vmap");
    if (const OpDef* op = op_of(*node)) return batch_op(*op, step).results[0];
    return {batch_array_node(step), true};
  }

  BatchedResults outputs_of(const BatchStep& step) {
    const Node& node = *step.node;
    if (const OpDef* op = op_of(node)) return batch_op(*op, step);
    if (node.as<node::Control>() != nullptr) return batch_control(step, used_[&node]);
    if (node.as<node::Custom>() != nullptr) return batch_custom(step);
    if (node.as<node::UserKernel>() != nullptr) return batch_user_kernel(step);
    return {operands_of(step)};  // a Tuple
  }

  std::int64_t count_;
  Formula active_;
  ByNode<Replicas> images_;
  ByNode<BatchedResults> outputs_;
  ByNode<std::vector<bool>> used_;
};

}  // namespace

Formula summed_over_replicas(const Formula& each) {
  const Shape shape = taken_shape(each->shape, {}, 0);
  if (!can_vary(each->type)) return zeros_of(each->type, shape);
  const auto total = [](const Formulas& one) { return reduce(Reduction::sum, one[0], Axes{0}, 0); };
  return reshape(convert(apply_linear({each}, total), each->type), shape);
}

BatchedResults batched_call(const Function& function, const ReplicasList& arguments,
                            std::int64_t count, const Formula& active) {
  return BatchSweep(count, active).run(function, arguments);
}

Formula chosen_by_replica(const Formula& flags, const Replicas& a, const Replicas& b) {
  const int rank = a.value->shape.rank() + (a.is_batched ? 0 : 1);
  check_shape(filled_shape(rank, 1), "vmap");
  return choose(aligned_to(flags, rank), a.value, b.value);
}

// The backward function is batched too. It takes the mask as one more argument, and gives nothing
// for an inactive replica, whatever the user's function computes there.
BatchedResults batch_custom(const BatchStep& step) {
  const CustomRule& rule = *step.node->as<node::Custom>()->rule;
  CustomRule batched{rule.results, {}, rule.is_linear};
  Formulas operands;
  ReplicasList inside;
  const auto parameter_for = [&](const Formula& operand) {
    return batched.backward.parameters.emplace_back(make_parameter(operand->type, operand->shape));
  };
  for (std::size_t i = 0; i < step.operands.size(); ++i) {
    operands.push_back(i < rule.results ? step.batched(i) : step.operands[i]);
    if (i >= rule.results) inside.push_back({parameter_for(operands[i]), step.is_batched[i]});
  }
  const Formula active = step.active ? parameter_for(operands.emplace_back(step.active)) : nullptr;
  for (std::size_t i = 0; i < rule.results; ++i)
    inside.push_back({parameter_for(operands[i]), true});

  const ReplicasList found = batched_call(rule.backward, inside, step.count, active).results;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Formula each =
        active ? chosen_by_replica(active, found[i], {zeros_like(rule.backward.results[i])})
               : found[i].stacked(step.count);
    batched.backward.results.push_back(inside[i].is_batched ? each : summed_over_replicas(each));
  }
  const Formula whole =
      make_multi_output(node::Custom{std::make_shared<CustomRule>(std::move(batched))}, operands);
  BatchedResults made;
  for (std::size_t i = 0; i < rule.results; ++i)
    made.results.push_back({get_result(whole, i, operands[i]->type, operands[i]->shape), true});
  return made;
}

}  // namespace weft::detail
