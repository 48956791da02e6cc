// The `weft` command.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <iostream>

#include "api/info.hpp"
#include "base/text.hpp"
#include "check.hpp"
#include "compiler/disk_cache.hpp"

namespace {

/// Loading a damaged library can crash or hang the process that tries, so a child tries.
void print_apart(const weft::detail::InfoPart& part) {
  constexpr unsigned most_seconds = 120;
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    alarm(most_seconds);
  }
  if (child <= 0) std::cout << part.describe() << std::flush;
  if (child == 0) _exit(0);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0 || status == 0) return;
  const std::string how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
  std::cout << weft::detail::info_row(
                   part.label, "broken: a library stopped the process that loaded it (" + how + ")")
            << std::flush;
}

void show_cache() {
  using namespace weft::detail;
  const std::string folder = cache_folder();
  const CacheSize size = cache_size(folder);
  const bool is_writable = access(folder.c_str(), W_OK) == 0;
  std::cout << info_row("folder", folder + (is_writable ? "" : " (read-only)"))
            << info_row("kernels", text("{} of {}", size.entries, cache_bounds.entries))
            << info_row("size",
                        text("{} of {}", byte_text(size.bytes), byte_text(cache_bounds.bytes)));
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Weft, a C++20 array library for GPUs.", "weft");
  app.set_version_flag("--version", WEFT_VERSION);
  app.require_subcommand(1);
  app.add_subcommand("info", "Show the devices, and the libraries that were found or not.")
      ->callback([] {
        for (const auto& part : weft::detail::info_parts()) print_apart(part);
      });
  std::string device;
  CLI::App* check =
      app.add_subcommand("check", "Test a device, from allocation up to its libraries.");
  check->add_option("device", device, "Such as hip:0; by default, the default device");
  CLI::App* cache =
      app.add_subcommand("cache", "Show the kernel cache's folder and size.")->callback(show_cache);
  cache->add_subcommand("clear", "Remove all kernels from it first.")->callback([] {
    weft::detail::clear_cache(weft::detail::cache_folder());
  });
  CLI11_PARSE(app, argc, argv);
  return check->parsed() && !weft::check_device(device) ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << "weft: " << error.what() << '\n';
  return 1;
}
