// Makes a writer wait while another holds a conflicting lock.
#include "device/runtime/write_locks.hpp"

#include <algorithm>
#include <utility>

#include "core/layout.hpp"
#include "device/runtime/storage.hpp"

namespace weft::detail {

void Writers::enter(std::span<const WriteLock> locks) {
  const auto conflicts = [&](const WriteLock* other) {
    return std::ranges::any_of(locks, [&](const WriteLock& own) {
      return (own.is_exclusive || other->is_exclusive) && may_overlap(*own.part, *other->part);
    });
  };
  std::unique_lock lock(mutex_);
  while (std::ranges::any_of(locks_, conflicts)) {
    is_awaited_ = true;
    const std::uint32_t seen = wakings_;
    lock.unlock();
    wakings_.wait(seen);
    lock.lock();
  }
  for (const WriteLock& own : locks) locks_.push_back(&own);
}

void Writers::leave(std::span<const WriteLock> locks) noexcept {
  const std::lock_guard lock(mutex_);
  for (const WriteLock& own : locks) {
    *std::ranges::find(locks_, &own) = locks_.back();
    locks_.pop_back();
  }
  if (!std::exchange(is_awaited_, false)) return;
  ++wakings_;
  wakings_.notify_all();
}

std::span<const WriteLock> WriteLocks::group_at(std::size_t first) const {
  std::size_t end = first + 1;
  while (end < locks_.size() && locks_[end].part->storage == locks_[first].part->storage) ++end;
  return {&locks_[first], end - first};
}

// All threads lock storages in order of address, which prevents deadlock.
void WriteLocks::wait() {
  std::ranges::sort(locks_, {}, [](const WriteLock& own) { return own.part->storage.get(); });
  while (taken_ < locks_.size()) {
    const std::span<const WriteLock> group = group_at(taken_);
    group[0].part->storage->writers().enter(group);
    taken_ += group.size();
  }
}

WriteLocks::~WriteLocks() {
  for (std::size_t first = 0; first < taken_;) {
    const std::span<const WriteLock> group = group_at(first);
    group[0].part->storage->writers().leave(group);
    first += group.size();
  }
}

}  // namespace weft::detail
