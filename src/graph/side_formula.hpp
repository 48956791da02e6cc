// A formula that a primitive evaluates inside its own kernel.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// A producer gives the elements that the primitive works on, and a consumer is applied to the
/// elements that it computes. The leaf `Traced{i}` stands for the primitive's operand `i`. Scalars
/// are operands too, so its only other leaf is Iota.
struct SideFormula {
  /// In a consumer, the index of the `Traced` leaf that stands for the primitive's own value.
  static constexpr std::size_t given = SIZE_MAX;

  explicit SideFormula(Formula formula);

  /// Whether it only passes on an operand or the primitive's value.
  bool is_trivial() const { return root->as<node::Traced>() != nullptr; }

  Formula root;
  Hash hash;
  std::vector<const char*> operations;  ///< for `explain`
  int instructions = 0;                 ///< roughly, for one element
  /// Whether it has any rearrangement but a broadcast.
  bool moves_elements = false;
};

using Side = std::shared_ptr<const SideFormula>;

/// The consumer that stores the primitive's value as it is.
Side plain_result(Type type, const Shape& shape);

/// A rough count of the instructions for one element of the node, without those of its operands.
int own_instructions(const Node& node);

}  // namespace weft::detail
