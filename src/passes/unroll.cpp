// Puts two iterations of a loop in one body.
#include "passes/unroll.hpp"

#include <algorithm>

#include "passes/in_place.hpp"
#include "passes/simplify.hpp"

namespace weft::detail {
namespace {

/// With fewer iterations or more nodes, the extra kernels would not repay their compile time. A
/// shorter loop does repay it if it would otherwise copy this many bytes in all.
constexpr std::int64_t min_iterations = 16;
constexpr std::size_t max_nodes = 400;
constexpr std::int64_t min_copied_bytes = 16 << 20;

bool fuses(const Formula& node) {
  return node->operands.empty() || is_elementwise(*node) || node->as<node::Reduce>() != nullptr;
}

/// Whether an iteration cannot compute this result in the memory of its parameter.
bool is_copied_back(const Function& body, std::size_t carried, std::size_t number) {
  const Formula& own = body.parameters[number];
  Formula node = body.results[number];
  std::vector<const Node*> changes;
  for (Formula base; (base = updated_base(*node)); node = base) changes.push_back(node.get());
  if (node != own && std::ranges::count(std::span(body.parameters).first(carried), node) > 0)
    return true;
  for (const Node* change : changes) {
    if (const auto* update = change->as<node::Update>()) {
      const Formula& values = change->operands[1];
      if (reads_across(values, change->operands[0], &update->map)
              ? 2 * count_of(values->shape) > count_of(own->shape)
              : change->operands[0] != own && reads_across(values, own, nullptr))
        return true;
    } else if (change->as<node::GetResult>() != nullptr && node != own &&
               std::ranges::count(change->operands[0]->operands, own) > 0) {
      return true;
    }
  }
  const IndexMap same = identity_map(own->shape);
  const auto reads_own = [&](const Formula& operand) {
    return reads_across(operand, own, nullptr);
  };
  return is_elementwise(*node) ? reads_across(node, own, &same)
                               : std::ranges::any_of(node->operands, reads_own);
}

bool gains(const ControlFlow& flow, std::int64_t max_bytes) {
  const Function& body = flow.bodies[0];
  if (flow.form != ControlFlow::Form::repeat || flow.count < 2 || flow.sliced > 0 ||
      body.results.size() > flow.carried || flow.has_effects())
    return false;
  const Formulas nodes = in_order(body.results);
  const auto is_control = [](const Formula& node) { return node->as<node::Control>() != nullptr; };
  if (nodes.size() > max_nodes || std::ranges::any_of(nodes, is_control)) return false;
  std::int64_t copied_bytes = 0;
  for (std::size_t i = 0; i < flow.carried; ++i) {
    const std::int64_t count = count_of(body.results[i]->shape);
    max_bytes -= count * size_of(body.results[i]->type);
    if (count > 1 && is_copied_back(body, flow.carried, i))
      copied_bytes += count * size_of(body.results[i]->type);
  }
  if (max_bytes < 0) return false;
  if (flow.count < min_iterations) return copied_bytes >= min_copied_bytes / flow.count;
  return copied_bytes > 0 || std::ranges::all_of(nodes, fuses);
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
