// Runs mixed operations on several threads under a memory limit, and shows what the process holds.
#include <CLI/CLI.hpp>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <weft/weft.hpp>

#include "soak_work.hpp"
#include "support/text.hpp"

namespace {

using weft::detail::text;

struct Held {
  double resident_mib;
  double device_mib;  ///< all that the driver has lent, to any process
  double files;
  double mappings;
};

Held held_now() {
  std::ifstream maps("/proc/self/maps"), sizes("/proc/self/statm");
  double pages = 0;
  sizes >> pages >> pages;
  const weft::MemoryInfo memory = weft::memory_info();
  const auto lent =
      weft::default_device().is_cpu() ? memory.used + memory.cached : memory.total - memory.free;
  return {
      pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20),
      static_cast<double>(lent) / (1 << 20),
      static_cast<double>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})),
      static_cast<double>(std::count(std::istreambuf_iterator(maps), {}, '\n'))};
}

/// Gives the number that the limit refused.
std::int64_t run_round(const std::vector<std::unique_ptr<soak::Worker>>& workers,
                       std::int64_t operations) {
  std::atomic<std::int64_t> refused = 0;
  std::vector<std::future<void>> threads;
  threads.reserve(workers.size());
  for (const auto& worker : workers) {
    threads.push_back(std::async(std::launch::async, [&] {
      for (std::int64_t i = 0; i < operations / std::ssize(workers); ++i)
        refused += worker->step() ? 0 : 1;
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  return refused;
}

void require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr int rounds = 10;
  std::int64_t operations = 1000000;
  int threads = 8, limit_mib = 32, seed = 0;
  bool judges_growth = false;
  CLI::App app("A soak of the default device. It checks each result.");
  app.add_option("--operations", operations)->check(CLI::PositiveNumber)->capture_default_str();
  app.add_option("--threads", threads)->check(CLI::Range(1, 256))->capture_default_str();
  app.add_option("--limit", limit_mib, "Of memory, in MiB")
      ->check(CLI::Range(8, 4096))
      ->capture_default_str();
  app.add_option("--seed", seed);
  app.add_flag("--flat", judges_growth,
               "Fail if memory or mappings grow by 5% over the last three rounds; the caches must "
               "be full by then");
  CLI11_PARSE(app, argc, argv);

  const std::size_t limit = std::size_t{1 << 20} * limit_mib;
  weft::set_memory_limit(weft::default_device(), limit);
  std::vector<std::unique_ptr<soak::Worker>> workers(threads);
  for (int i = 0; i < threads; ++i) workers[i] = std::make_unique<soak::Worker>(256 * seed + i);
  std::cout << "operations  refused  compiles  traces  resident MiB  device MiB  files  mappings\n";
  std::vector<Held> history;
  std::int64_t refused = 0;
  for (int round = 1; round <= rounds; ++round) {
    refused += run_round(workers, operations / rounds);
    const weft::MemoryInfo memory = weft::memory_info();
    require(memory.used + memory.cached <= limit, "the pool holds more than its limit");
    weft::reclaim();
    const Held& held = history.emplace_back(held_now());
    std::cout << text("{:10}{:9}{:10}{:8}{:14.1f}{:12.1f}{:7}{:10}", operations / rounds * round,
                      refused, weft::counters().compiles, weft::counters().traces,
                      held.resident_mib, held.device_mib, held.files, held.mappings)
              << std::endl;
  }

  const Held &last = history.back(), &earlier = history[rounds - 4];
  require(last.files <= earlier.files, "open files grow");
  require(refused < operations / 50, "the limit refused too much");
  for (const auto part : {&Held::resident_mib, &Held::mappings})
    require(!judges_growth || last.*part <= 1.05 * earlier.*part, "memory or mappings grow");
  workers.clear();
  require(weft::memory_info().used == 0, "memory is in use with no array left");
} catch (const std::exception& error) {
  std::cerr << "weft_soak: " << error.what() << '\n';
  return 1;
}
