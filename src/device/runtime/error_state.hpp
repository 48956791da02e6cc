// The error state of a piece of work: whether it, or the work behind its inputs, met a data error.
//
// Work on a GPU is queued, so its state is pending at first, and the host only notes the states of
// its inputs, which are its sources. Its kernels get a pinned status word, which is read later.
#pragma once

#include <vector>

#include "device/runtime/data_error.hpp"
#include "device/runtime/queue.hpp"

namespace weft::detail {

class Context;
class ErrorState;
using ErrorStates = std::vector<std::shared_ptr<ErrorState>>;

class ErrorState {
 public:
  /// Use `open` or `of_finished`.
  explicit ErrorState(ErrorStates sources) : sources_(std::move(sources)) {}

  /// The state of work that this thread is about to queue. Call `seal` after queueing it.
  static std::shared_ptr<ErrorState> open(Context& context, ErrorStates sources, bool needs_status);
  /// The state of work on the CPU that has ended with this status.
  static std::shared_ptr<ErrorState> of_finished(std::uint64_t status, ErrorStates sources);
  /// Reads the status words of all pending work, and frees those of the work known to be done.
  static void update_all();

  /// Reuses the state for further work whose only source it is, if nothing could tell the
  /// difference: the state must have exactly `holders` references, all of which that work
  /// overwrites.
  static bool reopen(const std::shared_ptr<ErrorState>& state, Context& context,
                     std::size_t holders);
  /// Call when all its work has been queued.
  void seal() noexcept { ticket_.store(open_on_->issued(), std::memory_order_release); }

  std::uint64_t* status() const { return status_; }
  bool is_clean() const { return outcome_.load(std::memory_order_acquire) == Outcome::clean; }
  bool is_pending() const { return outcome_.load(std::memory_order_acquire) == Outcome::pending; }
  bool has_failed() const { return outcome_.load(std::memory_order_acquire) == Outcome::failed; }
  /// The error as of the last update. To be certain, wait for the data and then update.
  std::shared_ptr<DataError> error() const;

 private:
  enum class Outcome : std::uint8_t { pending, clean, failed };
  class Log;

  void read_status() noexcept;
  void decide();

  const DataError::Owner owner_ = DataError::Owner::this_thread();
  const DataError::Clock opened_at_ = DataError::now();
  std::atomic<Outcome> outcome_ = Outcome::pending;
  std::atomic<Ticket> ticket_ = open_ticket;
  Queue* open_on_ = nullptr;
  std::uint64_t* status_ = nullptr;

  // The log's lock guards the rest.
  ErrorStates sources_;
  std::shared_ptr<DataError> error_;
  std::uint64_t seen_status_ = 0;
  bool is_done_ = false;
  bool has_reported_ = false;
};

}  // namespace weft::detail
