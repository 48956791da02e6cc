// Streams, and the record of who last used a block that orders work between them.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "device/driver/driver.hpp"
#include "support/fork.hpp"

namespace weft::detail {

/// Numbers the pieces of work on one queue, from 1.
using Ticket = std::uint64_t;
/// For work that Weft cannot see, such as the user's own kernels: never known to be done.
inline constexpr Ticket open_ticket = UINT64_MAX;

/// A stream, and how much of its work is known to be done. Tickets cost no driver call; an event
/// is recorded only when another stream has to wait.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  /// `order` guards the tickets of all the device's queues, and the usage of all its blocks.
  Queue(Driver& driver, Mutex& order, std::optional<NativeStream> adopted, std::uint32_t number);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  NativeStream native() const { return native_; }
  /// Counts the device's streams, from 0 for the one that threads share.
  std::uint32_t number() const { return number_; }
  bool has_finished(Ticket ticket) const {
    return finished_.load(std::memory_order_acquire) >= ticket;
  }

  Ticket issued() const { return issued_.load(std::memory_order_relaxed); }
  /// For a caller that has seen the end of work which came after the ticket's.
  void note_finished(Ticket ticket);
  /// Learns how far the work has got, with no wait. It asks the driver only once in many tickets,
  /// and gives whether it has learnt anything.
  bool poll();

  /// Waits for all work so far.
  void finish();
  /// The same where nothing can be thrown. If the wait keeps failing, the device counts as lost,
  /// since its work might yet touch memory that is about to be reused.
  void settle() noexcept;
  /// Waits, and promises no more work; an adopted stream is then never touched again.
  void close() noexcept;

  // With `order` held:
  Ticket issue() {
    issued_.store(issued() + 1, std::memory_order_relaxed);
    return issued();
  }
  void order_after(Queue& other);

 private:
  Driver& driver_;
  Mutex& order_;
  NativeStream native_;
  bool owned_;
  std::uint32_t number_;
  NativeEvent marker_ = nullptr;
  NativeEvent probe_ = nullptr;
  Ticket probed_ = 0;  ///< the last ticket ahead of the probe
  std::atomic<Ticket> polled_at_ = 0;
  std::atomic<Ticket> issued_ = 0;
  std::atomic<Ticket> finished_ = 0;
};

enum class Intent : std::uint8_t { read, write };

/// The queued work that touches one block. It stays with the block in the pool, so a block's next
/// owner waits for its last, on whatever stream. Callers hold the device's `order`.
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
