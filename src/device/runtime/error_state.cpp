// The log of pending error states, and their status words.
#include "device/runtime/error_state.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <ranges>

#include "device/runtime/context.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

/// All devices share one log, since data passes between them without the host waiting.
class ErrorState::Log {
 public:
  struct Entry {
    std::shared_ptr<ErrorState> state;
    std::shared_ptr<Queue> queue;
    Context* context;
  };

  static Log& instance() {
    return immortal([] { return new Log; });
  }

  /// Returns a zeroed word. The last freed is reused first, so command graphs seldom need updating.
  std::uint64_t* take_status(Context& context) {
    std::vector<std::uint64_t*>& spare = spare_[&context];
    if (spare.empty()) add_words(context, spare);
    std::uint64_t* word = spare.back();
    spare.pop_back();
    return word;
  }

  void update() {
    // Go from newest to oldest, so that sources are read after their user is seen to be done.
    for (const Entry& entry : std::views::reverse(pending)) {
      entry.state->is_done_ = entry.queue->has_finished(entry.state->ticket_);
      entry.state->read_status();
    }
    for (const Entry& entry : pending) entry.state->decide();
    std::erase_if(pending, [&](const Entry& entry) {
      const ErrorState& state = *entry.state;
      if (state.is_done_ && state.status_ != nullptr) {
        if (state.seen_status_ != 0) *state.status_ = 0;
        spare_[entry.context].push_back(state.status_);
      }
      return state.is_done_;
    });
  }

  /// Call once a device has started, so that this runs before its driver's own exit handler.
  static void report_at_exit() { std::atexit(finish_and_report); }

  Mutex mutex;
  std::vector<Entry> pending;  ///< sources come before the work that reads them

 private:
  static void add_words(Context& context, std::vector<std::uint64_t*>& spare) {
    // Pinning memory is slow, so words are allocated many at a time.
    constexpr std::size_t count = 4096;
    auto* words = static_cast<std::uint64_t*>(
        context.driver().allocate(count * sizeof(std::uint64_t), Memory::pinned));
    if (words == nullptr) throw OutOfMemory("cannot pin the memory in which kernels report.");
    for (std::size_t i = count; i-- > 0;) spare.push_back(&(words[i] = 0));
    report_at_exit();
  }

  static void finish_and_report() {
    std::unique_lock lock(instance().mutex);
    const std::vector<Entry> entries = instance().pending;
    lock.unlock();
    for (const Entry& entry : entries) {
      if (!entry.queue->has_finished(entry.state->ticket_)) entry.queue->settle();
    }
    update_all();
    DataError::print_unseen();
  }

  std::map<const Context*, std::vector<std::uint64_t*>> spare_;
};

std::shared_ptr<ErrorState> ErrorState::open(Context& context, ErrorStates sources,
                                             bool needs_status) {
  const std::shared_ptr<Queue>& queue = context.current_stream()->queue;
  if (queue->poll()) update_all();
  auto state = std::make_shared<ErrorState>(std::move(sources));
  state->open_on_ = queue.get();
  Log& log = Log::instance();
  const std::lock_guard lock(log.mutex);
  if (needs_status) state->status_ = log.take_status(context);
  log.pending.push_back({state, queue, &context});
  return state;
}

std::shared_ptr<ErrorState> ErrorState::of_finished(std::uint64_t status, ErrorStates sources) {
  auto state = std::make_shared<ErrorState>(std::move(sources));
  state->seen_status_ = status;
  state->is_done_ = true;
  Log& log = Log::instance();
  const std::lock_guard lock(log.mutex);
  if (std::ranges::any_of(state->sources_, &ErrorState::is_pending)) log.update();
  state->decide();
  return state;
}

void ErrorState::update_all() {
  Log& log = Log::instance();
  const std::lock_guard lock(log.mutex);
  log.update();
}

bool ErrorState::reopen(const std::shared_ptr<ErrorState>& state, Context& context,
                        std::size_t holders) {
  if (state->status_ == nullptr || state->owner_.thread != this_thread_number() ||
      state->opened_at_ != DataError::now())
    return false;
  const Queue& queue = context.current_queue();
  const std::lock_guard lock(Log::instance().mutex);
  constexpr std::size_t in_log = 1;
  if (!state->is_pending() || state->open_on_ != &queue ||
      std::cmp_not_equal(state.use_count(), holders + in_log))
    return false;
  state->ticket_.store(open_ticket, std::memory_order_relaxed);
  return true;
}

std::shared_ptr<DataError> ErrorState::error() const {
  if (!has_failed()) return nullptr;
  const std::lock_guard lock(Log::instance().mutex);
  return error_;
}

void ErrorState::read_status() noexcept {
  if (status_ != nullptr) seen_status_ = std::atomic_ref(*status_).load(std::memory_order_acquire);
}

void ErrorState::decide() {
  // Prefer a source's error, which may have caused this work's own, unless it was already thrown
  // before this work began.
  const auto has_new_error = [&] { return error_ && !error_->was_thrown_by(opened_at_); };
  for (const std::shared_ptr<ErrorState>& source : sources_) {
    if (source->error_ && !has_new_error()) error_ = source->error_;
  }
  if (seen_status_ != 0 && !has_new_error() && !std::exchange(has_reported_, true))
    error_ = DataError::report(seen_status_, owner_);
  if (is_done_) sources_ = {};
  if (error_ || is_done_)
    outcome_.store(error_ ? Outcome::failed : Outcome::clean, std::memory_order_release);
}

}  // namespace weft::detail
