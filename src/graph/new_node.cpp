// Each thread's list of free blocks for nodes.
#include "graph/new_node.hpp"

#include <utility>

namespace weft::detail {
namespace {

/// More blocks would serve longer formulas, and stay unused in every thread that once made one.
/// AddressSanitizer can find a use after free only if there are none.
#ifdef __SANITIZE_ADDRESS__
constexpr int max_free_blocks = 0;
#else
constexpr int max_free_blocks = 256;
#endif

struct FreeBlock {
  FreeBlock* next;
};

/// It has no destructor, because nodes are still freed while a thread or the program exits.
struct FreeBlocks {
  FreeBlock* first = nullptr;
  int room = 0;  ///< stays 0 unless a `FreeBlocksOwner` will free the blocks
};
constinit thread_local FreeBlocks free_blocks;

struct FreeBlocksOwner {
  FreeBlocksOwner() { free_blocks.room = max_free_blocks; }
  FreeBlocksOwner(const FreeBlocksOwner&) = delete;
  FreeBlocksOwner& operator=(const FreeBlocksOwner&) = delete;
  ~FreeBlocksOwner() {
    while (free_blocks.first != nullptr) ::operator delete(take_node_block());
    free_blocks.room = 0;
  }
};

}  // namespace

void* take_node_block() {
  FreeBlocks& own = free_blocks;
  if (own.first == nullptr) {
    thread_local const FreeBlocksOwner owner;
    return ::operator new(node_block_bytes);
  }
  ++own.room;
  return std::exchange(own.first, own.first->next);
}

void give_node_block(void* block) noexcept {
  FreeBlocks& own = free_blocks;
  if (own.room == 0) return ::operator delete(block);
  --own.room;
  own.first = new (block) FreeBlock{own.first};
}

}  // namespace weft::detail
