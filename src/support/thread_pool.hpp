// The host's worker threads.
//
// Workers spin briefly and then sleep, so that processes which share cores do not starve each
// other, and a forked child starts its own workers. OpenMP's runtime does neither.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace weft::detail {

/// `WEFT_THREADS` if it is set, or else the number of usable processors within the CPU quota.
int thread_count();

/// Calls `body(begin, end)` on disjoint ranges that cover `[0, count)`, and returns when all are
/// done. Every range but the last is at least `grain` long. `body` must not throw, and runs in the
/// default floating-point mode.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t, std::int64_t)>& body);

/// Waits until `word` differs from `old`, and returns it. The thread that changes it must notify.
int await_change(const std::atomic<int>& word, int old);

}  // namespace weft::detail
