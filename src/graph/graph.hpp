// A formula's nodes in topological order, with its arrays and scalars numbered.
#pragma once

#include "graph/node.hpp"
#include "support/hash.hpp"

namespace weft::detail {

/// Operands come before their users, and the root is last. It points into the formula, which must
/// outlive it. Building the graph of a small formula allocates nothing.
class Graph {
 public:
  using Index = std::uint32_t;

  /// The number of arrays, and of scalars, that fit without allocating.
  static constexpr std::size_t inline_leaves = 16;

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

  /// Covers everything that a statement's plan depends on. That includes the alignment of
  /// addresses, but not the addresses themselves or the values of scalars.
  Hash key(const Tensor& result, Device device) const;

 private:
  struct Entry {
    const Node* node;
    Index first;  ///< where its operands start in `operands_`; for a leaf, its slot
  };

  Index add_leaf(const Node& node);

  SmallVector<Entry, 32> entries_;
  SmallVector<Index, 64> operands_;
  SmallVector<const node::Input*, inline_leaves> inputs_;
  SmallVector<Index, inline_leaves> input_entries_;
  SmallVector<const node::Argument*, inline_leaves> arguments_;
  bool checks_ = false;
};

/// The widest access that kernels make, in bytes.
inline constexpr int vector_bytes = 16;

/// The address modulo `vector_bytes`.
inline int misalignment(const Tensor& tensor) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(tensor.address) % vector_bytes);
}

}  // namespace weft::detail
