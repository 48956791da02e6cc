// Finds the gathers that do not depend on a loop's state, and makes them its operands.
#include "passes/autodiff/hoisted_reads.hpp"

#include <algorithm>

#include "graph/term.hpp"
#include "passes/autodiff/bodies.hpp"

namespace weft::detail {
namespace {

/// Whether it gathers a small part of a parameter, at positions that take only formulas to find.
bool is_slice_of_parameter(const Formula& node) {
  constexpr std::int64_t min_shrinking = 4;
  if (node->as<node::Gather>() == nullptr) return false;
  Formula whole = node->operands[0];
  while (whole->as<node::Reindex>() != nullptr || whole->as<node::Reshape>() != nullptr ||
         whole->as<node::Gather>() != nullptr)
    whole = whole->operands[0];
  return whole->as<node::Parameter>() != nullptr &&
         count_of(node->shape) <= count_of(whole->shape) / min_shrinking &&
         std::ranges::none_of(in_order({node}),
                              [](const Formula& it) { return is_multi_output(*it); });
}

Formula without_invariant_reads(const Formula& node) {
  const auto* control = node->as<node::Control>();
  if (control == nullptr || control->flow->form != ControlFlow::Form::while_loop) return node;
  ControlFlow flow = *control->flow;
  Function& body = flow.bodies[0];
  const Formulas parameters = body.parameters;
  Formulas reads = in_order(body.results);
  const std::unordered_set<const Node*> changing = depending_on(
      {parameters.begin(), parameters.begin() + static_cast<std::ptrdiff_t>(flow.carried)}, reads);
  std::erase_if(reads, [&](const Formula& it) {
    return changing.contains(it.get()) || !is_slice_of_parameter(it);
  });
  if (reads.empty()) return node;

  // A loop that never runs must not report a bad index. A good one is always kept, because this
  // copy of the test may round differently.
  const Formula& runs = flow.bodies[1].results[0];
  const Formulas guarded = rewritten(reads, [&](const Formula& it) {
    const auto* check = it->as<node::Check>();
    if (check == nullptr) return it;
    const Formula& given = it->operands[0];
    const Term index = convert(given, Type::i64);
    const bool wraps = check->wraps && given->type != Type::u64;
    const Term is_inside =
        is_equal(index, clamped(index, wraps ? -check->extent : 0, check->extent - 1));
    return remade(it, {choose(is_inside | runs, given, zeros_like(given))});
  });
  const Formulas slices = parameters_like(reads);
  body = {listed(parameters, slices), substituted(body.results, reads, slices)};
  return make_control(flow,
                      listed(node->operands, substituted(guarded, parameters, node->operands)))
      .node;
}

}  // namespace

Function with_reads_hoisted(const Function& function) {
  const auto holds_while = [](const Formula& node) {
    return holds_form(*node, ControlFlow::Form::while_loop);
  };
  if (std::ranges::none_of(in_order(function.results), holds_while)) return function;
  return rewritten_deeply(function, [] { return without_invariant_reads; });
}

}  // namespace weft::detail
