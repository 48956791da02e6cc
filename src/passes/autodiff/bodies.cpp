// Questions about bodies, the replacement of forward passes, and the ports for cotangents.
#include "passes/autodiff/bodies.hpp"

#include <algorithm>

#include "graph/indexing.hpp"
#include "passes/autodiff/silent.hpp"
#include "passes/unused_results.hpp"

namespace weft::detail {

Formulas parameters_like(const Formulas& models) {
  Formulas made;
  for (const Formula& model : models) made.push_back(make_parameter(model->type, model->shape));
  return made;
}

std::int64_t total_bytes_of(const Formulas& arrays) {
  std::int64_t bytes = 0;
  for (const Formula& array : arrays) bytes += count_of(array->shape) * size_of(array->type);
  return bytes;
}

std::unordered_set<const Node*> depending_on(const Formulas& sources, const Formulas& order) {
  std::unordered_set<const Node*> found;
  for (const Formula& source : sources) found.insert(source.get());
  const auto depends = [&](const Formula& node) { return found.contains(node.get()); };
  for (const Formula& node : order) {
    if (std::ranges::any_of(node->operands, depends)) found.insert(node.get());
  }
  return found;
}

bool holds_form(const Node& node, ControlFlow::Form form) {
  const auto* control = node.as<node::Control>();
  if (control == nullptr) return false;
  const auto holds = [&](const Formula& inner) { return holds_form(*inner, form); };
  return control->flow->form == form ||
         std::ranges::any_of(control->flow->bodies, [&](const Function& body) {
           return std::ranges::any_of(in_order(body.results), holds);
         });
}

std::vector<bool> varying_parameters(const ControlFlow& flow, std::vector<bool> operands) {
  const Function& body = flow.bodies[0];
  operands.resize(body.parameters.size());
  if (!is_loop(flow)) return operands;
  const Formulas order = in_order(body.results);
  const auto varies = [&](std::size_t i) -> bool { return operands[i]; };
  for (std::vector<bool> before; before != operands;) {
    before = operands;
    const auto reached =
        varying_with(chosen(body.parameters, indices_where(0, operands.size(), varies)), order);
    for (std::size_t i = 0; i < flow.carried; ++i)
      operands[i] = operands[i] || reached.contains(body.results[i].get());
  }
  return operands;
}

// A replacement may itself read results that are replaced, so the walk goes on through it.
Formulas Replacements::applied_to(const Formulas& roots, const Formulas& kept) const {
  if (results_.empty()) return roots;
  ByNode<Formula> images;
  Silencer silenced;
  for (const Formula& node : kept) images[node.get()] = node;
  for (Formulas pending = roots; !pending.empty();) {
    const Formula node = pending.back();
    if (images.contains(node.get())) {
      pending.pop_back();
      continue;
    }
    const auto* picked = node->as<node::GetResult>();
    const auto replaced = picked != nullptr ? results_.find(node->operands[0]) : results_.end();
    const bool is_replaced = replaced != results_.end();
    Formulas inputs = is_replaced ? Formulas{replaced->second[picked->index]} : node->operands;
    const std::size_t waiting = pending.size();
    for (Formula& input : inputs) {
      const auto image = images.find(input.get());
      if (image == images.end()) pending.push_back(input);
      else input = image->second;
    }
    if (pending.size() > waiting) continue;
    // A node that prints stays among the effects of its function, so its copy must not print too.
    images[node.get()] = is_replaced                ? inputs[0]
                         : inputs == node->operands ? node
                                                    : silenced(remade(node, inputs));
  }
  Formulas made;
  for (const Formula& root : roots) made.push_back(images[root.get()]);
  return made;
}

CotangentPorts::CotangentPorts(Formulas models, std::vector<Hazard> beyond)
    : models_(std::move(models)), beyond_(std::move(beyond)), cases_(models_.size()) {}

Liveness CotangentPorts::liveness_of(const Cotangent& cotangent, std::size_t i) const {
  return beyond_[i] == Hazard::none ? Liveness() : cotangent.liveness();
}

bool CotangentPorts::admit(const Cotangents& cotangents) {
  std::vector<MaskPorts> ports;
  for (std::size_t i = 0; i < models_.size(); ++i) {
    cases_[i].push_back(liveness_of(cotangents[i], i));
    ports.emplace_back(models_[i]->type, models_[i]->shape, cases_[i]);
  }
  const bool has_changed = ports != ports_;
  ports_ = std::move(ports);
  return has_changed;
}

Formulas CotangentPorts::pack(const Cotangents& cotangents) const {
  Formulas arrays;
  for (std::size_t i = 0; i < models_.size(); ++i) {
    const Formula& value = cotangents[i].value;
    arrays.push_back(convert(value ? value : zeros_like(models_[i]), sum_type(models_[i]->type)));
    arrays = listed(std::move(arrays), ports_[i].masks_of(liveness_of(cotangents[i], i)));
  }
  return arrays;
}

Cotangents CotangentPorts::unpack(Formulas::const_iterator& next) const {
  Cotangents cotangents;
  for (const MaskPorts& ports : ports_) {
    const Formula& value = *next++;
    cotangents.push_back({value, ports.read(next, value->shape)});
  }
  return cotangents;
}

Cotangents CotangentPorts::unpack(const Formulas& arrays) const {
  auto next = arrays.begin();
  return unpack(next);
}

PassedCotangents::PassedCotangents(const Cotangents& outside, const Formulas& models,
                                   std::optional<std::int64_t> count) {
  CotangentPorts ports(models, std::vector(models.size(), Hazard::singular));
  ports.admit(outside);
  operands = ports.pack(outside);
  for (Formula& array : operands) {
    const Shape shape = count ? taken_shape(array->shape, {}, 0) : array->shape;
    parameters.push_back(make_parameter(array->type, shape));
    if (count) array = broadcast(array, extended({*count}, shape), "grad");
  }
  inside = ports.unpack(parameters);
}

}  // namespace weft::detail
