// The objects of the stand-in runtime, which one lock guards.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "../stand_in.hpp"

/// Begins each function that needs the runtime to have started.
#define ENTER                                          \
  const std::lock_guard lock(stand_in::state().mutex); \
  stand_in::begin_call()

/// Begins a function that a test can make fail; see `injected_fault`.
#define ENTER_OR_FAIL \
  ENTER;              \
  if (const int fault = stand_in::injected_fault(__func__)) return stand_in::finish(fault)

namespace stand_in {

inline constexpr int invalid_value = 1;
inline constexpr int out_of_memory = 2;
inline constexpr int not_ready = 600;
inline constexpr int capture_unsupported = 900;
inline constexpr int capture_invalidated = 901;
inline constexpr int unknown_error = 999;

void begin_call();
/// Notes a call's result as the thread's last error, by the version's rule, and gives it.
int finish(int result);
/// What HIP_STAND_IN_FAULT asks of this function: `NAME=ERROR` gives that number, and `NAME=abort`
/// and `NAME=hang` do not return. Otherwise 0.
int injected_fault(const char* function);

struct Allocation {
  std::size_t bytes;
  bool pinned;
  int device;
};

/// What a stream has been given since its capture began.
struct Capture {
  std::vector<std::function<void()>> work;
  bool is_invalidated = false;
};

struct Stream {
  int device = 0;
  std::deque<std::function<void()>> queued;
  std::size_t done = 0;
  std::optional<Capture> capture;

  void run_until(std::size_t position);
  std::size_t end() const { return done + queued.size(); }
};

struct State {
  State();

  /// One for each device. The first device can reach the second's memory, and not the reverse.
  std::vector<std::string> architectures;
  int rocm_version;
  std::size_t total_memory;

  std::recursive_mutex mutex;
  bool started = false;
  bool logs = false;
  bool runs_kernels = true;
  bool first_reaches_second = false;
  int next_wait_result = 0;
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;
  std::map<const char*, Allocation> allocations;
  std::deque<Stream> streams;  ///< never freed, as events may name them
  std::set<const void*> live;  ///< the handles that have not been destroyed
};

State& state();

/// Whether the address is in memory of the host's that did not come from this runtime.
bool is_pageable(const void* address);

template <class Handle>
bool is_current(const Handle* handle) {
  return state().live.contains(handle) && handle->device == current_device();
}

/// Gives the caller a new handle on the current device.
template <class Handle>
int publish(Handle** out, Handle* handle) {
  handle->device = current_device();
  state().live.insert(*out = handle);
  return 0;
}

}  // namespace stand_in
