// Forks a child, and relays its output until it ends.
#include "child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <iostream>

#include "support/text.hpp"
#include "weft/core/error.hpp"

namespace weft::check {
namespace {

/// Added to the body's result, to distinguish it from the status of a library that calls `exit`.
constexpr int first_status = 96, status_count = 16;
/// The standard output, and the standard error.
constexpr std::array streams{STDOUT_FILENO, STDERR_FILENO};
using Pipes = std::array<std::array<int, 2>, streams.size()>;

volatile std::sig_atomic_t interrupted = 0;

void handle_interrupts(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
}

[[noreturn]] void be_child(const std::function<int()>& body, const Pipes& pipes) noexcept {
  handle_interrupts(SIG_DFL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    dup2(pipes[i][1], streams[i]);
    for (const int end : pipes[i]) close(end);
  }
  std::cout.clear();  // the parent's stream is in a failed state if its pipe was closed
  std::cout << std::unitbuf;
  std::exit(first_status + body());
}

/// Waits a moment for output, and passes it on. False if none came.
bool relay(std::span<pollfd> ends, const Listener& listener, int milliseconds) {
  if (poll(ends.data(), ends.size(), milliseconds) <= 0) return false;
  bool has_heard = false;
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (ends[i].revents == 0) continue;
    std::array<char, 1 << 16> bytes;
    const ssize_t size = read(ends[i].fd, bytes.data(), bytes.size());
    if (size > 0) listener(streams[i], {bytes.data(), static_cast<std::size_t>(size)});
    else ends[i].fd = -1;  // which `poll` skips
    has_heard = has_heard || size > 0;
  }
  return has_heard;
}

Ending ending_of(int status) {
  if (WIFSIGNALED(status))
    return {{},
            detail::text("the process was stopped by a signal ({})", strsignal(WTERMSIG(status)))};
  const int result = WEXITSTATUS(status) - first_status;
  if (result >= 0 && result < status_count) return {result};
  return {{}, detail::text("the process exited with status {}", WEXITSTATUS(status))};
}

Ending watch(pid_t child, std::span<pollfd> ends, const Listener& listener,
             std::chrono::seconds patience) {
  using Clock = std::chrono::steady_clock;
  constexpr int poll_milliseconds = 20;
  Clock::time_point last_heard = Clock::now();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (relay(ends, listener, poll_milliseconds)) last_heard = Clock::now();
    if (!was_interrupted() && Clock::now() - last_heard < patience) continue;
    // Do not wait for it: a process that hangs in the kernel driver may never exit.
    kill(child, SIGKILL);
    if (was_interrupted()) return {{}, "interrupted"};
    return {{}, detail::text("no answer in {} s; --timeout allows longer", patience.count())};
  }
  while (relay(ends, listener, 0)) continue;
  return ending_of(status);
}

}  // namespace

void prepare_to_supervise() {
  // Occupy closed standard descriptors, or a file or pipe opened later would get their numbers.
  int spare = 0;
  while ((spare = open("/dev/null", O_RDWR)) >= 0 && spare <= STDERR_FILENO) continue;
  close(spare);
  std::signal(SIGCHLD, SIG_DFL);  // an inherited SIG_IGN would discard the child's status
  std::signal(SIGPIPE, SIG_IGN);  // finish the report even if the output pipe is closed
  handle_interrupts([](int /*number*/) { interrupted = 1; });
}

Ending run_in_child(const std::function<int()>& body, const Listener& listener,
                    std::chrono::seconds patience) {
  std::cout.flush();
  Pipes pipes{};
  const pid_t child = pipe(pipes[0].data()) == 0 && pipe(pipes[1].data()) == 0 ? fork() : -1;
  if (child < 0) throw Error(detail::text("cannot start a process: {}.", std::strerror(errno)));
  if (child == 0) be_child(body, pipes);

  for (const auto& ends : pipes) close(ends[1]);
  std::array ends{pollfd{pipes[0][0], POLLIN, 0}, pollfd{pipes[1][0], POLLIN, 0}};
  Ending ending = watch(child, ends, listener, patience);
  for (const auto& both : pipes) close(both[0]);
  return ending;
}

bool was_interrupted() { return interrupted != 0; }

}  // namespace weft::check
