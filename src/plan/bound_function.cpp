// Gives a function's parameters their layouts.
#include "plan/bound_function.hpp"

#include "core/layout.hpp"
#include "graph/key_writer.hpp"
#include "plan/grouping.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

/// Inputs have made-up addresses from here, and their source's number as their version.
constexpr std::intptr_t nominal_address = std::intptr_t{1} << 60;

/// A leaf cannot be stored, and its copy can.
Formula copy_of(const Formula& node) {
  return plain_node(node::Reindex{identity_map(node->shape)}, node->type, node->shape, {node});
}

Formula input_node(Tensor tensor, std::uint64_t number) {
  const Layout layout = tensor.layout;
  return plain_node(node::Input{std::move(tensor), number}, layout.type, layout.shape, {});
}

}  // namespace

BoundFunction::BoundFunction(const Function& function, Ports ports)
    : ports_(std::move(ports)), root_(bind(function)), graph_(root_) {}

Formula BoundFunction::input_for(std::size_t number, const Port& port) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const address = reinterpret_cast<std::byte*>(nominal_address + port.misalignment);
  return input_node({nullptr, address, port.layout}, number);
}

Formula BoundFunction::bound(const Formula& node) {
  if (node->as<node::Constant>() != nullptr) {
    constants_.push_back(node);
    return input_for(ports_.parameters.size() + constants_.size() - 1,
                     {dense_layout(node->type, node->shape)});
  }
  if (node->operands.empty()) return node;
  if (const auto* input = node->operands[0]->as<node::Input>()) {
    Tensor view = input->tensor;
    if (const auto* moved = node->as<node::Reindex>())
      return input_node(reindexed(view, moved->map), input->version);
    if (auto layout = node->as<node::Reshape>() != nullptr
                          ? reshaped_layout(view.layout, node->shape)
                          : std::nullopt)
      return input_node({nullptr, view.address, std::move(*layout)}, input->version);
  }
  if (!is_multi_output(*node) && !is_change(*node) && !is_contraction(*node)) return node;
  Formulas operands = node->operands;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool takes_memory = !is_change(*node) || i == base_number(*node);
    const bool has_memory =
        operands[i]->as<node::Input>() != nullptr || operands[i]->as<node::Undef>() != nullptr;
    if (operands[i]->operands.empty() && !is_multi_output(*operands[i]) &&
        !(takes_memory && has_memory))
      operands[i] = copy_of(operands[i]);
  }
  return remade(node, std::move(operands));
}

Formula BoundFunction::bind(const Function& function) {
  ByNode<Formula> given;
  for (const Port& port : ports_.parameters) {
    const std::size_t number = parameters_.size();
    parameters_.push_back(port.is_scalar ? scalar(false, port.layout.type, "jit")
                                         : input_for(number, port));
    if (port.is_scalar) scalars_[parameters_.back()->as<node::Argument>()] = number;
    given[function.parameters[number].get()] = parameters_.back();
  }
  const Formulas roots = rewritten(function.roots(), [&](const Formula& node) {
    const auto found = node->operands.empty() ? given.find(node.get()) : given.end();
    return found != given.end() ? found->second : bound(node);
  });
  // Plain copies go first, before anything overwrites what they read.
  Formulas operands;
  Formulas results(ports_.results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Port& port = ports_.results[i];
    const bool stays =
        port.region && *port.region < parameters_.size() && roots[i] == parameters_[*port.region];
    if (stays || count_of(port.layout.shape) == 0) continue;
    results[i] = roots[i];
    while (is_dense(port.layout) && keeps_order(*results[i])) results[i] = results[i]->operands[0];
    if (results[i]->operands.empty()) operands.push_back(results[i] = copy_of(results[i]));
  }
  for (const Formula& result : results) {
    places_.push_back(result ? std::optional(operands.size()) : std::nullopt);
    if (result) operands.push_back(result);
  }
  operands.insert(operands.end(), roots.begin() + std::ssize(results), roots.end());
  return make_multi_output(node::Tuple{}, std::move(operands));
}

BoundFunction::Source BoundFunction::source_of(const node::Input& input) const {
  const int shift =
      input.version < ports_.parameters.size() ? ports_.parameters[input.version].misalignment : 0;
  return {input.version,
          reinterpret_cast<std::intptr_t>(input.tensor.address) - nominal_address - shift};
}

std::optional<std::size_t> BoundFunction::parameter_of(const node::Argument* argument) const {
  const auto found = scalars_.find(argument);
  return found == scalars_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Graph::Index> BoundFunction::result(std::size_t number) const {
  const std::optional<std::size_t>& place = places_[number];
  return place ? std::optional(graph_.operands(graph_.root())[*place]) : std::nullopt;
}

Hash BoundFunction::key(Device device) const {
  KeyWriter writer;
  writer.add_hash(graph_.key({}, device));
  for (const node::Input* input : graph_.inputs())
    writer.add(source_of(*input).number, source_of(*input).offset);
  for (const std::vector<Port>* ports : {&ports_.parameters, &ports_.results}) {
    writer.add(ports->size());
    for (const Port& port : *ports) {
      writer.add(port.misalignment, port.region.value_or(SIZE_MAX));
      writer.add_list(port.layout.shape);
      writer.add_list(port.layout.strides);
    }
  }
  for (const std::optional<std::size_t>& place : places_) writer.add(place.value_or(SIZE_MAX));
  return writer.hash();
}

}  // namespace weft::detail
