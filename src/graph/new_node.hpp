// Allocates nodes. Each statement makes and frees several, so a thread keeps some blocks for reuse.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// Room for a Node, and for the reference counts that `allocate_shared` puts beside it.
inline constexpr std::size_t node_block_bytes = sizeof(Node) + 32;

void* take_node_block();
/// Any thread may give it back.
void give_node_block(void* block) noexcept;

template <class T>
struct NodeAllocator {
  using value_type = T;

  NodeAllocator() = default;
  template <class U>
  NodeAllocator(const NodeAllocator<U>& /*other*/) {}
  bool operator==(const NodeAllocator&) const = default;

  T* allocate(std::size_t /*one*/) {
    static_assert(sizeof(T) <= node_block_bytes);
    return static_cast<T*>(take_node_block());
  }
  void deallocate(T* block, std::size_t /*one*/) noexcept { give_node_block(block); }
};

/// It has no operands and no place yet.
template <class Action>
std::shared_ptr<Node> new_node(Action&& action, Type type, const Shape& shape) {
  return std::allocate_shared<Node>(NodeAllocator<Node>(), std::forward<Action>(action), type,
                                    shape);
}

}  // namespace weft::detail
