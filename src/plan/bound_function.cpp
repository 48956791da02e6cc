// Makes functions of statements, and binds a function's parameters to their layouts.
#include "plan/bound_function.hpp"

#include "core/layout.hpp"
#include "graph/key_writer.hpp"
#include "passes/in_place.hpp"
#include "plan/planner.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

/// A leaf cannot be materialised, but this copy of it can.
Formula copy_of(const Formula& node) {
  return plain_node(node::Reindex{identity_map(node->shape)}, node->type, node->shape, {node});
}

/// Rebuilds the graph's root, with each input replaced by a new parameter of `made`.
Formula with_parameters(const Graph& graph, bool has_run_time_scalars, PortedFunction& made) {
  Formulas images(graph.size());
  for (Graph::Index index = 0; index < graph.size(); ++index) {
    const Node& node = graph[index];
    const auto* argument = node.as<node::Argument>();
    if (const auto* input = node.as<node::Input>()) {
      made.ports.parameters.push_back({input->tensor.layout, misalignment(input->tensor)});
      const Formula& parameter =
          made.function.parameters.emplace_back(make_parameter(node.type, node.shape));
      images[index] = count_of(node.shape) == 0 ? zeros_like(parameter) : parameter;
    } else if (argument != nullptr && (has_run_time_scalars || argument->varies)) {
      images[index] =
          plain_node(node::Argument{argument->bits, graph.slot(index)}, node.type, node.shape, {});
    } else {
      Formulas operands;
      for (const Graph::Index operand : graph.operands(index)) operands.push_back(images[operand]);
      images[index] = plain_node(node.action, node.type, node.shape, std::move(operands));
    }
  }
  return images.back();
}

}  // namespace

PortedFunction function_of_statement(const Graph& graph, Port destination) {
  PortedFunction made;
  Formula result = with_parameters(graph, true, made);
  if (result->as<node::Scatter>() != nullptr) {
    destination.region = made.ports.parameters.size();
    made.ports.parameters.push_back(destination);
    made.function.parameters.push_back(make_parameter(result->type, result->shape));
    result =
        remade(result, {result->operands[0], result->operands[1], made.function.parameters.back()});
  }
  made.function.results = {std::move(result)};
  made.ports.results = {std::move(destination)};
  return made;
}

PortedFunction function_of_tuple(const Graph& graph) {
  PortedFunction made;
  made.function.results = with_parameters(graph, false, made)->operands;
  for (const Formula& result : made.function.results)
    made.ports.results.push_back({dense_layout(result->type, result->shape)});
  return made;
}

BoundFunction::BoundFunction(const Function& function, Ports ports)
    : ports_(std::move(ports)), root_(bind(function)), graph_(root_) {}

/// Equal views get one node, so that a kernel loads them once.
Formula BoundFunction::view_node(node::ParameterView view) {
  const Layout layout = view.layout;
  const Formula made = plain_node(std::move(view), layout.type, layout.shape, {});
  KeyWriter writer;
  writer.add_node(*made);
  return views_.try_emplace(writer.hash(), made).first->second;
}

Formula BoundFunction::bind_node(const Formula& node) {
  if (node->as<node::Constant>() != nullptr) {
    constants_.push_back(node);
    return view_node({ports_.parameters.size() + constants_.size() - 1, 0,
                      dense_layout(node->type, node->shape), 0, std::nullopt});
  }
  if (node->operands.empty()) return node;
  if (const auto* whole = node->operands[0]->as<node::ParameterView>()) {
    node::ParameterView view = *whole;
    if (const auto* moved = node->as<node::Reindex>()) {
      const BufferRef part = part_of({{}, view.layout}, moved->map);
      const std::int64_t shift = count_of(node->shape) > 0 ? part.offset : 0;
      view.layout = part.layout;
      view.offset += shift;
      view.misalignment = static_cast<int>((view.misalignment + shift) & (vector_bytes - 1));
      return view_node(std::move(view));
    }
    if (auto layout = node->as<node::Reshape>() != nullptr
                          ? reshaped_layout(view.layout, node->shape)
                          : std::nullopt) {
      view.layout = std::move(*layout);
      return view_node(std::move(view));
    }
  }
  if (!is_multi_output(*node) && !is_change(*node) && op_of(*node) == nullptr) return node;
  // These nodes need their operands in memory, so a leaf that is not there is copied.
  Formulas operands = node->operands;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (op_of(*node) != nullptr && is_passed_by_value(*operands[i], *op_of(*node))) continue;
    const bool takes_memory = !is_change(*node) || i == base_number(*node);
    const bool has_memory =
        is_array_leaf(*operands[i]) || operands[i]->as<node::Undef>() != nullptr;
    if (operands[i]->operands.empty() && !is_multi_output(*operands[i]) &&
        !(takes_memory && has_memory))
      operands[i] = copy_of(operands[i]);
    // Each update of a constant array gets its own fill, instead of a copy of a shared one.
    const bool is_base =
        is_multi_output(*node) ? changes_operand(*node, i) : is_change(*node) && takes_memory;
    const Node& operand = *operands[i];
    if (is_base && operand.as<node::Reindex>() != nullptr && operand.operands[0]->shape.empty())
      operands[i] = plain_node(operand.action, operand.type, operand.shape, operand.operands);
  }
  return remade(node, std::move(operands));
}

Formula BoundFunction::bind(const Function& function) {
  ByNode<Formula> given;
  for (const Port& port : ports_.parameters) {
    const std::size_t number = parameters_.size();
    parameters_.push_back(
        port.is_scalar ? scalar(false, port.layout.type, "jit")
                       : view_node({number, 0, port.layout, port.misalignment, port.region}));
    if (port.is_scalar) scalars_[parameters_.back()->as<node::Argument>()] = number;
    given[function.parameters[number].get()] = parameters_.back();
  }
  const Formulas roots = rewritten(function.roots(), [&](const Formula& node) {
    const auto found = node->operands.empty() ? given.find(node.get()) : given.end();
    return found != given.end() ? found->second : bind_node(node);
  });
  // Results that only copy a leaf come first, before anything overwrites that leaf.
  Formulas operands;
  Formulas results(ports_.results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Port& port = ports_.results[i];
    const bool is_unchanged =
        port.region && *port.region < parameters_.size() && roots[i] == parameters_[*port.region];
    if (is_unchanged || count_of(port.layout.shape) == 0) continue;
    results[i] = roots[i];
    // Dense memory can be written in any shape, so a final reshape needs no kernel.
    while (is_dense(port.layout) && keeps_order(*results[i])) results[i] = results[i]->operands[0];
    if (results[i]->operands.empty()) operands.push_back(results[i] = copy_of(results[i]));
  }
  for (const Formula& result : results) {
    result_operands_.push_back(result ? std::optional(operands.size()) : std::nullopt);
    if (result) operands.push_back(result);
  }
  operands.insert(operands.end(), roots.begin() + std::ssize(results), roots.end());
  return make_multi_output(node::Tuple{}, std::move(operands));
}

std::optional<std::size_t> BoundFunction::parameter_of(const node::Argument* argument) const {
  const auto found = scalars_.find(argument);
  return found == scalars_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Graph::Index> BoundFunction::result(std::size_t number) const {
  const std::optional<std::size_t>& position = result_operands_[number];
  return position ? std::optional(graph_.operands(graph_.root())[*position]) : std::nullopt;
}

Hash BoundFunction::key(Device device) const {
  KeyWriter writer;
  writer.add_hash(graph_.key({}, device));
  for (const std::vector<Port>* ports : {&ports_.parameters, &ports_.results}) {
    writer.add(ports->size());
    for (const Port& port : *ports) {
      writer.add(port.misalignment, port.region.value_or(SIZE_MAX));
      writer.add_list(port.layout.shape);
      writer.add_list(port.layout.strides);
    }
  }
  for (const std::optional<std::size_t>& position : result_operands_)
    writer.add(position.value_or(SIZE_MAX));
  return writer.hash();
}

}  // namespace weft::detail
