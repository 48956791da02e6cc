// One device's caching allocator.
#include "device/runtime/pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "device/driver/cpu/host.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Bounds the time to find the oldest block, which is a linear search.
constexpr std::size_t max_idle_blocks = 4096;
/// How many idle blocks that fit are examined for one that needs no wait, before taking the first.
constexpr int max_candidates = 8;

/// Rounds up to 256 bytes, or by less than 1% if that is more, so that similar sizes share blocks.
std::size_t rounded(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 256, 256);
  return (bytes + step - 1) / step * step;
}

std::size_t index_of(Memory memory) { return static_cast<std::size_t>(memory); }

std::uint64_t minus(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; }

}  // namespace

Block Pool::take(std::size_t bytes, Memory memory, const Queue* queue, Holder holder) {
  const auto attempt = [&] {
    const std::lock_guard lock(mutex_);
    std::optional<Block> block = reuse(rounded(bytes), kind_for(memory), queue);
    if (!block) block = allocate(rounded(bytes), kind_for(memory));
    if (!block) return block;
    used_ += block->bytes;
    peak_used_ = std::max(peak_used_, used_);
    if (holder == Holder::cache) in_caches_ += block->bytes;
    tally.allocations.fetch_add(1, std::memory_order_relaxed);
    return block;
  };
  if (std::optional<Block> block = attempt()) return std::move(*block);
  const std::lock_guard alone(shrinking_);
  do {
    if (std::optional<Block> block = attempt()) return std::move(*block);
  } while (shrink_a_cache());

  const std::lock_guard lock(mutex_);
  const std::string bound =
      limit_ ? text("the limit is {}", byte_text(*limit_))
             : text("the device has {} free of {}", byte_text(driver_.free_memory()),
                    byte_text(driver_.info().total_memory));
  throw OutOfMemory(text("cannot allocate {} on {}: arrays there use {}, and {}.", byte_text(bytes),
                         to_string(Place(device_, memory)), byte_text(used_), bound));
}

void Pool::add_cache(std::function<bool()> drop_one) {
  const std::lock_guard lock(mutex_);
  caches_.push_back(std::move(drop_one));
}

bool Pool::shrink_a_cache() {
  std::unique_lock lock(mutex_);
  const std::vector<std::function<bool()>> caches = caches_;
  lock.unlock();
  return std::ranges::any_of(caches, [](const auto& drop_one) { return drop_one(); });
}

std::optional<Block> Pool::reuse(std::size_t bytes, Memory memory, const Queue* queue) {
  FreeList& list = free_lists_[index_of(memory)];
  const auto first = list.lower_bound(bytes);
  // A block may be an eighth too large, but not under a limit, where all that fits must succeed.
  const std::size_t largest = limit_ ? bytes : bytes + bytes / 8;
  const auto fits = [&](FreeList::iterator idle) {
    return idle != list.end() && idle->first <= largest;
  };
  if (!fits(first)) return std::nullopt;
  auto chosen = first;
  for (int tried = 0;
       fits(chosen) && tried < max_candidates && !chosen->second.block.usage.is_free_for(queue);
       ++tried)
    ++chosen;
  if (!fits(chosen)) chosen = first;
  cached_ -= chosen->first;
  spare_ = list.extract(chosen);
  return std::move(spare_.mapped().block);
}

// Host and unified memory are overcommitted, and running out kills the process or hangs the GPU.
std::uint64_t Pool::room_for(Memory memory) {
  const std::uint64_t total = driver_.info().total_memory;
  const std::uint64_t held = held_[index_of(memory)];
  std::uint64_t room = UINT64_MAX;
  if (memory == Memory::pinned) {
    room = minus(host_total_memory(), held);
  } else if (limit_.value_or(0) <= total) {
    room = minus(total, held_[index_of(Memory::device)] + held_[index_of(Memory::unified)]);
    if (memory == Memory::unified) room = std::min(room, driver_.free_memory());
  }
  return limit_ ? std::min(room, minus(*limit_, used_ + cached_)) : room;
}

std::optional<Block> Pool::allocate(std::size_t bytes, Memory memory) {
  for (;;) {
    if (void* address = bytes <= room_for(memory) ? driver_.allocate(bytes, memory) : nullptr) {
      held_[index_of(memory)] += bytes;
      return Block{static_cast<std::byte*>(address), bytes};
    }
    if (cached_ == 0) return std::nullopt;
    for (const std::uint64_t wanted = minus(cached_, bytes); cached_ > wanted;) drop_oldest();
  }
}

void Pool::give_back(Block block, Memory memory, Holder holder) noexcept {
  const Memory kind = kind_for(memory);
  const std::lock_guard lock(mutex_);
  const std::size_t bytes = block.bytes;
  used_ -= bytes;
  if (holder == Holder::cache) {
    in_caches_ -= bytes;
    return release(block, kind);
  }
  cached_ += bytes;
  // Insert before blocks of equal size, as the block used last is the likeliest to be in cache.
  FreeList& list = free_lists_[index_of(kind)];
  if (spare_) {
    spare_.key() = bytes;
    spare_.mapped() = {std::move(block), ++clock_};
    list.insert(list.lower_bound(bytes), std::exchange(spare_, {}));
  } else {
    list.emplace_hint(list.lower_bound(bytes), bytes, Idle{std::move(block), ++clock_});
  }
  while (cached_ > 0 && (cached_ > max_idle_bytes() || idle_count() > max_idle_blocks ||
                         used_ + cached_ > limit_.value_or(UINT64_MAX)))
    drop_oldest();
}

// A growing array leaves blocks of sizes that are never used again, so the bound follows the peak
// use. It is a multiple of the peak, as each phase of a loop may need blocks of different sizes.
std::uint64_t Pool::max_idle_bytes() const {
  constexpr std::uint64_t always_allowed = 32 << 20, peak_multiple = 4;
  // The host's memory is shared with everything else that the program does.
  const std::uint64_t share = driver_.info().total_memory / (device_.is_cpu() ? 4 : 2);
  return std::min(share, std::max(peak_multiple * peak_used_, always_allowed));
}

std::size_t Pool::idle_count() const {
  return free_lists_[0].size() + free_lists_[1].size() + free_lists_[2].size();
}

void Pool::drop_oldest() {
  std::size_t kind = 0;
  std::optional<FreeList::iterator> oldest;
  for (std::size_t i = 0; i < free_lists_.size(); ++i) {
    for (auto idle = free_lists_[i].begin(); idle != free_lists_[i].end(); ++idle) {
      if (oldest && (*oldest)->second.age < idle->second.age) continue;
      oldest = idle;
      kind = i;
    }
  }
  if (!oldest) return;
  const Block block = std::move(free_lists_[kind].extract(*oldest).mapped().block);
  cached_ -= block.bytes;
  release(block, static_cast<Memory>(kind));
}

void Pool::release(const Block& block, Memory memory) noexcept {
  held_[index_of(memory)] -= block.bytes;
  for (const auto& queue : block.usage.blockers(Intent::write)) queue->settle();
  driver_.deallocate(block.address, memory);
}

void Pool::drop_idle() {
  const std::lock_guard alone(shrinking_);
  while (shrink_a_cache()) {
  }
  const std::lock_guard lock(mutex_);
  while (cached_ > 0) drop_oldest();
  peak_used_ = used_;
}

void Pool::set_limit(std::uint64_t bytes) {
  const auto caches_exceed = [&] {
    const std::lock_guard lock(mutex_);
    return in_caches_ > 0 && used_ > bytes;
  };
  const std::lock_guard alone(shrinking_);
  while (caches_exceed() && shrink_a_cache()) {
  }
  const std::lock_guard lock(mutex_);
  limit_ = bytes == driver_.info().total_memory ? std::nullopt : std::optional(bytes);
  while (cached_ > minus(bytes, used_)) drop_oldest();
}

std::uint64_t Pool::limit() {
  const std::lock_guard lock(mutex_);
  return limit_.value_or(driver_.info().total_memory);
}

MemoryInfo Pool::info() {
  const std::lock_guard lock(mutex_);
  const std::uint64_t total = driver_.info().total_memory;
  return {used_ - in_caches_, cached_ + in_caches_, driver_.free_memory(), total,
          limit_.value_or(total)};
}

}  // namespace weft::detail
