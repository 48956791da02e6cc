// Times Weft on the workloads, and prints `workload weft microseconds` rows.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <weft/weft.hpp>

#include "workloads.hpp"

namespace {

/// A workload that fails does not stop the others.
bool print_time(const bench::Workload& workload) try {
  std::printf("%s weft %.2f\n", workload.name.c_str(), workload.measure());
  std::fflush(stdout);
  return true;
} catch (const weft::Error& error) {
  std::fprintf(stderr, "weft_bench: %s: %s\n", workload.name.c_str(), error.what());
  return false;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times Weft on the device that WEFT_DEVICE names, else the best one.", "weft_bench");
  std::vector<std::string> only;
  bool on_cpu = false;
  bool small = false;
  bool grow = false;
  bool list = false;
  std::string results;
  app.add_option("--only", only, "The workloads to run")->delimiter(',');
  app.add_flag("--cpu", on_cpu, "Run on the CPU");
  app.add_flag("--small", small, "Use small arrays, to check results rather than speed");
  app.add_flag("--grow", grow, "Run the workloads that stream, on arrays ten times as large");
  app.add_flag("--list", list, "Only print the names of the workloads");
  app.add_option("--results", results, "Save each whole program's result in this folder")
      ->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);
  if (on_cpu) weft::set_default_device(weft::cpu());

  const std::vector<bench::Workload> all =
      bench::workloads({small ? 32 : 1, grow ? 10 : 1, results});
  std::string names;
  for (const bench::Workload& workload : all) names += " " + workload.name;
  if (list) return std::puts(names.c_str() + 1) < 0 ? 1 : 0;
  for (const std::string& name : only) {
    if (std::ranges::count(all, name, &bench::Workload::name) > 0) continue;
    std::fprintf(stderr, "weft_bench: this device has no workload %s. It has:%s\n", name.c_str(),
                 names.c_str());
    return 2;
  }
  bool all_ran = true;
  for (const bench::Workload& workload : all) {
    if (only.empty() ? workload.runs_unasked : std::ranges::count(only, workload.name) > 0)
      all_ran &= print_time(workload);
    weft::reclaim();
  }
  return all_ran ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_bench: %s\n", error.what());
  return 1;
}
