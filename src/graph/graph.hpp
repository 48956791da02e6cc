// A formula's nodes in a flat order, with its arrays and scalars numbered.
#pragma once

#include "graph/node.hpp"
#include "support/hash.hpp"

namespace weft::detail {

/// Operands come before their users, and the root is last. It points into the formula, which must
/// outlive it. Making one allocates nothing while the formula is small.
class Graph {
 public:
  using Index = std::uint32_t;

  explicit Graph(const Formula& root);

  Index size() const { return static_cast<Index>(entries_.size()); }
  Index root() const { return size() - 1; }
  const Node& operator[](Index index) const { return *entries_[index].node; }
  std::span<const Index> operands(Index index) const {
    if (entries_[index].node->operands.empty()) return {};
    return {operands_.data() + entries_[index].first, entries_[index].node->operands.size()};
  }

  /// The position of a leaf among `inputs()` or `arguments()`.
  Index slot(Index index) const { return entries_[index].first; }
  std::span<const node::Input* const> inputs() const { return inputs_; }
  std::span<const node::Argument* const> arguments() const { return arguments_; }

  /// Whether running it may report a bad index.
  bool checks_indices() const { return checks_; }

  /// Covers all that a plan depends on: not addresses, but for their alignment, nor scalar values.
  Hash key(const Tensor& result, Device device) const;

 private:
  struct Entry {
    const Node* node;
    Index first;  ///< in `operands_`, or the slot of a leaf
  };

  Index add_leaf(const Node& node);

  SmallVector<Entry, 32> entries_;
  SmallVector<Index, 64> operands_;
  SmallVector<const node::Input*, 16> inputs_;
  SmallVector<Index, 16> input_entries_;
  SmallVector<const node::Argument*, 16> arguments_;
  bool checks_ = false;
};

/// The widest access that kernels make, in bytes.
inline constexpr int vector_bytes = 16;

/// The address modulo `vector_bytes`.
inline int misalignment(const Tensor& tensor) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(tensor.address) % vector_bytes);
}

}  // namespace weft::detail
