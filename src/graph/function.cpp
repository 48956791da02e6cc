// Makes, walks and rewrites functions.
#include "graph/function.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "graph/indexing.hpp"
#include "graph/key_writer.hpp"
#include "graph/new_node.hpp"
#include "graph/walk.hpp"

namespace weft::detail {
namespace {

void seal(ControlFlow& flow) {
  KeyWriter writer;
  writer.add(flow.form, flow.carried, flow.sliced, flow.count, flow.backward,
             flow.iteration.value_or(0));
  for (const Function& body : flow.bodies) writer.add_hash(hash_of(body));
  flow.hash = writer.hash();
}

}  // namespace

Formulas Function::roots() const {
  Formulas all = results;
  all.insert(all.end(), effects.begin(), effects.end());
  return all;
}

Formulas Function::parameters_and_roots() const {
  Formulas all;
  all.reserve(parameters.size() + results.size() + effects.size());
  for (const Formulas* part : {&parameters, &results, &effects})
    all.insert(all.end(), part->begin(), part->end());
  return all;
}

Function Function::with_roots(Formulas roots) const {
  const auto end = roots.begin() + std::ssize(results);
  return {parameters, {roots.begin(), end}, {end, roots.end()}};
}

Hash hash_of(const Function& function) {
  KeyWriter writer;
  const Formulas all = function.parameters_and_roots();
  std::size_t count = 0;
  const auto add = [&](const Formula& node, std::span<std::size_t> operands) {
    writer.add_node(*node);
    writer.add_value(*node);
    for (const std::size_t operand : operands) writer.add(operand);
    return count++;
  };
  for (const std::size_t number : walk<std::size_t>(all, {}, add)) writer.add(number);
  writer.add(function.parameters.size(), function.results.size());
  return writer.hash();
}

bool ControlFlow::has_effects() const {
  return std::ranges::any_of(bodies, [](const Function& body) { return !body.effects.empty(); });
}

Controlled make_control(ControlFlow flow, Formulas operands, const Formula& predicate) {
  const Formulas given = flow.bodies[0].parameters;
  Formulas roots;
  for (const Function& body : flow.bodies)
    std::ranges::copy(body.roots(), std::back_inserter(roots));
  const Formulas used = free_parameters(roots, {});
  const std::unordered_set<Formula> is_used(used.begin(), used.end());
  Formulas parameters;
  Formulas kept;
  const std::size_t end_of_sliced = flow.carried + flow.sliced;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (i < flow.carried || is_used.contains(given[i])) {
      parameters.push_back(given[i]);
      kept.push_back(std::move(operands[i]));
    } else if (i < end_of_sliced) {
      --flow.sliced;
    }
  }
  for (const Formula& outer : free_parameters(used, given)) {
    parameters.push_back(outer);
    kept.push_back(outer);
  }
  if (predicate) kept.push_back(predicate);
  for (Function& body : flow.bodies) body.parameters = parameters;
  seal(flow);

  const auto shared = std::make_shared<const ControlFlow>(std::move(flow));
  Controlled made{make_multi_output(node::Control{shared}, std::move(kept)), {}};
  for (const Formula& result : shared->bodies[0].results) {
    Shape shape;
    if (shared->form == ControlFlow::Form::repeat && made.results.size() >= shared->carried)
      shape.push_back(shared->count);
    shape.append(result->shape.data(), result->shape.size());
    check_shape(shape, "repeat_n");
    made.results.push_back(get_result(made.node, made.results.size(), result->type, shape));
  }
  return made;
}

Formula plain_node(node::Action action, Type type, const Shape& shape, Formulas operands) {
  auto node = new_node(std::move(action), type, shape);
  node->operands = std::move(operands);
  return node;
}

Formula make_parameter(Type type, const Shape& shape, std::uint64_t trace) {
  return plain_node(node::Parameter{trace}, type, shape, {});
}

Formula make_constant(std::vector<std::byte> bytes, Type type, const Shape& shape) {
  if (count_of(shape) == 1) return broadcast(scalar_at(bytes.data(), type), shape, "array");
  const Hash hash = hash_bytes(bytes.data(), bytes.size());
  return plain_node(
      node::Constant{std::make_shared<std::vector<std::byte>>(std::move(bytes)), hash}, type, shape,
      {});
}

Formula make_multi_output(node::Action action, Formulas operands) {
  return plain_node(std::move(action), Type::u8, {0}, std::move(operands));
}

Formula get_result(const Formula& producer, std::size_t index, Type type, const Shape& shape) {
  return plain_node(node::GetResult{index}, type, shape, {producer});
}

Formula zeros_of(Type type, const Shape& shape) {
  return broadcast(scalar(false, type, "zeros"), shape, "zeros");
}

Formula with_operands(const Formula& node, std::span<Formula> operands) {
  if (std::ranges::equal(operands, node->operands)) return node;
  return plain_node(node->action, node->type, node->shape,
                    {std::move_iterator(operands.begin()), std::move_iterator(operands.end())});
}

Formula remade(const Formula& node, Formulas operands) { return with_operands(node, operands); }

Formulas in_order(const Formulas& roots, const std::function<bool(const Node&)>& stops) {
  Formulas order;
  walk<std::monostate>(roots, stops, [&](const Formula& node, auto /*operands*/) {
    order.push_back(node);
    return std::monostate();
  });
  return order;
}

Formulas rewritten(const Formulas& roots, const Rule& rule) {
  return walk<Formula>(roots, {}, [&](const Formula& node, std::span<Formula> operands) {
    return rule(with_operands(node, operands));
  });
}

Formulas substituted(const Formulas& roots, const Formulas& from, const Formulas& to) {
  ByNode<Formula> images;
  for (std::size_t i = 0; i < from.size(); ++i) images[from[i].get()] = to[i];
  const auto is_replaced = [&](const Node& node) { return images.contains(&node); };
  return walk<Formula>(roots, is_replaced, [&](const Formula& node, std::span<Formula> operands) {
    return is_replaced(*node) ? images[node.get()] : with_operands(node, operands);
  });
}

Function rewritten_deeply(const Function& function, const std::function<Rule()>& make_rule) {
  const Rule rule = make_rule();
  return function.with_roots(rewritten(function.roots(), [&](const Formula& node) {
    const auto* control = node->as<node::Control>();
    if (control == nullptr) return rule(node);
    auto flow = std::make_shared<ControlFlow>(*control->flow);
    for (Function& body : flow->bodies) body = rewritten_deeply(body, make_rule);
    seal(*flow);
    return rule(make_multi_output(node::Control{std::move(flow)}, node->operands));
  }));
}

Formulas free_parameters(const Formulas& roots, const Formulas& known) {
  const std::unordered_set<Formula> is_known(known.begin(), known.end());
  Formulas found = in_order(roots);
  std::erase_if(found, [&](const Formula& node) {
    return node->as<node::Parameter>() == nullptr || is_known.contains(node);
  });
  return found;
}

}  // namespace weft::detail
