// The process-wide counts behind `counters()`.
#pragma once

#include <atomic>
#include <cstdint>

namespace weft::detail {

struct Tally {
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> compiles = 0;
  std::atomic<std::int64_t> traces = 0;
  std::atomic<std::int64_t> allocations = 0;
  std::atomic<std::int64_t> interpreted = 0;  ///< launches that ran no compiled code
  // A failed command graph silently falls back on plain launches. These let `weft check` see that.
  std::atomic<std::int64_t> graph_launches = 0;
  std::atomic<std::int64_t> failed_graphs = 0;
};

inline constinit Tally tally;

}  // namespace weft::detail
