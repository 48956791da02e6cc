// Finds the sum of squares under a length.
#include "transform/smooth_squares.hpp"

#include <algorithm>

#include "graph/key_writer.hpp"
#include "transform/special_functions.hpp"

namespace weft::detail {
namespace {

/// Null unless the node is a length, perhaps rearranged or converted.
Formula sum_of_squares_under(const Formula& length) {
  if (kind_of(length->type) != Kind::floating) return nullptr;
  const Formulas& operands = length->operands;
  if (length->as<node::Convert>() != nullptr || length->as<node::Reshape>() != nullptr ||
      length->as<node::Reindex>() != nullptr) {
    const Formula inner = sum_of_squares_under(operands[0]);
    return inner ? remade(length, {inner}) : nullptr;
  }
  const auto* apply = length->as<node::Apply>();
  if (apply == nullptr) return nullptr;
  switch (apply->op) {
    case Op::abs:
    case Op::fabs: return squared_magnitude(operands[0]).formula;
    case Op::hypot:
      return (squared_magnitude(operands[0]) + squared_magnitude(operands[1])).formula;
    case Op::with_square: return operands[1];
    default: return nullptr;
  }
}

/// Each read of an array, and each `abs(x)` in `abs(x) * abs(x)`, makes nodes of its own.
bool is_same_formula(const Formula& a, const Formula& b, int depth = 4) {
  if (a == b) return true;
  if (depth == 0 || a->operands.empty() || a->operands.size() != b->operands.size()) return false;
  const auto key_of = [](const Formula& node) {
    KeyWriter writer;
    writer.add_node(*node);
    return writer.hash();
  };
  const auto is_same = [&](const Formula& x, const Formula& y) {
    return is_same_formula(x, y, depth - 1);
  };
  return a->as<node::Mark>() == nullptr && a->action.index() == b->action.index() &&
         std::ranges::equal(a->operands, b->operands, is_same) && key_of(a) == key_of(b);
}

}  // namespace

Formula with_smooth_square(const Formula& node) {
  const auto* apply = node->as<node::Apply>();
  if (apply == nullptr || (apply->op != Op::square && apply->op != Op::multiply)) return node;
  const Formula& length = node->operands.front();
  const Formula& other = node->operands.back();
  if (!is_same_formula(length, other)) return node;
  const Formula squares = sum_of_squares_under(length);
  return squares ? with_derivatives_of(node, squares).formula : node;
}

}  // namespace weft::detail
