// Fork safety. A child that was forked while another thread held a lock would inherit a lock that
// nobody releases, so `fork` waits until no thread is changing Weft's state. `exit` waits too, so
// that no library is shut down while a thread is inside it.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "support/for_parts.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {

/// Between `lock` and `unlock`, a fork or an exit in another thread waits. It is shared and
/// recursive: any number of threads may hold it, each any number of times.
struct WEFT_FOR_PARTS ForkDelay {
  static void lock() noexcept;
  static void unlock() noexcept;
};

/// Holds a `ForkDelay` for a scope.
class NoFork : NonCopyable {
 public:
  NoFork() { ForkDelay::lock(); }
  ~NoFork() { ForkDelay::unlock(); }
};

/// Stops this thread from delaying forks. For a worker whose caller already delays them.
void exempt_from_fork_delays();
/// Call this after loading a library that has fork handlers, so that they run after Weft's wait.
void delay_forks_first();

/// True only if no other thread can be inside `fork`. A fork runs only the handlers that were
/// registered when it began. So after `delay_forks_first`, a true result shows that every fork will
/// wait before it reaches the library's handler. The caller must hold a `ForkDelay`.
bool no_fork_is_under_way();

struct ForkHooks {
  void (*before)() = nullptr;  ///< runs once no other thread delays the fork
  void (*in_child)() = nullptr;
};
/// Unlike handlers from `pthread_atfork`, these also run for a fork that is already waiting.
void add_fork_hooks(ForkHooks hooks);

/// A mutex that also delays forks, so that a child never inherits it locked. Weft uses no other.
template <class Inner>
class ForkSafe {
 public:
  void lock() {
    ForkDelay::lock();
    inner_.lock();
  }
  void unlock() {
    inner_.unlock();
    ForkDelay::unlock();
  }

 protected:
  Inner inner_;
};
using Mutex = ForkSafe<std::mutex>;

/// Takes one atomic instruction to lock and unlock, where a mutex takes two.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};
/// For critical sections of a few instructions on the path of every statement.
using BriefMutex = ForkSafe<SpinLock>;

/// A singleton that `make` allocates with `new` on first use; if `make` throws, the next call tries
/// again. It is never destroyed, because other threads and global destructors may use it at exit.
template <class Make>
auto& immortal(const Make& make) {
  using Pointer = decltype(make());
  static constinit std::atomic<Pointer> known = nullptr;
  if (const Pointer ready = known.load(std::memory_order_acquire)) return *ready;
  const NoFork whole;
  static const Pointer made = make();
  known.store(made, std::memory_order_release);
  return *made;
}

/// Like `immortal`, but a forked child abandons its parent's object and gets a new one.
template <class T>
T& immortal_in_this_process() {
  struct Generation {
    const Generation* parents;  ///< keeps it reachable for leak checkers
    T value{};
  };
  static constinit Generation* own = nullptr;
  immortal([] {
    const auto renew = [] { own = new Generation{own}; };
    renew();
    add_fork_hooks({.in_child = renew});
    return own;
  });
  return own->value;
}

}  // namespace weft::detail
