// A gate that `fork` closes, and then waits to be empty.
#include "base/fork.hpp"

#include <pthread.h>

#include <chrono>
#include <thread>

namespace weft::detail {
namespace {

/// The number of threads that delay forks, and the sign of one that waits to fork.
constinit std::atomic<unsigned> gate = 0;
constexpr unsigned gate_closed = 1U << 31;

constinit thread_local int own_delays = 0;
/// The handlers that have run for this thread's fork; they are registered more than once.
constinit thread_local int own_closings = 0;

void nap() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

void close_gate() {
  if (own_closings++ > 0) return;
  while ((gate.fetch_or(gate_closed) & gate_closed) != 0) nap();
  const unsigned alone = gate_closed | (own_delays > 0 ? 1 : 0);
  while (gate != alone) nap();
  ++own_delays;  // other handlers may call Weft
}

void open_gate() {
  if (--own_closings > 0) return;
  --own_delays;
  gate &= ~gate_closed;
}

[[maybe_unused]] const bool is_registered = (delay_forks_first(), true);

}  // namespace

void ForkDelay::lock() noexcept {
  if (own_delays++ > 0) return;
  for (unsigned seen = gate.load(std::memory_order_relaxed);;) {
    if ((seen & gate_closed) != 0) nap();
    seen &= ~gate_closed;
    if (gate.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) return;
  }
}

void ForkDelay::unlock() noexcept {
  if (--own_delays == 0) gate.fetch_sub(1, std::memory_order_release);
}

void exempt_from_fork_delays() { ++own_delays; }

// Handlers that prepare run in reverse.
void delay_forks_first() { pthread_atfork(close_gate, open_gate, open_gate); }

}  // namespace weft::detail
