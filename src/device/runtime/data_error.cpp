// The record of data errors that have yet to be thrown.
#include "device/runtime/data_error.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>
#include <vector>

#include "core/reports.hpp"
#include "support/fork.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

constinit std::atomic<DataError::Clock> throws_so_far = 0;

struct Unreported {
  /// Bounds the memory of a loop that fails at every iteration and never reads its results.
  static constexpr std::size_t max_kept = 1024;
  static constexpr std::size_t max_printed = 10;

  Mutex mutex;
  std::vector<std::shared_ptr<DataError>> errors;  ///< the oldest first
  std::size_t dropped = 0;  ///< errors that were never thrown and did not fit
};

/// A forked child does not report its parent's errors.
Unreported& unreported() { return immortal_in_this_process<Unreported>(); }

}  // namespace

ThreadNumber this_thread_number() {
  static constinit std::atomic<std::uint64_t> count = 0;
  static constinit thread_local std::uint64_t own = 0;
  if (own == 0) own = ++count;
  return ThreadNumber{own};
}

DataError::Clock DataError::now() { return throws_so_far.load(std::memory_order_relaxed); }

DataError::Owner DataError::Owner::this_thread() { return {this_thread_number(), &unreported()}; }

std::shared_ptr<DataError> DataError::report(std::uint64_t status, Owner owner) {
  auto error = std::make_shared<DataError>(status, owner.thread);
  Unreported& record = unreported();
  if (owner.process != &record) return error;
  const std::lock_guard lock(record.mutex);
  if (record.errors.size() == Unreported::max_kept) {
    // Drop from the middle: early errors tend to explain the rest, and late ones may yet be read.
    const auto middle = record.errors.begin() + Unreported::max_kept / 2;
    record.dropped += (*middle)->is_unseen() ? 1 : 0;
    record.errors.erase(middle);
  }
  return record.errors.emplace_back(std::move(error));
}

void DataError::raise() {
  Clock unset = never;
  first_thrown_.compare_exchange_strong(unset, ++throws_so_far);
  if (owner_ == this_thread_number()) {
    const std::lock_guard lock(unreported().mutex);
    std::erase_if(unreported().errors, [&](const auto& error) { return error.get() == this; });
  }
  throw_fault(status_);
}

void DataError::raise_own() {
  Unreported& record = unreported();
  std::unique_lock lock(record.mutex);
  const auto own = std::ranges::find(record.errors, this_thread_number(), &DataError::owner_);
  if (own == record.errors.end()) return;
  const std::shared_ptr<DataError> error = std::move(*own);
  record.errors.erase(own);
  lock.unlock();
  error->raise();
}

void DataError::print_unseen() {
  Unreported& record = unreported();
  const std::lock_guard lock(record.mutex);
  std::erase_if(record.errors, [](const auto& error) { return !error->is_unseen(); });
  const std::size_t printed = std::min(record.errors.size(), Unreported::max_printed);
  for (std::size_t i = 0; i < printed; ++i) {
    try {
      throw_fault(record.errors[i]->status_);
    } catch (const Error& error) {
      std::fprintf(stderr, "weft: the result of this error was never read: %s\n", error.what());
    }
  }
  if (const std::size_t more = record.errors.size() - printed + record.dropped; more > 0)
    std::fprintf(stderr, "weft: nor were those of %zu more errors.\n", more);
  record.errors.clear();
  record.dropped = 0;
}

}  // namespace weft::detail
