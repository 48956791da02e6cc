// What a folder of ops/ needs to define a primitive operation. The rules are those of `OpDef`.
#pragma once

#include <utility>

#include "graph/key_writer.hpp"
#include "graph/term.hpp"
#include "loops/lowering.hpp"
#include "passes/autodiff/backward.hpp"
#include "passes/batching/batch_step.hpp"
#include "stablehlo/parts.hpp"
#include "weft/core/reflect.hpp"

namespace weft::detail {

/// Adds a number, an enum, a shape, or a struct or array of those, field by field.
template <class T>
void add_attribute(KeyWriter& key, const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) key.add(value);
  else if constexpr (std::is_same_v<T, Shape>) key.add_list(value);
  else if constexpr (requires { key.add_hash(value->hash); }) key.add_hash(value->hash);
  else if constexpr (!std::is_empty_v<T>)
    for_each_field(value, [&](const auto& field) { add_attribute(key, field); });
}

/// The base of an operation whose attributes are the fields of a plain struct. Every field goes
/// into the key of a plan, so two operations that differ can never share one.
template <class Fields>
class OpDefWith : public OpDef, public Fields {
 public:
  using Attributes = Fields;

  explicit OpDefWith(Attributes values) : Attributes(std::move(values)) {}
  void write_attributes(KeyWriter& key) const final { add_attribute<Attributes>(key, *this); }
};

template <class Def>
Formula make_op(typename Def::Attributes attributes, Formulas operands) {
  const std::shared_ptr<const OpDef> op = std::make_shared<Def>(std::move(attributes));
  const auto [type, shape] = op->infer(operands);
  return make_node(node::Primitive{op}, type, shape, std::move(operands), op->name());
}

/// For an operand that an operation only writes.
inline Formula unwritten(Type type, const Shape& shape) {
  return plain_node(node::Undef{}, type, shape, {});
}
inline Formula unwritten_like(const Formula& model) { return unwritten(model->type, model->shape); }

/// Makes a multi-output operation, and gives the new value of each operand that it updates. Its
/// operands are `updated` and then `inputs`.
template <class Def>
Formulas results_of(typename Def::Attributes attributes, Formulas updated, const Formulas& inputs) {
  Formulas operands = updated;
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  const Formula node = make_op<Def>(std::move(attributes), std::move(operands));
  for (std::size_t i = 0; i < updated.size(); ++i)
    updated[i] = get_result(node, i, updated[i]->type, updated[i]->shape);
  return updated;
}

/// Sums over the axes along which `shape` is broadcast. That has the rank of `x`, or is empty.
inline Formula summed_to_shape(const Formula& x, const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < x->shape.rank(); ++axis) {
    if (shape.empty() || shape[axis] != x->shape[axis]) axes.push_back(axis);
  }
  return axes.empty() ? x : reshape(reduce(Reduction::sum, x, axes, 0), shape);
}

/// The cotangent of an operand, with its liveness. `reads` maps a region of the result to the
/// elements of the operand that it depends on, and is called only if the sweep will need those.
template <class Reads>
Cotangent cotangent_of(const BackwardStep& step, std::size_t operand, Formula value,
                       const Cotangent& result, const Reads& reads) {
  if (step.beyond[operand] == Hazard::none) return {std::move(value)};
  return {std::move(value),
          {step.node->operands[operand]->type, reads(result.live.region(step.node->shape))}};
}

}  // namespace weft::detail
