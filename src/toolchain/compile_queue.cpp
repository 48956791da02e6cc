// The queue of jobs, and the threads that serve it.
#include "toolchain/compile_queue.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "support/fork.hpp"
#include "support/tally.hpp"
#include "support/thread_pool.hpp"
#include "support/worker_setup.hpp"
#include "toolchain/wait_notice.hpp"

namespace weft::detail {

class CompileQueue {
 public:
  using Job = std::shared_ptr<CompileJob>;
  using State = CompileJob::State;

  static CompileQueue& instance() {
    return immortal([] {
      add_fork_hooks({.before = [] { instance().has_forked_ = true; },
                      .in_child = [] { instance().forget_parent(); }});
      return new CompileQueue;
    });
  }

  void add(const Job& job) {
    const std::lock_guard lock(mutex_);
    if (job->state_ != State::idle) return;
    queued_.insert(std::ranges::upper_bound(queued_, job->lines_, std::greater(), lines_of), job);
    job->state_ = State::queued;
    queued_lines_ += job->lines_;
    ++unfinished_;
    ++tally.compiles;
    start_workers();
  }

  void settle(CompileJob& job, Binary binary) {
    const std::lock_guard lock(mutex_);
    if (job.state_ != State::idle) return;
    job.binary_ = std::move(binary);
    job.state_ = State::done;
  }

  /// Compiles batches on this thread, or waits for other threads, until the job is done.
  void help(const CompileJob& job) {
    if (!is_under_way(job)) return;
    const NoFork for_the_notice;
    const WaitNotice notice([this] { return describe(); });
    ++waiters_;
    if (has_forked_) {
      const std::lock_guard lock(mutex_);
      start_workers();
    }
    for (int seen = finished_batches_; is_under_way(job); seen = finished_batches_) {
      if (!compile_batch(&job)) finished_batches_.wait(seen);
    }
    --waiters_;
    if (!has_forked_) return;
    for (const Job& other : running_jobs()) {
      for (int seen = finished_batches_; other->state_ == State::compiling;
           seen = finished_batches_)
        finished_batches_.wait(seen);
    }
  }

  /// Finishes the jobs that any thread has added so far.
  void finish_all() {
    std::unique_lock lock(mutex_);
    const std::vector<Job> queued = queued_;
    lock.unlock();
    for (const Job& job : queued) help(*job);
    for (const Job& job : running_jobs()) help(*job);
  }

  /// Nothing if the job is not done, as when another thread has taken its failure.
  std::optional<Binary> collect(CompileJob& job) {
    const std::lock_guard lock(mutex_);
    if (!job.is_done()) return std::nullopt;
    if (!job.failure_) return job.binary_;
    job.state_ = State::idle;
    std::rethrow_exception(std::exchange(job.failure_, nullptr));
  }

 private:
  /// A longer batch spreads the compiler's start over more kernels, but occupies fewer threads.
  /// GCC and NVRTC start in about 15 ms, and take 0.1 to 0.3 ms for a line.
  static constexpr std::int64_t min_batch_lines = 300, max_batch_lines = 2400;
  /// A worker waits this long for a full batch, unless some thread needs a result.
  static constexpr std::chrono::milliseconds patience{150};
  static constexpr std::int64_t full_batch_lines = 800;

  static std::int64_t lines_of(const Job& job) { return job->lines_; }
  static bool is_under_way(const CompileJob& job) {
    const State state = job.state_;
    return state == State::queued || state == State::compiling;
  }

  std::vector<Job> running_jobs() {
    const std::lock_guard lock(mutex_);
    return running_;
  }

  /// After a fork, compilers run only during a call to Weft. Otherwise the parent's `wait` might
  /// return a compiler in place of its own child, and the child's `_exit` would leave one running.
  bool may_use_workers() const { return !has_forked_ || waiters_ > 0; }

  /// No batch was being compiled, as that delays a fork. The parent will do the queued jobs.
  void forget_parent() {
    for (const Job& job : std::exchange(queued_, {})) job->state_ = State::idle;
    running_.clear();  // so that `exit` cannot hang, even if the fork did not wait
    queued_lines_ = workers_ = waiters_ = 0;
    unfinished_ = 0;
  }

  /// If a thread cannot be created, those that wait do the work.
  void start_workers() {
    if (!may_use_workers()) return;
    const std::int64_t batches = std::min(std::ssize(queued_), 1 + queued_lines_ / min_batch_lines);
    if (workers_ >= std::min<std::int64_t>(std::ssize(running_) + batches, thread_count() - 1))
      return;
    const WorkerSetup inherited;
    const auto enter = [](void* /*nothing*/) -> void* {
      instance().serve();
      return nullptr;
    };
    pthread_t worker{};
    if (pthread_create(&worker, nullptr, enter, nullptr) != 0) return;
    pthread_detach(worker);
    ++workers_;
    start_workers();
  }

  void serve() {
    for (;;) {
      const auto deadline = std::chrono::steady_clock::now() + patience;
      while (waiters_ == 0 && queued_lines_ > 0 && queued_lines_ < full_batch_lines &&
             std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::microseconds(500));
      if (compile_batch(nullptr)) continue;
      const std::lock_guard lock(mutex_);
      if (!queued_.empty() && may_use_workers()) continue;
      --workers_;
      return;
    }
  }

  /// An equal share of the queue for each thread that is free, with `first` if that is queued.
  std::vector<Job> take_batch(const CompileJob* first) {
    if (queued_.empty() || !may_use_workers()) return {};
    const std::int64_t shares =
        std::min(thread_count() - std::ssize(running_), queued_lines_ / min_batch_lines);
    const std::int64_t limit =
        std::min(queued_lines_ / std::max<std::int64_t>(shares, 1), max_batch_lines);
    const auto wanted = std::ranges::find(queued_, first, &Job::get);
    std::vector<Job> batch{wanted != queued_.end() ? *wanted : queued_.front()};
    std::int64_t lines = batch[0]->lines_;
    for (const Job& job : queued_) {
      if (job == batch[0] || &job->target_ != &batch[0]->target_ || !takes_bundles(job->target_) ||
          lines + job->lines_ > limit)
        continue;
      batch.push_back(job);
      lines += job->lines_;
    }
    for (const Job& job : batch) job->state_ = State::compiling;
    std::erase_if(queued_, [](const Job& job) { return job->state_ == State::compiling; });
    queued_lines_ -= lines;
    running_.push_back(batch[0]);
    return batch;
  }

  /// If a batch fails, its kernels are tried alone, so that the error names the right one.
  static void compile(std::span<const Job> batch) noexcept try {
    std::vector<const CompilerInput*> sources;
    for (const Job& job : batch) sources.push_back(&job->source_);
    std::vector<Binary> binaries = compile_kernels(sources, batch[0]->target_);
    for (std::size_t i = 0; i < batch.size(); ++i) batch[i]->binary_ = std::move(binaries[i]);
  } catch (...) {
    if (batch.size() == 1) batch[0]->failure_ = std::current_exception();
    else
      for (const Job& job : batch) compile({&job, 1});
  }

  /// Returns false if nothing is queued.
  bool compile_batch(const CompileJob* first) {
    const NoFork until_the_jobs_are_done;
    std::unique_lock lock(mutex_);
    const std::vector<Job> batch = take_batch(first);
    if (batch.empty()) return false;
    lock.unlock();
    compile(batch);
    lock.lock();
    for (const Job& job : batch) job->state_ = State::done;
    std::erase(running_, batch[0]);
    unfinished_ -= std::ssize(batch);
    ++finished_batches_;
    finished_batches_.notify_all();
    return true;
  }

  Compiling describe() {
    const std::lock_guard lock(mutex_);
    return {running_.empty() ? "" : running_[0]->source_.kernel.name, unfinished_};
  }

  Mutex mutex_;
  std::vector<Job> queued_;   ///< the longest first
  std::vector<Job> running_;  ///< the first job of each batch
  std::int64_t workers_ = 0;
  std::int64_t unfinished_ = 0;
  std::atomic<std::int64_t> queued_lines_ = 0;
  std::atomic<int> waiters_ = 0;
  std::atomic<int> finished_batches_ = 0;
  std::atomic<bool> has_forked_ = false;
};

namespace {

constinit thread_local bool thread_is_ending = false;

/// `exit` destroys this before it runs any handler, such as those that shut a compiler down.
struct FinishesJobs : NonCopyable {
  ~FinishesJobs() {
    thread_is_ending = true;
    if (takes_all) CompileQueue::instance().finish_all();
    for (const std::weak_ptr<CompileJob>& started : jobs) {
      if (const std::shared_ptr<CompileJob> job = started.lock())
        CompileQueue::instance().help(*job);
    }
  }

  void add(const std::shared_ptr<CompileJob>& job) {
    std::erase_if(jobs, [](const std::weak_ptr<CompileJob>& started) { return started.expired(); });
    jobs.push_back(job);
  }

  std::vector<std::weak_ptr<CompileJob>> jobs;
  bool takes_all = false;
};

FinishesJobs& at_thread_end() {
  thread_local FinishesJobs own;
  return own;
}

/// The threads of a pool, such as OpenMP's, never end, so the main thread finishes their jobs too.
/// The queue is made now so that it hears of every fork.
[[maybe_unused]] const bool main_thread_takes_all = [] {
  CompileQueue::instance();
  return at_thread_end().takes_all = true;
}();

}  // namespace

CompileJob::CompileJob(CompilerInput source, const Target& target)
    : source_(std::move(source)), target_(target), lines_(std::ranges::count(source_.text, '\n')) {}

void CompileJob::start() {
  if (state_ != State::idle) return;
  // Another process may have compiled it since the caller looked.
  if (std::optional<Binary> binary = cached_binary(source_.text, source_.kernel.name, target_))
    return CompileQueue::instance().settle(*this, std::move(*binary));
  require_compiler(target_);
  CompileQueue::instance().add(shared_from_this());
  if (thread_is_ending) return CompileQueue::instance().help(*this);
  at_thread_end().add(shared_from_this());
}

Binary CompileJob::result() {
  for (;;) {
    start();
    CompileQueue::instance().help(*this);
    if (std::optional<Binary> binary = CompileQueue::instance().collect(*this)) return *binary;
  }
}

}  // namespace weft::detail
