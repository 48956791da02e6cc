// Keeps `fork` from copying Weft's state while another thread is changing it, which would leave the
// child a lock that nobody releases; and `exit` from ending a library that one is in.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "support/for_parts.hpp"

namespace weft::detail {

/// From `lock` to `unlock`, a fork or an exit in another thread waits. Any number of threads may
/// hold it, and each any number of times.
struct WEFT_FOR_PARTS ForkDelay {
  static void lock() noexcept;
  static void unlock() noexcept;
};

/// A `ForkDelay` for a scope.
class NoFork {
 public:
  NoFork() { ForkDelay::lock(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { ForkDelay::unlock(); }
};

/// For a worker that runs only while some other thread delays forks for it.
void exempt_from_fork_delays();
/// Call after loading a library that has handlers for fork, so that they run after the wait.
void delay_forks_first();

/// True only if no other thread can be within `fork`. A fork runs only the handlers that were there
/// when it began, so after `delay_forks_first` this shows that every fork will wait before it
/// reaches the library's handler. The caller must delay forks.
bool no_fork_is_under_way();

struct ForkHooks {
  void (*before)() = nullptr;  ///< runs when no other thread delays the fork
  void (*in_child)() = nullptr;
};
/// Unlike those of `pthread_atfork`, they also serve a fork that is waiting already.
void add_fork_hooks(ForkHooks hooks);

/// A mutex that no other thread holds at a fork. All of Weft's are of this kind.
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

/// One atomic instruction, where a mutex takes two.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};
/// For a few instructions that each statement runs.
using BriefMutex = ForkSafe<SpinLock>;

/// What the lambda's first call that returns has made with `new`. It is never destroyed, so that
/// exit takes nothing from a thread that still runs, or from a global's destructor.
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

/// The same, but a forked child abandons its parent's and gets a new one.
template <class T>
T& immortal_in_this_process() {
  struct Generation {
    const Generation* parents;  ///< so that a leak checker finds it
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
