// Finds the sum of squares under a length.
#include "passes/autodiff/smooth_squares.hpp"

#include <set>

#include "graph/key_writer.hpp"
#include "passes/autodiff/special_functions.hpp"

namespace weft::detail {
namespace {

/// The sum of squares whose root the node is, in `type` or a wider one. Null unless the node is a
/// length, perhaps rearranged, converted or scaled.
Formula sum_of_squares_under(const Formula& length, Type type) {
  if (kind_of(length->type) != Kind::floating) return nullptr;
  const Formulas& operands = length->operands;
  if (length->as<node::Convert>() != nullptr) return sum_of_squares_under(operands[0], type);
  if (length->as<node::Reshape>() != nullptr || length->as<node::Reindex>() != nullptr) {
    const Formula inner = sum_of_squares_under(operands[0], type);
    return inner ? plain_node(length->action, inner->type, length->shape, {inner}) : nullptr;
  }
  const auto squared = [&](const Formula& x) {
    if (size_of(real_type(x->type)) >= size_of(type)) return squared_magnitude(x);
    return squared_magnitude(convert(x, is_complex(x->type) ? wide_type(x->type) : type));
  };
  if (is_apply(length, Op::abs) || is_apply(length, Op::fabs)) return squared(operands[0]);
  if (is_apply(length, Op::hypot)) return squared(operands[0]) + squared(operands[1]);
  if (is_apply(length, Op::with_square)) return operands[1];
  for (std::size_t i = 0; is_apply(length, Op::multiply) && i < 2; ++i) {
    if (count_of(operands[1 - i]->shape) != 1) continue;
    if (const Formula inner = sum_of_squares_under(operands[i], type))
      return squared(operands[1 - i]) * inner;
  }
  return nullptr;
}

/// Compares by structure, because each read of an array, and each `norm(x)` in `norm(x) * norm(x)`,
/// makes nodes of its own. It gives up on large formulas, to bound the time of recording.
bool is_same_formula(const Formula& a, const Formula& b) {
  constexpr std::size_t max_compared = 1000;
  const auto key_of = [](const Node& node) {
    KeyWriter writer;
    writer.add_node(node);
    writer.add_value(node);
    return writer.hash();
  };
  std::set<std::pair<const Node*, const Node*>> seen;
  std::vector pending{std::pair(a.get(), b.get())};
  while (!pending.empty()) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (x == y || !seen.emplace(x, y).second) continue;
    const bool is_known_by_address =
        x->operands.empty() ? x->as<node::Argument>() == nullptr : x->as<node::Mark>() != nullptr;
    if (seen.size() > max_compared || is_known_by_address || is_multi_output(*x) ||
        x->operands.size() != y->operands.size() || key_of(*x) != key_of(*y))
      return false;
    for (std::size_t i = 0; i < x->operands.size(); ++i)
      pending.emplace_back(x->operands[i].get(), y->operands[i].get());
  }
  return true;
}

/// The same number as the node, with no kink; or null.
Formula smooth_form_of(const Formula& node) {
  const Formulas& in = node->operands;
  if (is_apply(node, Op::square)) return sum_of_squares_under(in[0], node->type);
  if (!is_apply(node, Op::multiply)) return nullptr;
  Formula squares = sum_of_squares_under(in[1], node->type);
  if (!squares) return nullptr;
  if (is_same_formula(in[0], in[1])) return squares;
  // As in `0.5 * norm(x) * norm(x)`.
  for (std::size_t i = 0; is_apply(in[0], Op::multiply) && i < 2; ++i) {
    if (is_same_formula(in[0]->operands[i], in[1])) return in[0]->operands[1 - i] * squares;
  }
  return nullptr;
}

}  // namespace

Formula with_smooth_square(const Formula& node) {
  if (kind_of(node->type) != Kind::floating) return node;
  const Formula smooth = smooth_form_of(node);
  return smooth ? with_derivatives_of(node, convert(smooth, node->type)).formula : node;
}

}  // namespace weft::detail
