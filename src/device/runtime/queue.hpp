// Streams, and the record of each block's last uses that orders work between streams.
#pragma once

#include <atomic>
#include <list>
#include <optional>
#include <vector>

#include "device/driver/driver.hpp"
#include "support/fork.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {

/// Numbers the pieces of work on one queue, from 1.
using Ticket = std::uint64_t;
/// The ticket of work that Weft cannot see, such as the user's own kernels. It never finishes.
inline constexpr Ticket open_ticket = UINT64_MAX;

/// A stream, and how much of its work is known to be done. Tickets cost no driver call, and an
/// event is recorded only when another stream has to wait.
class Queue : public std::enable_shared_from_this<Queue>, NonCopyable {
 public:
  /// `order` guards the tickets of all the device's queues, and the usage of all its blocks.
  Queue(Driver& driver, Mutex& order, std::optional<NativeStream> adopted, std::uint32_t number);
  ~Queue();

  /// Sends all work that is held back, and returns the stream for the caller's use of the driver.
  NativeStream flush();
  /// For other code, which may use it at any time. So no more work is held back.
  NativeStream share();
  /// The stream's number on its device. The default stream is 0.
  std::uint32_t number() const { return number_; }
  bool has_finished(Ticket ticket) const {
    return finished_.load(std::memory_order_acquire) >= ticket;
  }

  Ticket issued() const { return issued_.load(std::memory_order_relaxed); }
  /// Call after seeing the end of work that was queued after the ticket's.
  void note_finished(Ticket ticket);
  /// Checks the stream's progress without waiting, and returns whether it learnt anything. It asks
  /// the driver only once in many tickets.
  bool poll();

  /// Waits for all work so far.
  void finish();
  /// Like `finish`, but never throws. If the wait fails twice the device counts as lost, since its
  /// work might still touch memory that is about to be reused.
  void settle() noexcept;
  /// Waits for all work; no more may be queued. An adopted stream is never touched again.
  void close() noexcept;

  // With `order` held:
  Ticket issue() {
    issued_.store(issued() + 1, std::memory_order_relaxed);
    return issued();
  }
  void order_after(Queue& other);
  NativeStream flush_locked() {
    if (is_held_back()) [[unlikely]]
      send_held_work(true);
    return native_;
  }

  /// A launch whose kernel is still being compiled is held back, and so is the work after it. The
  /// program can then go on to its next kernels, and they are compiled in parallel.
  struct HeldWork {
    std::function<void(NativeStream)> send;
    std::function<bool()> is_ready = {};  ///< whether `send` would not wait; by default it is
  };
  bool is_held_back() const { return !held_.empty(); }
  bool may_hold_back() const { return owned_ && !is_shared_; }
  void hold_back(HeldWork work);

 private:
  /// Work that throws stays first in line, and is tried again next time.
  void send_held_work(bool waits);

  Driver& driver_;
  Mutex& order_;
  NativeStream native_;
  bool owned_;
  bool is_shared_ = false;
  std::list<HeldWork> held_;
  std::uint32_t number_;
  NativeEvent marker_ = nullptr;
  NativeEvent probe_ = nullptr;
  Ticket probed_ = 0;  ///< the last ticket before the probe event
  std::atomic<Ticket> polled_at_ = 0;
  std::atomic<Ticket> issued_ = 0;
  std::atomic<Ticket> finished_ = 0;
};

enum class Intent : std::uint8_t { read, write };

/// The queued work that touches one block. It stays with the block in the pool, so the block's next
/// owner waits for the previous one, on whatever stream. Callers must hold the device's `order`.
class Usage {
 public:
  /// Orders `queue` after the work that conflicts with this use, and notes the use.
  void add(Queue& queue, Ticket ticket, Intent intent);
  /// The queues that the host must wait for before such a use.
  std::vector<std::shared_ptr<Queue>> blockers(Intent intent) const;
  /// Whether `queue` could write the block with no wait.
  bool is_free_for(const Queue* queue) const;

 private:
  /// A queue that has an entry is already ordered after the last write.
  struct Entry {
    std::shared_ptr<Queue> queue;
    Ticket last_use = 0;
    Ticket last_write = 0;

    bool blocks(Intent intent) const {
      return !queue->has_finished(intent == Intent::write ? last_use : last_write);
    }
  };

  std::vector<Entry> entries_;
};

}  // namespace weft::detail
