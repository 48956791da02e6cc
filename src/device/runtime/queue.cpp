// Streams, and ordering between them.
#include "device/runtime/queue.hpp"

#include <algorithm>

#include "support/fork.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

Queue::Queue(Driver& driver, Mutex& order, std::optional<NativeStream> adopted,
             std::uint32_t number)
    : driver_(driver),
      order_(order),
      native_(adopted ? *adopted : driver.create_stream()),
      owned_(!adopted),
      number_(number) {}

Queue::~Queue() {
  if (marker_ != nullptr) driver_.destroy_event(marker_);
  if (probe_ != nullptr) driver_.destroy_event(probe_);
  if (owned_) driver_.destroy_stream(native_);
}

NativeStream Queue::flush() {
  const std::lock_guard lock(order_);
  return flush_locked();
}

NativeStream Queue::share() {
  const std::lock_guard lock(order_);
  is_shared_ = true;
  return flush_locked();
}

// The earlier work goes first, so that this piece has not been accepted if that throws.
void Queue::hold_back(HeldWork work) {
  // Looking further ahead would mostly meet the same kernels again.
  constexpr std::size_t max_held = 1024;
  send_held_work(held_.size() >= max_held);
  if (held_.empty() && (!work.is_ready || work.is_ready())) return work.send(native_);
  held_.push_back(std::move(work));
}

void Queue::send_held_work(bool waits) {
  for (; !held_.empty(); held_.pop_front()) {
    const HeldWork& work = held_.front();
    if (!waits && work.is_ready && !work.is_ready()) return;
    work.send(native_);
  }
}

void Queue::note_finished(Ticket ticket) {
  for (Ticket known = finished_;
       known < ticket && !finished_.compare_exchange_weak(known, ticket);) {
  }
}

bool Queue::poll() {
  // Polling more often frees status words sooner, but each poll is two driver calls.
  constexpr Ticket interval = 128;
  if (issued() < polled_at_ + interval) return false;
  const std::lock_guard lock(order_);
  polled_at_ = issued();
  if (is_held_back()) return false;
  if (!has_finished(probed_) && !driver_.is_done(probe_, false)) return false;
  note_finished(probed_);
  if (probe_ == nullptr) probe_ = driver_.create_event(false);
  driver_.record(probe_, native_);
  probed_ = issued();
  return true;
}

void Queue::finish() {
  if (has_finished(open_ticket)) return;
  std::unique_lock lock(order_);
  send_held_work(true);
  const Ticket last = issued_;
  lock.unlock();
  driver_.wait_for_stream(native_);
  note_finished(last);
}

void Queue::settle() noexcept {
  for (const bool is_last_try : {false, true}) {
    try {
      return finish();
    } catch (const Error& error) {
      // An adopted stream may refuse a wait although the device works, as during a capture.
      if (is_last_try && owned_) driver_.note_loss(error.what());
    }
  }
}

void Queue::close() noexcept {
  settle();
  const std::lock_guard lock(order_);
  held_.clear();
  note_finished(open_ticket);
}

void Queue::order_after(Queue& other) {
  if (other.marker_ == nullptr) other.marker_ = driver_.create_event(false);
  driver_.record(other.marker_, other.flush_locked());
  driver_.order_after(native_, other.marker_);
}

void Usage::add(Queue& queue, Ticket ticket, Intent intent) {
  const auto is_own = [&](const Entry& entry) { return entry.queue.get() == &queue; };
  if (entries_.size() != 1 || !is_own(entries_[0])) {
    const bool known = std::ranges::any_of(entries_, is_own);
    for (const Entry& entry : entries_) {
      if (!is_own(entry) && (intent == Intent::write || !known) && entry.blocks(intent))
        queue.order_after(*entry.queue);
    }
    std::erase_if(entries_, [&](const Entry& entry) {
      return !is_own(entry) && (intent == Intent::write || !entry.blocks(Intent::write));
    });
    if (!known) entries_.push_back({queue.shared_from_this()});
  }
  Entry& own = *std::ranges::find_if(entries_, is_own);
  own.last_use = ticket;
  if (intent == Intent::write) own.last_write = ticket;
}

std::vector<std::shared_ptr<Queue>> Usage::blockers(Intent intent) const {
  std::vector<std::shared_ptr<Queue>> queues;
  for (const Entry& entry : entries_) {
    if (entry.blocks(intent)) queues.push_back(entry.queue);
  }
  return queues;
}

bool Usage::is_free_for(const Queue* queue) const {
  return std::ranges::all_of(entries_, [&](const Entry& entry) {
    return entry.queue.get() == queue || !entry.blocks(Intent::write);
  });
}

}  // namespace weft::detail
