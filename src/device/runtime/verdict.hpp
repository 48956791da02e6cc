// Whether a piece of work met an error in the data, or read the results of work that did.
//
// Work on a GPU is queued, so its verdict is pending at first. The host then only notes which
// verdicts it follows from. Its kernels get a pinned status word of their own, which is read later.
#pragma once

#include <vector>

#include "device/runtime/data_error.hpp"
#include "device/runtime/queue.hpp"

namespace weft::detail {

class Context;
class Verdict;
using Verdicts = std::vector<std::shared_ptr<Verdict>>;

class Verdict {
 public:
  /// Use `open` or `of_finished`.
  explicit Verdict(Verdicts sources) : sources_(std::move(sources)) {}

  /// For work that this thread is about to queue. Follow it with `seal`.
  static std::shared_ptr<Verdict> open(Context& context, Verdicts sources, bool needs_status);
  /// For work on the CPU that has ended with this status.
  static std::shared_ptr<Verdict> of_finished(std::uint64_t status, Verdicts sources);
  /// Reads the status words of all pending work, and frees those of the work known to be done.
  static void update_all();

  /// Lets it stand for more work, whose only source it is, if nothing could tell the two apart:
  /// it has no holders but `holders`, all of which that work overwrites.
  static bool reopen(const std::shared_ptr<Verdict>& verdict, Context& context,
                     std::size_t holders);
  /// All its work is queued.
  void seal() noexcept { ticket_.store(open_on_->issued(), std::memory_order_release); }

  std::uint64_t* status() const { return status_; }
  bool is_clean() const { return state_.load(std::memory_order_acquire) == State::clean; }
  bool is_pending() const { return state_.load(std::memory_order_acquire) == State::pending; }
  bool has_failed() const { return state_.load(std::memory_order_acquire) == State::failed; }
  /// As of the last update. To be sure of it, wait for the data and then update.
  std::shared_ptr<DataError> error() const;

 private:
  enum class State : std::uint8_t { pending, clean, failed };
  class Log;

  void look() noexcept;
  void decide();

  const DataError::Owner owner_ = DataError::Owner::this_thread();
  const DataError::Clock opened_at_ = DataError::now();
  std::atomic<State> state_ = State::pending;
  std::atomic<Ticket> ticket_ = open_ticket;
  Queue* open_on_ = nullptr;
  std::uint64_t* status_ = nullptr;

  // The log's lock guards the rest.
  Verdicts sources_;
  std::shared_ptr<DataError> error_;
  std::uint64_t seen_status_ = 0;
  bool is_done_ = false;
  bool has_reported_ = false;
};

}  // namespace weft::detail
