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
Formula replicated(const Formula& x, std::int64_t count);
/// Inserts axes of extent 1 after the first until `x` has the rank, so that it broadcasts as each
/// of its slices would.
Formula aligned_to(const Formula& x, int rank);
/// Merges the first axis into the one that was `axis` in each slice, as its slower part.
Formula merged_into(const Formula& x, int axis);
/// The reverse of `merged_into`.
Formula split_from(const Formula& x, int axis, std::int64_t count);

/// At least one operand is batched. A rule gives one result for an ordinary node, and one for each
/// updated operand of a multi-output operation. Each has the new first axis, even if the operand
/// that it updates has none; a result without it is shared by all replicas. Any further formulas
/// are the effects that replace the node, if it is one.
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
  /// The shape of the node's result, with the new axis.
  Shape shape() const { return stacked_shape(count, node->shape); }
};

}  // namespace weft::detail
