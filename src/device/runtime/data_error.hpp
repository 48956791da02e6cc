// Data errors: the bad indices and matrices that kernels report, and whether each has been thrown.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace weft::detail {

/// Identifies a thread. Unlike `std::thread::id`, it is never reused.
enum class ThreadNumber : std::uint64_t {};
ThreadNumber this_thread_number();

class DataError {
 public:
  /// A logical clock that advances whenever any data error is thrown.
  using Clock = std::uint64_t;
  static Clock now();

  /// The thread and process that queued the work.
  struct Owner {
    static Owner this_thread();

    ThreadNumber thread;
    const void* process;  ///< differs in a forked child
  };

  /// Records an error until its owner throws it. If no thread does, it is printed at exit.
  static std::shared_ptr<DataError> report(std::uint64_t status, Owner owner);
  /// Throws the oldest error from this thread's work that this thread has not yet thrown.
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
