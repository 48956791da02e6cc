// What a rule of `vmap` is given: one node, and its operands for a whole batch of replicas.
#pragma once

#include "graph/function.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {

/// The shape of `count` stacked arrays.
inline Shape stacked_shape(std::int64_t count, const Shape& shape) {
  return extended({count}, shape);
}

/// A view of `count` copies of `x`, along a new first axis.
inline Formula replicated(const Formula& x, std::int64_t count) {
  IndexMap map{stacked_shape(count, x->shape), {}};
  for (int axis = 0; axis < x->shape.rank(); ++axis) map.sources.push_back({0, 1, axis + 1});
  return reindex(x, std::move(map));
}

/// At least one operand is batched. A rule gives one result for an ordinary node, and one for each
/// updated operand of a multi-output operation. Each has the new first axis, even if the operand
/// that it updates has none.
struct BatchStep {
  /// The node as one replica has it. Only the types and shapes of its operands are meaningful.
  Formula node;
  /// A batched operand has a new first axis of extent `count`. All replicas share each other one.
  Formulas operands;
  std::vector<bool> is_batched;
  std::int64_t count;  ///< at least 1
  /// Null, or a bool for each replica: whether it takes the branch or the iteration that holds the
  /// node. The results of an inactive replica are discarded, but its operands may hold anything, so
  /// it must not report an error, print, or run for ever.
  Formula active;

  /// Operand `i` with the new axis, whether or not it is batched.
  Formula batched(std::size_t i) const {
    return is_batched[i] ? operands[i] : replicated(operands[i], count);
  }
};

}  // namespace weft::detail
