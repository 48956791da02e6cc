// Runs `weft check`. Each list of stages runs in a child process,
// so that a stage that crashes or hangs is still named and reported.
#include "check.hpp"

#include <unistd.h>

#include <iostream>

#include "child.hpp"
#include "info.hpp"
#include "report.hpp"
#include "stages.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"
#include "weft/device.hpp"

namespace weft::check {
namespace {

/// The bits of a child's result.
enum Outcome : std::uint8_t { failed = 1, stopped_early = 2, is_hip = 4, has_no_device = 8 };

class Check {
 public:
  explicit Check(const Options& options) : options_(options) {
    if (!options.report) return;
    if (*options.report == "gpu" || detail::spelled_device(*options.report)) {
      throw Error(
          detail::text("--report takes a file, and {0} is a device. Write `weft check {0} "
                       "--report weft-report.txt`.",
                       *options.report));
    }
    report_.emplace(*options.report);
  }

  bool run() {
    if (report_) add_info();
    const int outcome = run_main_stages();
    const bool has_passed = (outcome & failed) == 0;
    if ((outcome & stopped_early) == 0) {
      if ((outcome & is_hip) != 0) try_graphs();
      if (report_ && !was_interrupted()) measure_bandwidth();
    }
    if (report_) {
      report_->add_kernels();
      std::cout << "\nThe report is in " << *options_.report << ".\n";
    } else if ((outcome & has_no_device) != 0) {
      std::cout << "\n`weft info` lists the devices, and says why any library was not found.\n";
    } else if (!was_interrupted() && (!has_passed || (outcome & is_hip) != 0)) {
      advise(has_passed);
    }
    return has_passed && !was_interrupted();
  }

 private:
  void add_info() {
    report_->begin_section("weft info");
    const Ending ending =
        run_in_child([] { return print_info(), 0; },
                     [&](int /*descriptor*/, std::string_view bytes) { report_->write(bytes); },
                     std::chrono::seconds(options_.timeout_seconds));
    if (!ending.result) report_->write(ending.accident + "\n");
  }

  int run_main_stages() {
    if (report_) report_->begin_section("Stages");
    return supervise([&] {
      if (report_) report_->collect_kernels();
      if (!passes(opening_stage(options_.device))) return failed | stopped_early | has_no_device;
      const int outcome = run_stages(main_stages());
      if (outcome == 0) std::cout << "Weft works on " << default_device() << ".\n";
      return outcome | (default_device().backend() == Backend::hip ? is_hip : 0);
    });
  }

  /// HIP graphs are off by default, so their failure does not fail the check.
  void try_graphs() {
    say("\nHIP graphs, which Weft uses only if WEFT_REPLAY is 1 or 2:\n");
    const int outcome = supervise([&] {
      if (report_) report_->collect_kernels();
      setenv("WEFT_REPLAY", "2", 1);
      return run_afresh(graph_stages());
    });
    if (was_interrupted()) return;
    say(outcome == 0 ? "Graphs work here.\n"
                     : "Graphs do not work here: leave WEFT_REPLAY unset.\n");
  }

  void measure_bandwidth() {
    say("\nBandwidth:\n");
    supervise([&] { return run_afresh(bandwidth_stages()); });
  }

  void advise(bool has_passed) const {
    std::cout << (has_passed ? "\nTo tell us how this card did" : "\nTo report this")
              << ", run `weft check " << options_.device << (options_.device.empty() ? "" : " ")
              << "--report weft-report.txt`, and send that file.\n";
  }

  /// Runs the body in a child, and gives its Outcome.
  int supervise(const std::function<int()>& body) {
    if (was_interrupted()) return failed | stopped_early;
    const Ending ending = run_in_child(
        body, [&](int descriptor, std::string_view bytes) { say(bytes, descriptor); },
        std::chrono::seconds(options_.timeout_seconds));
    if (!ending.result) say("FAILED: " + ending.accident + "\n");
    if (report_) report_->end_stage(false);
    return ending.result.value_or(failed | stopped_early);
  }

  void say(std::string_view words, int descriptor = STDOUT_FILENO) {
    if (report_) report_->write(words);
    (descriptor == STDOUT_FILENO ? std::cout : std::cerr) << words << std::flush;
  }

  // The rest runs in a child.

  int run_afresh(std::vector<Stage> stages) const {
    stages.insert(stages.begin(), opening_stage(options_.device));
    return run_stages(stages);
  }

  int run_stages(const std::vector<Stage>& stages) const {
    // Each stage is to test the compiler, and to meet its own errors.
    setenv("WEFT_INTERPRET", "0", 1);
    setenv("WEFT_DEFER_LAUNCHES", "0", 1);
    int outcome = 0;
    for (const Stage& stage : stages) {
      if (passes(stage)) continue;
      if (stage.on_failure == OnFailure::stop) return failed | stopped_early;
      outcome = failed;
    }
    return outcome;
  }

  bool passes(const Stage& stage) const {
    // The title comes first, so that it is on the screen even if a driver crashes or hangs.
    std::cout << detail::text("{:<22}", stage.title);
    const auto start = std::chrono::steady_clock::now();
    bool has_passed = true;
    try {
      stage.run();
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      std::cout << detail::text("ok  {:.1f} s\n", time.count());
    } catch (const std::exception& error) {
      std::cout << "FAILED: " << error.what() << '\n';
      has_passed = false;
    }
    if (report_) report_->end_stage(has_passed);
    return has_passed;
  }

  const Options& options_;
  std::optional<Report> report_;
};

}  // namespace

bool check_device(const Options& options) {
  prepare_to_supervise();
  return Check(options).run();
}

}  // namespace weft::check
