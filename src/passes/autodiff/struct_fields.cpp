// Linear functions and running sums of numbers, or of the fields of structs.
#include <algorithm>
#include <utility>

#include "passes/autodiff/backward.hpp"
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

StructFields::Fields StructFields::fields_to_widen(Type type) const {
  if (!is_record(type)) return {};
  learn(std::exchange(unread_, {}));
  Fields fields = floating_fields(type);
  if (std::ranges::none_of(fields, is_half, &Fields::value_type::second)) fields.clear();
  return fields;
}

Formulas StructFields::widened(const Formula& x) const {
  Formulas parts;
  for (const auto& [offset, field] : fields_to_widen(x->type))
    parts.push_back(convert(extract(x, offset, field), sum_type(field)));
  if (parts.empty()) parts.push_back(convert(x, sum_type(x->type)));
  return parts;
}

Formulas StructFields::sum(Formulas total, const Formula& x) const {
  Formulas parts = widened(x);
  if (total.empty()) return parts;
  for (std::size_t i = 0; i < total.size(); ++i) {
    total[i] = linear({total[i], parts[i]},
                      [](const Formulas& both) { return operate(Op::add, both[0], both[1]); });
  }
  return total;
}

Formula StructFields::finished(const Formulas& total, Type type) const {
  const Fields fields = fields_to_widen(type);
  if (fields.empty()) return total[0];
  Formula whole = scalar(false, type, "grad");
  for (std::size_t i = 0; i < fields.size(); ++i)
    whole = insert(whole, fields[i].first, convert(total[i], fields[i].second));
  return whole;
}

}  // namespace weft::detail
