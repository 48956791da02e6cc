// A traced function that changes part of an array may store the rest back too. So it takes the
// array alone, while threads that write their own parts share it.
#pragma once

#include <algorithm>

#include "runtime/storage.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::detail {

class WriteTurns {
 public:
  WriteTurns() = default;
  WriteTurns(const WriteTurns&) = delete;
  WriteTurns& operator=(const WriteTurns&) = delete;
  ~WriteTurns() {
    for (const Turn& turn : std::span(turns_.data(), taken_)) {
      if (turn.is_alone) turn.mutex->unlock();
      else turn.mutex->unlock_shared();
    }
  }

  void ask(Storage& storage, bool is_alone) {
    const auto known = std::ranges::find(turns_, &storage.writers, &Turn::mutex);
    if (known == turns_.end()) turns_.push_back({&storage.writers, is_alone});
    else known->is_alone = known->is_alone || is_alone;
  }

  /// All threads take theirs in one order.
  void wait() {
    std::ranges::sort(turns_, {}, &Turn::mutex);
    for (const Turn& turn : turns_) {
      if (turn.is_alone) turn.mutex->lock();
      else turn.mutex->lock_shared();
      ++taken_;
    }
  }

 private:
  struct Turn {
    std::shared_mutex* mutex;
    bool is_alone;
  };

  SmallVector<Turn, 8> turns_;
  std::size_t taken_ = 0;
};

}  // namespace weft::detail
