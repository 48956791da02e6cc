// Times Weft on the workloads, and prints `workload weft microseconds` rows.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <sstream>
#include <weft/weft.hpp>

#include "workloads.hpp"

namespace {

/// A workload that fails does not stop the others.
bool print_time(const bench::Workload& workload, const bench::Options& options) try {
  const double microseconds = workload.measure();
  if (!options.explain) std::printf("%s weft %.2f\n", workload.name.c_str(), microseconds);
  std::fflush(stdout);
  return true;
} catch (const weft::Error& error) {
  std::printf("%s weft failed\n", workload.name.c_str());
  std::fprintf(stderr, "weft_bench: %s: %s\n", workload.name.c_str(), error.what());
  return false;
}

/// Lets `compare.py --load` tell what a saved run was measured on.
void print_machine() {
  std::istringstream lines(weft::version_info());
  for (std::string line; std::getline(lines, line);) std::printf("# %s\n", line.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times Weft on the device that WEFT_DEVICE names, else the best one.", "weft_bench");
  std::vector<std::string> only;
  bool on_cpu = false;
  bool small = false;
  bool grow = false;
  bool list = false;
  bool suite = false;
  bool gradients = false;
  bench::Options options;
  app.add_option("--only", only, "The workloads to run")->delimiter(',');
  app.add_flag("--cpu", on_cpu, "Run on the CPU");
  app.add_flag("--small", small, "Use small arrays, to check results rather than speed");
  app.add_flag("--grow", grow, "Run the workloads that stream, on arrays ten times as large");
  app.add_flag("--list", list, "Only print the names of the workloads");
  app.add_option("--results", options.results, "Save each whole program's result in this folder")
      ->check(CLI::ExistingDirectory);
  app.add_flag("--suite", suite, "Run the suite of programs, and not the other workloads");
  app.add_flag("--gradients", gradients, "Run the gradients, and not the other workloads");
  CLI::Option_group& ways = *app.add_option_group("For the suite and the gradients");
  ways.add_flag("--untraced", options.untraced, "Also time each without jit");
  CLI::Option* once = ways.add_flag("--once", options.once, "Make one call, for its checksum");
  ways.add_flag("--explain", options.explain, "Print each plan, and do not run it");
  ways.add_flag("--profile", options.profile, "Print each profile on standard error")
      ->excludes(once);
  CLI11_PARSE(app, argc, argv);
  if (on_cpu) weft::set_default_device(weft::cpu());

  options.shrink = small ? 32 : 1;
  options.growth = grow ? 10 : 1;
  std::vector<bench::Workload> all = bench::workloads(options);
  const auto is_program = [](const bench::Workload& workload) {
    return workload.section != bench::Section::other;
  };
  std::erase_if(all, [&](const bench::Workload& workload) {
    if (!is_program(workload)) return suite || gradients || options.explain;
    return suite != gradients && suite != (workload.section == bench::Section::suite);
  });
  std::string names;
  for (const bench::Workload& workload : all) names += " " + workload.name;
  if (list) return std::puts(names.c_str() + (all.empty() ? 0 : 1)) < 0 ? 1 : 0;
  for (const std::string& name : only) {
    if (std::ranges::count(all, name, &bench::Workload::name) > 0) continue;
    std::fprintf(stderr, "weft_bench: this device has no workload %s. It has:%s\n", name.c_str(),
                 names.c_str());
    return 2;
  }
  std::erase_if(all, [&](const bench::Workload& workload) {
    if (!only.empty()) return std::ranges::count(only, workload.name) == 0;
    return !suite && !gradients && !options.explain && !workload.runs_unasked;
  });
  if (!options.explain && std::ranges::any_of(all, is_program)) print_machine();
  bool all_ran = true;
  for (const bench::Workload& workload : all) {
    all_ran &= print_time(workload, options);
    weft::reclaim();
  }
  return all_ran ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_bench: %s\n", error.what());
  return 1;
}
