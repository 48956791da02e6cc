// The notice is written by a thread of its own, as the one that waits may be running the compiler.
#include "toolchain/wait_notice.hpp"

#include <unistd.h>

#include <chrono>
#include <system_error>

#include "support/fork.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "support/worker_setup.hpp"

namespace weft::detail {
namespace {

using PauseClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds silent_time(2000), longest_gap(250), repaint_time(2);

/// Only the thread that has set `is_taken` uses the rest.
struct Pause {
  std::atomic<bool> is_taken = false;
  PauseClock::time_point began;
  PauseClock::time_point last_seen;
};
Pause& current_pause() { return immortal_in_this_process<Pause>(); }

/// A job in the background stays silent. The group is unknown unless it is this process's terminal.
bool is_watched() {
  if (isatty(STDERR_FILENO) == 0 || setting("TERM") == "dumb") return false;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground < 0 || foreground == getpgrp();
}

/// Replaces the rest of the cursor's line. It does not wrap, and leaves the cursor where it was, so
/// an unfinished line of the program's is kept.
void show_after_cursor(const std::string& words) {
  const std::string bytes =
      words.empty() ? "\033[K" : text("\0337\033[K\033[?7l{}\033[?7h\0338", words);
  [[maybe_unused]] const auto ignored = write(STDERR_FILENO, bytes.data(), bytes.size());
}

void paint_until(const std::atomic<bool>& is_over, const std::function<Compiling()>& describe) {
  std::string shown;
  for (; !is_over; std::this_thread::sleep_for(repaint_time)) {
    if (PauseClock::now() < current_pause().began + silent_time) continue;
    const auto [kernel, count] = describe();
    const std::string words =
        text("weft: compiling {}{}", kernel, count > 1 ? text(" and {} more", count - 1) : "");
    if (!kernel.empty() && words != shown) show_after_cursor(shown = words);
  }
  if (!shown.empty()) show_after_cursor("");
}

}  // namespace

WaitNotice::WaitNotice(std::function<Compiling()> describe) {
  Pause& pause = current_pause();
  if (!is_watched() || pause.is_taken.exchange(true)) return;
  if (PauseClock::now() > pause.last_seen + longest_gap) pause.began = PauseClock::now();
  try {
    const WorkerSetup inherited;
    painter_ = std::thread([this, describe = std::move(describe)] {
      exempt_from_fork_delays();
      paint_until(is_over_, describe);
    });
  } catch (const std::system_error&) {
    pause.is_taken = false;  // the process may start no more threads
  }
}

WaitNotice::~WaitNotice() {
  if (!painter_.joinable()) return;
  is_over_ = true;
  painter_.join();
  current_pause().last_seen = PauseClock::now();
  current_pause().is_taken = false;
}

}  // namespace weft::detail
