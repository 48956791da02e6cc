// Times device work for the profiles that are running. All work passes through `timed`.
#pragma once

#include "device/runtime/profile_log.hpp"
#include "device/runtime/storage.hpp"

namespace weft::detail {

inline constinit std::atomic<bool> any_profile_runs = false;
inline bool is_profiling() { return any_profile_runs.load(std::memory_order_relaxed); }

std::shared_ptr<ProfileLog> start_profile();
void stop_profile(const ProfileLog& log);
/// Waits for the work that is being timed, and returns a copy of the log.
ProfileLog settled(const ProfileLog& log, bool with_slices);

/// Starts the profile that `WEFT_PROFILE` asks for, which is written at exit. Throws IoError if its
/// file cannot be written.
void start_profile_by_setting();

/// A null `work` stands for work on the host, which is done when `body` returns.
void run_timed(const Submission* work, std::string_view name, std::int64_t bytes,
               const std::function<void()>& body);

/// Runs `body`, which queues one piece of work. `count_bytes` is called only while profiling.
template <class Count, class Body>
void timed(const Submission* work, std::string_view name, const Count& count_bytes,
           const Body& body) {
  if (is_profiling()) [[unlikely]]
    run_timed(work, name, count_bytes(), std::cref(body));
  else body();
}

/// `passes` is 1 for a transfer, and 2 for a copy within a device, which reads and writes.
inline void timed_copy(const Submission& work, std::string_view name, void* to, const void* from,
                       std::int64_t bytes, int passes) {
  timed(
      &work, name, [&] { return passes * bytes; },
      [&] {
        work.queue([=, &driver = work.context().driver()](NativeStream stream) {
          driver.copy(to, from, bytes, stream);
        });
      });
}

inline void timed_fill(const Submission& work, void* to, std::byte value, std::int64_t bytes) {
  timed(
      &work, "fill", [&] { return bytes; },
      [&] {
        work.queue([=, &driver = work.context().driver()](NativeStream stream) {
          driver.fill(to, value, bytes, stream);
        });
      });
}

}  // namespace weft::detail
