// Replaces a tiny primitive by its decomposition, if that has only nodes that fuse.
#include "passes/tiny_primitives.hpp"

#include <algorithm>

#include "graph/op_def.hpp"
#include "passes/simplify.hpp"

namespace weft::detail {
namespace {

bool is_tiny(const Formula& node) {
  // Beyond matrices of 12 by 12, a library's faster arithmetic outweighs the cost of calling it.
  constexpr std::int64_t max_elements = 144;
  return count_of(node->shape) <= max_elements;
}

Formula decomposed_if_tiny(const Formula& node) {
  const OpDef* op = op_of(*node);
  if (op == nullptr || is_multi_output(*node) || !is_tiny(node) ||
      !std::ranges::all_of(node->operands, is_tiny))
    return node;
  const auto is_operand = [&](const Node& part) {
    return std::ranges::count(node->operands, &part, &Formula::get) > 0;
  };
  const auto is_formula = [&](const Formula& part) {
    return is_operand(*part) || part->operands.empty() || is_pointwise(*part) ||
           part->as<node::Reindex>() != nullptr || part->as<node::Reshape>() != nullptr ||
           part->as<node::Reduce>() != nullptr;
  };
  const Formula image = op->decompose(node);
  return image && std::ranges::all_of(in_order({image}, is_operand), is_formula) ? image : node;
}

}  // namespace

Function with_tiny_primitives_decomposed(const Function& function) {
  bool has_changed = false;
  const auto rule = [&](const Formula& node) {
    Formula image = decomposed_if_tiny(node);
    has_changed = has_changed || image != node;
    return image;
  };
  const Function made = rewritten_deeply(function, [&] { return rule; });
  return has_changed ? simplified(made) : function;
}

}  // namespace weft::detail
