// Prints each part of `version_info()` from a process of its own.
#include "info.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <iostream>

#include "frontend/devices/info.hpp"

namespace weft {
namespace {

/// Loading a damaged library can crash or hang a process, so do it in a child.
void print_apart(const detail::InfoPart& part) {
  constexpr unsigned max_seconds = 120;
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    alarm(max_seconds);
  }
  if (child <= 0) std::cout << part.describe() << std::flush;
  if (child == 0) _exit(0);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0 || status == 0) return;
  const std::string how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
  std::cout << detail::info_row(
                   part.label, "broken: a library stopped the process that loaded it (" + how + ")")
            << std::flush;
}

}  // namespace

void print_info() {
  for (const auto& part : detail::info_parts()) print_apart(part);
}

}  // namespace weft
