// Fork safety is a gate that `fork` and `exit` close. They then wait for all threads to leave it.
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

/// Counts the threads that delay forks. The top bit is set while a thread waits to fork or exit.
constinit std::atomic<unsigned> gate = 0;
constexpr unsigned gate_closed = 1U << 31;
/// When the closed gate became empty, or 0 if it is open or occupied.
constinit std::atomic<GateClock::time_point> emptied_at{};
/// How many times a waiting thread has timed out and opened the gate.
constinit std::atomic<unsigned> times_forced = 0;

// Every wait has a timeout, to break deadlocks. The program's own handlers and destructors may wait
// for a thread at the gate, and a thread inside may wait for a C library lock that `fork` holds.
constexpr seconds gate_timeout(5), fork_timeout(60), exit_timeout(10);

constinit thread_local int own_delays = 0;
/// How many handlers have run for this thread's fork. They may be registered more than once.
constinit thread_local int own_closings = 0;
constinit thread_local unsigned times_forced_at_closing = 0;

/// One entry for each library or singleton that has hooks.
constinit std::array<ForkHooks, 16> fork_hooks{};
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
  if (since == GateClock::time_point() || GateClock::now() < since + gate_timeout) return nap();
  ++times_forced;
  open_gate();
}

void close_gate(seconds timeout) {
  const GateClock::time_point deadline = GateClock::now() + timeout;
  while ((gate.fetch_or(gate_closed) & gate_closed) != 0 && GateClock::now() < deadline) nap();
  const unsigned own = own_delays > 0 ? 1 : 0;
  while ((gate & ~gate_closed) != own && GateClock::now() < deadline) nap();
  emptied_at = GateClock::now();
  ++own_delays;  // other handlers may call Weft
}

void before_fork() {
  if (own_closings++ > 0) {
    if (times_forced == times_forced_at_closing) return;
    // One of the program's handlers stalled and the gate was forced open, so close it again.
    --own_delays;
  }
  times_forced_at_closing = times_forced;
  close_gate(fork_timeout);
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

/// Runs after the program's globals are destroyed, and before the libraries that Weft loaded shut
/// down. OpenBLAS hangs or crashes if it is shut down during a call.
[[gnu::destructor(101)]] void before_libraries_end() { close_gate(exit_timeout); }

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

// `prepare` handlers run in reverse order of registration, so the newest runs first.
void delay_forks_first() { pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child); }

// A forking thread has either closed the gate, or is on its way to Weft's handler and so is not
// asleep. Workers never fork.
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
