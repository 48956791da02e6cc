// The host's worker threads.
//
// Workers spin briefly and then sleep, so that processes which share cores do not fight; a forked
// child starts workers of its own. OpenMP's runtime does neither.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace weft::detail {

/// `WEFT_THREADS`, else the number of the process's processors, within its CPU quota.
int thread_count();

/// Calls `body(begin, end)` on disjoint ranges that cover `[0, count)`, and returns when all are
/// done. A range is at least `grain` long, but for the last. `body` must not throw, and runs
/// in the default floating-point mode.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t, std::int64_t)>& body);

/// Returns the value of `word` once it differs from `old`. Who changes it must notify.
int await_change(const std::atomic<int>& word, int old);

}  // namespace weft::detail
