// The pinned buffer into which a device's kernels print.
#pragma once

#include <atomic>
#include <set>
#include <shared_mutex>

#include "device/driver/driver.hpp"
#include "support/fork.hpp"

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

class PrintBuffer {
 public:
  explicit PrintBuffer(Context& context) : context_(context) {}

  /// Laid out as `core/reports.hpp` says. Allocated on first use.
  std::uint64_t* words();

  /// Hold this while launching a kernel that prints, so that the buffer is not being read.
  std::shared_lock<SharedMutex> hold_open();

  /// Call after any wait. It writes out what kernels printed, and throws if the device is lost.
  void deliver();
  /// Makes `deliver` also flush `source`, whose device copies data here without the host waiting.
  void follow(PrintBuffer& source);

 private:
  std::set<PrintBuffer*> sources();
  void deliver_own();
  void deliver_at_exit();

  Context& context_;
  Mutex mutex_;
  SharedMutex launches_;
  std::atomic<std::uint64_t*> words_ = nullptr;
  std::set<PrintBuffer*> sources_;
  std::atomic<bool> has_sources_ = false;
};

}  // namespace weft::detail
