// Puts two iterations of a loop in one body.
#include "passes/unroll.hpp"

#include <algorithm>

#include "passes/simplify.hpp"

namespace weft::detail {
namespace {

/// With fewer iterations or more nodes, the extra kernels would not repay their compile time.
constexpr std::int64_t min_iterations = 16;
constexpr std::size_t max_nodes = 400;

bool fuses(const Formula& node) {
  return node->operands.empty() || is_pointwise(*node) || node->as<node::Reindex>() != nullptr ||
         node->as<node::Reshape>() != nullptr || node->as<node::Extend>() != nullptr ||
         node->as<node::Concatenate>() != nullptr || node->as<node::Reduce>() != nullptr;
}

bool gains(const ControlFlow& flow, std::int64_t max_bytes) {
  const Function& body = flow.bodies[0];
  if (flow.form != ControlFlow::Form::repeat || flow.count < min_iterations || flow.sliced > 0 ||
      body.results.size() > flow.carried || flow.has_effects())
    return false;
  for (const Formula& result : body.results)
    max_bytes -= count_of(result->shape) * size_of(result->type);
  const Formulas nodes = in_order(body.results);
  return max_bytes >= 0 && nodes.size() <= max_nodes && std::ranges::all_of(nodes, fuses);
}

/// The arguments of the next iteration, given those of this one.
Formulas after_iteration(const Function& body, Formulas arguments) {
  std::ranges::copy(substituted(body.results, body.parameters, arguments), arguments.begin());
  return arguments;
}

}  // namespace

Function unrolled_by_two(const Function& function, std::int64_t max_bytes) {
  const Formulas roots = function.roots();
  const Formulas unrolled = rewritten(roots, [&](const Formula& node) {
    const auto* control = node->as<node::Control>();
    if (control == nullptr || !gains(*control->flow, max_bytes)) return node;
    const Function& body = control->flow->bodies[0];
    ControlFlow flow = *control->flow;
    flow.count /= 2;
    flow.bodies[0].results =
        substituted(body.results, body.parameters, after_iteration(body, body.parameters));
    flow.bodies[0] = simplified(flow.bodies[0]);
    const bool is_odd = control->flow->count % 2 != 0;
    return make_control(std::move(flow),
                        is_odd ? after_iteration(body, node->operands) : node->operands)
        .node;
  });
  return unrolled == roots ? function : simplified(function.with_roots(unrolled));
}

}  // namespace weft::detail
