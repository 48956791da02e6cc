// Times Weft on the workloads, and prints `workload weft microseconds` rows.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <weft/weft.hpp>

#include "workloads.hpp"

int main(int argc, char** argv) try {
  CLI::App app("Times Weft on the device that WEFT_DEVICE names, else the best one.", "weft_bench");
  std::vector<std::string> only;
  bool on_cpu = false;
  bool small = false;
  app.add_option("--only", only, "The workloads to run")->delimiter(',');
  app.add_flag("--cpu", on_cpu, "Run on the CPU");
  app.add_flag("--small", small, "Use small arrays, to check results rather than speed");
  CLI11_PARSE(app, argc, argv);
  if (on_cpu) weft::set_default_device(weft::cpu());

  const std::vector<bench::Workload> all = bench::workloads(small ? 32 : 1);
  std::string names;
  for (const bench::Workload& workload : all) names += " " + workload.name;
  for (const std::string& name : only) {
    if (std::ranges::count(all, name, &bench::Workload::name) > 0) continue;
    std::fprintf(stderr, "weft_bench: this device has no workload %s. It has:%s\n", name.c_str(),
                 names.c_str());
    return 2;
  }
  for (const bench::Workload& workload : all) {
    if (!only.empty() && std::ranges::count(only, workload.name) == 0) continue;
    std::printf("%s weft %.1f\n", workload.name.c_str(), workload.measure());
    std::fflush(stdout);
    weft::reclaim();
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_bench: %s\n", error.what());
  return 1;
}
