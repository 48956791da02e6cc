// `weft check`: does Weft work on this device?
#pragma once

#include <optional>
#include <string>

namespace weft::check {

struct Options {
  /// Empty for the default device.
  std::string device;
  /// The file to save a report in.
  std::optional<std::string> report;
  int timeout_seconds = 300;
};

/// Runs the stages from allocation up to the vendor libraries, and prints a line for each. If one
/// fails, it says what to report. This process must not have initialised a device.
bool check_device(const Options& options);

}  // namespace weft::check
