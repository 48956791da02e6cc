// The log of pending verdicts, and their status words.
#include "device/runtime/verdict.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <ranges>

#include "device/runtime/context.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

/// One serves all devices, since data passes between them with no wait.
class Verdict::Log {
 public:
  struct Entry {
    std::shared_ptr<Verdict> verdict;
    std::shared_ptr<Queue> queue;
    Context* context;
  };

  static Log& instance() {
    return immortal([] { return new Log; });
  }

  /// It is zero. The word freed last comes first, so a replay seldom has to be told of a new one.
  std::uint64_t* take_status(Context& context) {
    std::vector<std::uint64_t*>& spare = spare_[&context];
    if (spare.empty()) add_words(context, spare);
    std::uint64_t* word = spare.back();
    spare.pop_back();
    return word;
  }

  void update() {
    // Work that has ended came after its sources, so they are looked at after it.
    for (const Entry& entry : std::views::reverse(pending)) {
      entry.verdict->is_done_ = entry.queue->has_finished(entry.verdict->ticket_);
      entry.verdict->look();
    }
    for (const Entry& entry : pending) entry.verdict->decide();
    std::erase_if(pending, [&](const Entry& entry) {
      const Verdict& verdict = *entry.verdict;
      if (verdict.is_done_ && verdict.status_ != nullptr) {
        if (verdict.seen_status_ != 0) *verdict.status_ = 0;
        spare_[entry.context].push_back(verdict.status_);
      }
      return verdict.is_done_;
    });
  }

  /// Call once a device has started, so that this runs before its driver's own handler.
  static void report_at_exit() { std::atexit(finish_and_report); }

  Mutex mutex;
  std::vector<Entry> pending;  ///< sources come before what follows from them

 private:
  static void add_words(Context& context, std::vector<std::uint64_t*>& spare) {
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
      if (!entry.queue->has_finished(entry.verdict->ticket_)) entry.queue->settle();
    }
    update_all();
    DataError::print_unseen();
  }

  std::map<const Context*, std::vector<std::uint64_t*>> spare_;
};

std::shared_ptr<Verdict> Verdict::open(Context& context, Verdicts sources, bool needs_status) {
  const std::shared_ptr<Queue>& queue = context.current_stream()->queue;
  if (queue->poll()) update_all();
  auto verdict = std::make_shared<Verdict>(std::move(sources));
  verdict->open_on_ = queue.get();
  Log& log = Log::instance();
  const std::lock_guard lock(log.mutex);
  if (needs_status) verdict->status_ = log.take_status(context);
  log.pending.push_back({verdict, queue, &context});
  return verdict;
}

std::shared_ptr<Verdict> Verdict::of_finished(std::uint64_t status, Verdicts sources) {
  auto verdict = std::make_shared<Verdict>(std::move(sources));
  verdict->seen_status_ = status;
  verdict->is_done_ = true;
  Log& log = Log::instance();
  const std::lock_guard lock(log.mutex);
  if (std::ranges::any_of(verdict->sources_, &Verdict::is_pending)) log.update();
  verdict->decide();
  return verdict;
}

void Verdict::update_all() {
  Log& log = Log::instance();
  const std::lock_guard lock(log.mutex);
  log.update();
}

bool Verdict::reopen(const std::shared_ptr<Verdict>& verdict, Context& context,
                     std::size_t holders) {
  if (verdict->status_ == nullptr || verdict->owner_.thread != this_thread_number() ||
      verdict->opened_at_ != DataError::now())
    return false;
  const Queue& queue = context.current_queue();
  const std::lock_guard lock(Log::instance().mutex);
  constexpr std::size_t in_log = 1;
  if (!verdict->is_pending() || verdict->open_on_ != &queue ||
      std::cmp_not_equal(verdict.use_count(), holders + in_log))
    return false;
  verdict->ticket_.store(open_ticket, std::memory_order_relaxed);
  return true;
}

std::shared_ptr<DataError> Verdict::error() const {
  if (!has_failed()) return nullptr;
  const std::lock_guard lock(Log::instance().mutex);
  return error_;
}

void Verdict::look() noexcept {
  if (status_ != nullptr) seen_status_ = std::atomic_ref(*status_).load(std::memory_order_acquire);
}

void Verdict::decide() {
  // An error that was thrown before this work began is old news. Any other may have caused its own.
  const auto is_news = [&] { return error_ && !error_->was_thrown_by(opened_at_); };
  for (const std::shared_ptr<Verdict>& source : sources_) {
    if (source->error_ && !is_news()) error_ = source->error_;
  }
  if (seen_status_ != 0 && !is_news() && !std::exchange(has_reported_, true))
    error_ = DataError::report(seen_status_, owner_);
  if (is_done_) sources_ = {};
  if (error_ || is_done_)
    state_.store(error_ ? State::failed : State::clean, std::memory_order_release);
}

}  // namespace weft::detail
