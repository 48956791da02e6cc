// The pinned words in which a device's kernels print.
#pragma once

#include <atomic>
#include <set>
#include <shared_mutex>

#include "base/fork.hpp"
#include "driver/driver.hpp"

namespace weft::detail {

class Context;

class SharedMutex : public ForkSafe<std::shared_mutex> {
 public:
  void lock_shared() {
    ForkDelay::lock();
    inner_.lock_shared();
  }
  void unlock_shared() {
    inner_.unlock_shared();
    ForkDelay::unlock();
  }
};

class Mailbox {
 public:
  explicit Mailbox(Context& context) : context_(context) {}

  /// Laid out as `base/reports.hpp` says. Allocated on first use.
  std::uint64_t* words();

  /// To be held while launching a kernel that has the words.
  std::shared_lock<SharedMutex> hold_open();

  /// Call after any wait: writes out what kernels printed, and throws if the device is lost.
  void deliver();
  /// From now on `deliver` also speaks for a device whose data comes here with no wait between.
  void follow(Mailbox& source);

 private:
  std::set<Mailbox*> sources();
  void deliver_own();
  void deliver_at_exit();

  Context& context_;
  Mutex mutex_;
  SharedMutex launches_;
  std::atomic<std::uint64_t*> words_ = nullptr;
  std::set<Mailbox*> sources_;
  std::atomic<bool> has_sources_ = false;
};

}  // namespace weft::detail
