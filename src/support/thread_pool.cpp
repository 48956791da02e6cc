// The host's worker threads.
#include "support/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <vector>

#include "support/cgroup.hpp"
#include "support/float_mode.hpp"
#include "support/fork.hpp"
#include "support/integers.hpp"
#include "support/settings.hpp"
#include "support/worker_setup.hpp"

namespace weft::detail {
namespace {

using Body = std::function<void(std::int64_t, std::int64_t)>;

/// More ranges balance uneven work better, but each one costs an atomic operation.
constexpr std::int64_t ranges_per_thread = 32;
/// Spinning longer saves waking a worker between loops, but takes time from other processes.
constexpr std::chrono::microseconds spin_time(200);

/// The part of a loop that is first assigned to one thread.
struct alignas(64) Share {
  std::atomic<std::int64_t> next = 0;
  std::int64_t end = 0;
};

class ThreadPool {
 public:
  /// Returns false, having done nothing, if another thread is using the pool.
  bool run(std::int64_t count, std::int64_t grain, const Body& body) {
    const std::int64_t threads = std::ssize(shares_);
    if (taken_.exchange(true)) return false;
    const NoFork for_the_workers;
    if (!started_) start();
    body_ = &body;
    step_ = std::max(grain, count / (ranges_per_thread * threads));
    const std::int64_t steps = divide_up(count, step_);
    for (std::int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store(divide_up(steps * i, threads) * step_, std::memory_order_relaxed);
      shares_[i].end = std::min(divide_up(steps * (i + 1), threads) * step_, count);
    }
    open_ = true;
    ++generation_;
    generation_.notify_all();
    take_ranges(0);
    // Wait only for workers that joined in, so that a sleeping or descheduled one delays nothing.
    open_ = false;
    for (int left = helpers_; left != 0;) left = await_change(helpers_, left);
    taken_ = false;
    return true;
  }

 private:
  void start() {
    started_ = true;
    const WorkerSetup inherited;
    // A std::thread would keep its state on the heap, which leak checkers report in a forked child.
    const auto enter = [](void* pool) -> void* { static_cast<ThreadPool*>(pool)->serve(); };
    // If a thread cannot be created, the others and the caller do all the work.
    pthread_t worker{};
    for (std::size_t i = 1;
         i < shares_.size() && pthread_create(&worker, nullptr, enter, this) == 0; ++i)
      pthread_detach(worker);
  }

  [[noreturn]] void serve() {
    const std::size_t own = ++workers_;
    exempt_from_fork_delays();
    for (int seen = 0;;) {
      seen = await_change(generation_, seen);
      ++helpers_;
      if (open_) take_ranges(own);
      if (--helpers_ == 0) helpers_.notify_one();
    }
  }

  /// A thread starts on the same share at each call, so it finds its data in its own cache and
  /// reads memory in one long run. Then it steals ranges from the other shares.
  void take_ranges(std::size_t own) {
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(own + i) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const std::int64_t begin = share.next.fetch_add(step_);
        if (begin < share.end) (*body_)(begin, std::min(begin + step_, share.end));
      }
    }
  }

  std::vector<Share> shares_ = std::vector<Share>(thread_count());
  std::atomic<bool> taken_ = false;
  bool started_ = false;
  std::atomic<std::size_t> workers_ = 0;
  const Body* body_ = nullptr;
  std::int64_t step_ = 1;
  std::atomic<bool> open_ = false;
  alignas(64) std::atomic<int> generation_ = 0;
  alignas(64) std::atomic<int> helpers_ = 0;
};

}  // namespace

int await_change(const std::atomic<int>& word, int old) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  for (int spins = 1; word.load() == old; ++spins) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    if (spins % 64 == 0 && std::chrono::steady_clock::now() > deadline) word.wait(old);
  }
  return word.load();
}

int thread_count() {
  return immortal([] {
    const int allowed = std::clamp(static_cast<int>(worker_cpus().count()), 1, cgroup_cpu_limit());
    return new int(integer_setting(Setting::threads).value_or(allowed));
  });
}

void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  const DefaultFloatMode float_mode;
  grain = std::max<std::int64_t>(grain, 1);
  if (count > grain && thread_count() > 1 &&
      immortal_in_this_process<ThreadPool>().run(count, grain, body))
    return;
  if (count > 0) body(0, count);
}

}  // namespace weft::detail
