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

/// Climbs from allocation to the libraries, printing a line for each rung. If one fails, it says
/// what to report. This process must not have started a device.
bool check_device(const Options& options);

}  // namespace weft::check
