// The parts of `version_info()`. The `weft` command runs each in its own process, so that a library
// which crashes while loading spoils only its own row.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weft::detail {

struct InfoPart {
  std::string label;
  /// Returns whole lines, and never throws.
  std::function<std::string()> describe;
};

std::vector<InfoPart> info_parts();
std::string info_row(const std::string& label, const std::string& value);

}  // namespace weft::detail
