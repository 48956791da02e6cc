// Records the operators of an iterative method, and gives an untraced call a trace.
#include "ops/krylov/recording.hpp"

#include <algorithm>

#include "frontend/jit/leaves.hpp"
#include "frontend/jit/trace_cache.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Whether `value` is computed by arithmetic on the elements that it replaces.
bool accumulates(const Formula& value, const Formula& old) {
  const auto is_old = [&](Formula operand) {
    while (is_rearrangement(*operand)) operand = operand->operands[0];
    return operand == old;
  };
  return std::ranges::any_of(in_order({value}), [&](const Formula& node) {
    return is_pointwise(*node) && !is_apply(node, Op::where) &&
           std::ranges::any_of(node->operands, is_old);
  });
}

}  // namespace

LinearMap OperatorRecorder::record(const char* role, const LinearOperator& given,
                                   const Shape& shape) {
  const Formula input = outer_.new_parameter(type_, shape);
  if (!given.apply) return {input, input};
  const std::size_t earlier_writes = outer_.root().writes.size();
  Trace level(imports_);
  const Formula output = given.apply(level.holding(input, place_));
  if (output->shape != shape) {
    throw ShapeError(text("{}: {} must keep the shape of {}, which is {}, and it gives {}.", name_,
                          role, argument_, to_string(shape), to_string(output->shape)));
  }
  if (is_record(output->type) || kind_of(output->type) > kind_of(type_)) {
    throw ShapeError(text("{}: {} gives {}, and the solve is in {}. Cast {} to that type.", name_,
                          role, name_of(output->type), name_of(type_), argument_));
  }
  LinearMap map{input, level.resolve(convert(output, type_))};
  check_effects(role, level);
  outer_.take_back_writes(earlier_writes);
  // The tape writes new numbers into a launch's node, which would miss the solver's copies of it.
  const auto may_launch = [](const Formula& node) {
    return node->as<node::UserKernel>() != nullptr || node->as<node::Control>() != nullptr;
  };
  if (std::ranges::any_of(in_order({map.output}), may_launch)) outer_.tape().depend_on_literals();
  return map;
}

/// What an operator writes to captured arrays lasts only until it returns. That is right for
/// scratch space, but not for an array that would change from call to call, such as a counter.
void OperatorRecorder::check_effects(const char* role, Trace& level) {
  if (!level.effects.empty())
    throw TraceError(text("{}: {} cannot print. Call it outside the solve.", name_, role));
  for (const CellNumber cell : level.changed) {
    if (!accumulates(level.value(cell), imports_.at(cell))) continue;
    throw TraceError(
        text("{}: {} updates an array or a Generator that it captures, so it would differ from "
             "call to call. It may only overwrite captured arrays, as scratch space.",
             name_, role));
  }
}

std::vector<Tensor> within_trace(
    const char* name, TraceCache& cache, const Formulas& arguments,
    const std::function<std::vector<Tensor>(const Formulas&)>& traced) {
  if (is_tracing()) return traced(arguments);
  Flat flat;
  for (const Formula& argument : arguments) {
    flat.leaves.push_back({Leaf::Kind::formula, {}, argument});
    flat.end_argument();
  }
  const auto body = [&](const Leaf* leaves) {
    Outcome outcome{flat, {}, {}};
    outcome.arguments.leaves.assign(leaves, leaves + arguments.size());
    Formulas own;
    for (const Leaf& leaf : outcome.arguments.leaves) own.push_back(leaf.formula);
    for (Tensor& result : traced(own))
      outcome.results.leaves.push_back(leaf_of(Leaf::Kind::array, std::move(result)));
    return outcome;
  };
  const TracedCall prepared = prepare_call(cache, nullptr, CallArguments(flat), body);
  if (const char* obstacle = obstacle_to(*prepared.recorded, flat.leaves, prepared.captured))
    throw PlaceError(text("{}: it cannot run, because {}.", name, obstacle));
  std::vector<Tensor> tensors;
  for (Leaf& leaf : run_prepared(prepared, flat.leaves).results)
    tensors.push_back(std::move(leaf.tensor));
  // The host has waited for the loop already, so it costs little to throw a failure from the call.
  double residual = 0;
  read_item(read(tensors.back()), &residual);
  return tensors;
}

}  // namespace weft::detail
