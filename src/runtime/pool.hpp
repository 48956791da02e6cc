// One device's caching allocator, for all three kinds of memory.
#pragma once

#include <array>
#include <map>

#include "runtime/queue.hpp"
#include "weft/memory.hpp"

namespace weft::detail {

struct Block {
  std::byte* address = nullptr;
  std::size_t bytes = 0;
  Usage usage = {};
};

/// Idle blocks are bounded in number and in bytes, and the oldest goes first.
class Pool {
 public:
  Pool(Driver& driver, Device device) : driver_(driver), device_(device) {}

  /// Prefers a block that `queue` can use with no wait. Throws OutOfMemory once nothing is idle.
  Block take(std::size_t bytes, Memory memory, const Queue* queue);
  void give_back(Block block, Memory memory) noexcept;

  MemoryInfo info();
  void set_limit(std::uint64_t bytes);
  /// Returns all idle blocks to the driver.
  void drop_idle();

 private:
  struct Idle {
    Block block;
    std::uint64_t age;
  };
  using Shelf = std::multimap<std::size_t, Idle>;

  Memory shelf_of(Memory memory) const { return device_.is_cpu() ? Memory::device : memory; }
  std::optional<Block> reuse(std::size_t bytes, Memory memory, const Queue* queue);
  std::optional<Block> allocate(std::size_t bytes, Memory memory);
  std::uint64_t room_for(Memory memory);
  std::size_t idle_count() const;
  void drop_oldest();

  Driver& driver_;
  Device device_;
  std::mutex mutex_;
  std::array<Shelf, 3> shelves_;
  std::array<std::uint64_t, 3> held_{};  ///< in use or idle, by kind
  std::uint64_t used_ = 0;
  std::uint64_t cached_ = 0;
  std::uint64_t clock_ = 0;
  std::optional<std::uint64_t> limit_;
};

}  // namespace weft::detail
