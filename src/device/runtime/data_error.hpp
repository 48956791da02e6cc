// Bad indices and matrices that kernels have reported, and who has heard of each.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace weft::detail {

/// Unlike `std::thread::id`, it is never that of a thread which has ended.
enum class ThreadNumber : std::uint64_t {};
ThreadNumber this_thread_number();

class DataError {
 public:
  /// Counts the throws of all errors.
  using Clock = std::uint64_t;
  static Clock now();

  /// Who queued the work.
  struct Owner {
    static Owner this_thread();

    ThreadNumber thread;
    const void* process;  ///< it differs in a forked child
  };

  /// It stays on record until `owner` has heard of it, and is printed at exit if no thread has.
  static std::shared_ptr<DataError> report(std::uint64_t status, Owner owner);
  /// Throws the oldest error of this thread's work that it has not heard of, if there is one.
  static void raise_own();
  static void print_unseen();

  DataError(std::uint64_t status, ThreadNumber owner) : status_(status), owner_(owner) {}

  [[noreturn]] void raise();
  bool was_thrown_by(Clock time) const { return first_thrown_ <= time; }

 private:
  static constexpr Clock never = UINT64_MAX;

  bool is_unseen() const { return first_thrown_ == never; }

  std::uint64_t status_;
  ThreadNumber owner_;
  std::atomic<Clock> first_thrown_ = never;
};

}  // namespace weft::detail
