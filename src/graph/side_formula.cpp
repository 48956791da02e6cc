// Summarises a formula that a primitive evaluates inside its own kernel.
#include "graph/side_formula.hpp"

#include "codegen/spelling.hpp"

namespace weft::detail {

SideFormula::SideFormula(Formula formula) : root(std::move(formula)), hash(hash_of({{}, {root}})) {
  for (const Formula& part : in_order({root})) {
    if (const char* name = operation_name(*part)) operations.push_back(name);
    instructions += own_instructions(*part);
    moves_elements |= !part->operands.empty() && !is_pointwise(*part) && !is_broadcast(*part);
  }
}

Side plain_result(Type type, const Shape& shape) {
  return std::make_shared<SideFormula>(
      plain_node(node::Traced{SideFormula::given}, type, shape, {}));
}

int own_instructions(const Node& node) {
  constexpr int per_draw = 100, per_index = 4;
  if (const auto* apply = node.as<node::Apply>())
    return ir::cost_of(apply->op, node.operands.back()->type);
  if (node.as<node::Draw>() != nullptr) return per_draw;
  if (node.operands.empty() || node.as<node::Reindex>() != nullptr) return 0;
  return is_pointwise(node) ? 1 : per_index * static_cast<int>(node.operands.size());
}

}  // namespace weft::detail
