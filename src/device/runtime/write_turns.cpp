// Holds a writer back while another has elements that the two cannot share.
#include "device/runtime/write_turns.hpp"

#include <algorithm>
#include <utility>

#include "core/layout.hpp"
#include "device/runtime/storage.hpp"

namespace weft::detail {

void Writers::enter(std::span<const WriteTurn> turns) {
  const auto is_in_the_way = [&](const WriteTurn* other) {
    return std::ranges::any_of(turns, [&](const WriteTurn& own) {
      return (own.is_alone || other->is_alone) && may_overlap(*own.part, *other->part);
    });
  };
  std::unique_lock lock(mutex_);
  while (std::ranges::any_of(turns_, is_in_the_way)) {
    is_awaited_ = true;
    const std::uint32_t seen = wakings_;
    lock.unlock();
    wakings_.wait(seen);
    lock.lock();
  }
  for (const WriteTurn& turn : turns) turns_.push_back(&turn);
}

void Writers::leave(std::span<const WriteTurn> turns) noexcept {
  const std::lock_guard lock(mutex_);
  for (const WriteTurn& turn : turns) {
    *std::ranges::find(turns_, &turn) = turns_.back();
    turns_.pop_back();
  }
  if (!std::exchange(is_awaited_, false)) return;
  ++wakings_;
  wakings_.notify_all();
}

std::span<const WriteTurn> WriteTurns::group_at(std::size_t first) const {
  std::size_t end = first + 1;
  while (end < turns_.size() && turns_[end].part->storage == turns_[first].part->storage) ++end;
  return {&turns_[first], end - first};
}

// All threads take the storages in one order.
void WriteTurns::wait() {
  std::ranges::sort(turns_, {}, [](const WriteTurn& turn) { return turn.part->storage.get(); });
  while (taken_ < turns_.size()) {
    const std::span<const WriteTurn> group = group_at(taken_);
    group[0].part->storage->writers().enter(group);
    taken_ += group.size();
  }
}

WriteTurns::~WriteTurns() {
  for (std::size_t first = 0; first < taken_;) {
    const std::span<const WriteTurn> group = group_at(first);
    group[0].part->storage->writers().leave(group);
    first += group.size();
  }
}

}  // namespace weft::detail
