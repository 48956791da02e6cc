// A gate that `fork` and `exit` close, and then wait to be empty.
#include "support/fork.hpp"

#include <pthread.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "support/text.hpp"
#include "support/worker_setup.hpp"

namespace weft::detail {
namespace {

using GateClock = std::chrono::steady_clock;
using std::chrono::seconds;

/// The number of threads that delay forks, and the sign of one that waits to fork or to exit.
constinit std::atomic<unsigned> gate = 0;
constexpr unsigned gate_closed = 1U << 31;
/// Since when the gate has been closed and empty; 0 if it is not.
constinit std::atomic<GateClock::time_point> emptied_at{};
/// How often a thread has tired of waiting, and opened it.
constinit std::atomic<unsigned> times_forced = 0;

// The program's own handlers and destructors may wait for a thread that waits at the gate, and a
// thread inside may wait for a lock of the C library that `fork` holds. So no wait is endless.
constexpr seconds patience_at_the_gate(5), patience_of_fork(60), patience_of_exit(10);

constinit thread_local int own_delays = 0;
/// The handlers that have run for this thread's fork; they are registered more than once.
constinit thread_local int own_closings = 0;
constinit thread_local unsigned times_forced_at_closing = 0;

/// One for each library or singleton that has any.
constinit std::array<ForkHooks, 8> fork_hooks{};
constinit std::atomic<std::size_t> fork_hook_count = 0;

void run_fork_hooks(void (*ForkHooks::*which)()) {
  for (std::size_t i = 0; i < fork_hook_count; ++i) {
    if (fork_hooks[i].*which != nullptr) (fork_hooks[i].*which)();
  }
}

void nap() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

void open_gate() {
  emptied_at = GateClock::time_point();
  gate &= ~gate_closed;
}

void wait_at_gate() {
  const GateClock::time_point since = emptied_at;
  if (since == GateClock::time_point() || GateClock::now() < since + patience_at_the_gate)
    return nap();
  ++times_forced;
  open_gate();
}

void close_gate(seconds patience) {
  const GateClock::time_point deadline = GateClock::now() + patience;
  while ((gate.fetch_or(gate_closed) & gate_closed) != 0 && GateClock::now() < deadline) nap();
  const unsigned own = own_delays > 0 ? 1 : 0;
  while ((gate & ~gate_closed) != own && GateClock::now() < deadline) nap();
  emptied_at = GateClock::now();
  ++own_delays;  // other handlers may call Weft
}

void before_fork() {
  if (own_closings++ > 0) {
    if (times_forced == times_forced_at_closing) return;
    // One of the program's handlers stalled, and threads have been let in since.
    --own_delays;
  }
  times_forced_at_closing = times_forced;
  close_gate(patience_of_fork);
  run_fork_hooks(&ForkHooks::before);
}

void after_fork_in_parent() {
  if (--own_closings > 0) return;
  --own_delays;
  open_gate();
}

void after_fork_in_child() {
  if (--own_closings > 0) return;
  run_fork_hooks(&ForkHooks::in_child);
  gate = --own_delays > 0 ? 1 : 0;
  open_gate();
}

[[maybe_unused]] const bool is_registered = (delay_forks_first(), true);

/// It runs after the program's globals are destroyed, and before the libraries that Weft opened
/// are: OpenBLAS hangs or crashes if it is at work then.
[[gnu::destructor(101)]] void before_libraries_end() { close_gate(patience_of_exit); }

}  // namespace

void ForkDelay::lock() noexcept {
  if (own_delays++ > 0) return;
  for (unsigned seen = gate.load(std::memory_order_relaxed);;) {
    if ((seen & gate_closed) != 0) wait_at_gate();
    seen &= ~gate_closed;
    if (gate.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) return;
  }
}

void ForkDelay::unlock() noexcept {
  if (--own_delays == 0) gate.fetch_sub(1, std::memory_order_release);
}

void exempt_from_fork_delays() { ++own_delays; }

// Handlers that prepare run in reverse.
void delay_forks_first() { pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child); }

// A thread that forks is either on its way to Weft's handler, and then not asleep, or has closed
// the gate. Workers never fork.
bool no_fork_is_under_way() {
  std::error_code failure;
  const auto own = std::filesystem::read_symlink("/proc/thread-self", failure).filename();
  for (std::filesystem::directory_iterator task("/proc/self/task", failure), end; task != end;
       task.increment(failure)) {
    if (task->path().filename() == own) continue;
    std::string line;  // ID (NAME) STATE ...
    if (!std::getline(std::ifstream(task->path() / "stat"), line)) continue;
    const char state = line.at(line.rfind(')') + 2);
    const bool is_worker = line.find(text("({})", worker_name)) != std::string::npos;
    if (!is_worker && state != 'S' && state != 'Z') return false;
  }
  return !failure && (gate & gate_closed) == 0;
}

void add_fork_hooks(ForkHooks hooks) {
  const NoFork while_it_is_set;
  fork_hooks.at(fork_hook_count++) = hooks;
}

}  // namespace weft::detail
