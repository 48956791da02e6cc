// One device's caching allocator, for all three kinds of memory.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "device/runtime/queue.hpp"
#include "support/fork.hpp"
#include "weft/memory.hpp"

namespace weft::detail {

struct Block {
  std::byte* address = nullptr;
  std::size_t bytes = 0;
  Usage usage = {};
};

/// What a block is taken for. A cache's blocks are reported as cached instead of used, and go
/// straight back to the driver when they are dropped, so that the cache's own bound covers its
/// whole cost.
enum class Holder : std::uint8_t { array, cache };

/// Idle blocks are bounded in number and in bytes, and the oldest is released first.
class Pool {
 public:
  Pool(Driver& driver, Device device) : driver_(driver), device_(device) {}

  /// Prefers a block that `queue` can use without waiting. Throws OutOfMemory only after releasing
  /// all idle memory.
  Block take(std::size_t bytes, Memory memory, const Queue* queue, Holder holder);
  void give_back(Block block, Memory memory, Holder holder) noexcept;

  /// When memory runs out, `drop_one` is called until there is room or it returns false.
  void add_cache(std::function<bool()> drop_one);

  MemoryInfo info();
  /// The device's memory, unless a limit was set.
  std::uint64_t limit();
  void set_limit(std::uint64_t bytes);
  /// Returns to the driver all idle blocks, and all blocks that the caches can release.
  void drop_idle();

 private:
  struct Idle {
    Block block;
    std::uint64_t age;
  };
  using FreeList = std::multimap<std::size_t, Idle>;

  Memory kind_for(Memory memory) const { return device_.is_cpu() ? Memory::device : memory; }
  std::optional<Block> reuse(std::size_t bytes, Memory memory, const Queue* queue);
  std::optional<Block> allocate(std::size_t bytes, Memory memory);
  std::uint64_t room_for(Memory memory);
  std::uint64_t max_idle_bytes() const;
  std::size_t idle_count() const;
  void drop_oldest();
  void release(const Block& block, Memory memory) noexcept;
  /// Must be called without the lock, because a cache calls `give_back`.
  bool shrink_a_cache();

  Driver& driver_;
  Device device_;
  /// Held while caches shrink, so that no thread gives up while another is about to free memory.
  Mutex shrinking_;
  Mutex mutex_;
  std::array<FreeList, 3> free_lists_;
  /// The map node of the block that was reused last, so that returning a block allocates nothing.
  FreeList::node_type spare_;
  std::array<std::uint64_t, 3> held_{};  ///< in use or idle, by kind
  std::uint64_t used_ = 0;
  std::uint64_t peak_used_ = 0;  ///< since the idle blocks were last dropped
  std::uint64_t in_caches_ = 0;  ///< a part of `used_`
  std::uint64_t cached_ = 0;
  std::uint64_t clock_ = 0;
  std::optional<std::uint64_t> limit_;
  std::vector<std::function<bool()>> caches_;
};

}  // namespace weft::detail
