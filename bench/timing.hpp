// The timing method. peer.py has the same one for the peers.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>
#include <weft/device.hpp>

namespace bench {

using Clock = std::chrono::steady_clock;

inline double seconds_for(const std::function<void()>& call, std::int64_t count) {
  const auto start = Clock::now();
  for (std::int64_t i = 0; i < count; ++i) call();
  weft::synchronize();
  return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(count);
}

/// The median of five batches, with one wait a batch, after a warm-up. A small kernel is compiled
/// only once it has run many times, so the warm-up ends with a whole batch.
inline double microseconds_for(const std::function<void()>& call) {
  seconds_for(call, 1);
  const auto count =
      static_cast<std::int64_t>(std::clamp(0.03 / seconds_for(call, 1), 1.0, 2000.0));
  seconds_for(call, count);
  std::vector<double> batches(5);
  for (double& batch : batches) batch = seconds_for(call, count);
  std::ranges::sort(batches);
  return 1e6 * batches[2];
}

/// Times a call that is already warm. A call that takes over 0.1 s is timed only three times, and
/// one that takes over 2 s only once.
inline double microseconds_for_long(const std::function<void()>& call) {
  weft::synchronize();
  std::vector<double> seconds{seconds_for(call, 1)};
  if (seconds[0] <= 0.1) return microseconds_for(call);
  if (seconds[0] > 2) return 1e6 * seconds[0];
  while (seconds.size() < 3) seconds.push_back(seconds_for(call, 1));
  std::ranges::sort(seconds);
  return 1e6 * seconds[1];
}

}  // namespace bench
