// The backward sweep, and sums of structs.
#include "transform/backward.hpp"

#include <algorithm>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {

void StructFields::learn(const Formulas& roots) const {
  for (const Formula& node : in_order(roots)) {
    const auto add = [&](int offset, Type type) {
      Fields& known = fields_[node->operands[0]->type];
      if (std::ranges::count(known, std::pair(offset, type)) == 0) known.emplace_back(offset, type);
    };
    if (const auto* part = node->as<node::Extract>()) add(part->offset, node->type);
    if (const auto* part = node->as<node::Insert>()) add(part->offset, node->operands[1]->type);
    if (const auto* control = node->as<node::Control>()) {
      for (const Function& body : control->flow->bodies) learn(body.results);
    }
  }
}

StructFields::Fields StructFields::floating_fields(Type type) const {
  Fields found;
  const auto known = fields_.find(type);
  for (const auto& [offset, field] : known == fields_.end() ? Fields() : known->second) {
    if (is_record(field) && field != type) {
      for (const auto& [within, inner] : floating_fields(field))
        found.emplace_back(offset + within, inner);
    } else if (can_vary(field) && !is_record(field)) {
      for (int part = 0; part < size_of(field); part += align_of(field))
        found.emplace_back(offset + part, real_type(field));
    }
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  const auto overlap = [](const auto& a, const auto& b) {
    return a.first + size_of(a.second) > b.first;
  };
  if (std::ranges::adjacent_find(found, overlap) == found.end()) return found;
  throw Unsupported(
      "grad: two struct types of one size have different floating fields at one offset, and cannot "
      "be told apart. Pad one of them.");
}

Formula StructFields::linear(const Formulas& operands,
                             const std::function<Formula(const Formulas&)>& apply) const {
  const Type type = operands[0]->type;
  if (!is_record(type)) return apply(operands);
  learn(std::exchange(unread_, {}));
  Fields fields = floating_fields(type);
  Formula whole = scalar(false, type, "grad");
  // With no such field, any one still gives the shape.
  if (fields.empty()) fields.emplace_back(0, Type::b8);
  for (const auto& [offset, field] : fields) {
    Formulas parts = operands;
    for (Formula& part : parts) part = extract(part, offset, field);
    whole = insert(whole, offset, convert(apply(parts), field));
  }
  return whole;
}

Formula StructFields::sum(const Formula& a, const Formula& b) const {
  if (!a || !b) return a ? a : b;
  return linear({a, b}, [](const Formulas& both) { return operate(Op::add, both[0], both[1]); });
}

std::unordered_set<const Node*> varying_with(const Formulas& sources, const Formulas& order) {
  std::unordered_set<const Node*> varying;
  for (const Formula& source : sources) varying.insert(source.get());
  const auto varies = [&](const Formula& node) { return varying.contains(node.get()); };
  for (const Formula& node : order) {
    const auto* mark = node->as<node::Mark>();
    const bool passes = is_bundle(*node) || (can_vary(node->type) && count_of(node->shape) > 0);
    if (passes && (mark == nullptr || !mark->stops) && std::ranges::any_of(node->operands, varies))
      varying.insert(node.get());
  }
  return varying;
}

Formulas backward(const Formulas& outputs, const Formulas& cotangents, const Formulas& sources,
                  const StructFields& fields) {
  const std::unordered_set<const Node*> is_source = varying_with(sources, {});
  const Formulas order =
      in_order(outputs, [&](const Node& node) { return is_source.contains(&node); });
  const std::unordered_set<const Node*> varying = varying_with(sources, order);
  const auto varies = [&](const Formula& node) { return varying.contains(node.get()); };

  // A node of several results has a cotangent for each.
  ByNode<Formulas> known;
  const auto give = [&](const Formula& node, const Formula& cotangent, std::size_t index = 0) {
    if (!cotangent || !varies(node)) return;
    Formulas& own = known[node.get()];
    own.resize(std::max(own.size(), index + 1));
    own[index] = fields.sum(own[index], cotangent);
  };
  for (std::size_t i = 0; i < outputs.size(); ++i) give(outputs[i], cotangents[i]);
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    const Formula& node = *each;
    if (!known.contains(node.get()) || is_source.contains(node.get())) continue;
    const Formulas own = std::move(known.extract(node.get()).mapped());
    if (const auto* picked = node->as<node::Pick>()) {
      give(node->operands[0], own[0], picked->index);
      continue;
    }
    BackwardStep step{node, {}, fields};
    for (const Formula& operand : node->operands) step.varies.push_back(varies(operand));
    const Formulas given =
        is_bundle(*node) ? through_bundle(step, own) : through_array_node(step, own[0]);
    for (std::size_t i = 0; i < given.size(); ++i) give(node->operands[i], given[i]);
  }

  Formulas found;
  for (const Formula& source : sources)
    found.push_back(known.contains(source.get()) ? known[source.get()][0] : zeros_like(source));
  return found;
}

}  // namespace weft::detail
