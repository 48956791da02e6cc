// The parts of `version_info()`. The `weft` command runs each in a process of its own, so that a
// library which crashes as it loads is still only a row.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weft::detail {

struct InfoPart {
  std::string label;
  /// Whole lines. Never throws.
  std::function<std::string()> describe;
};

std::vector<InfoPart> info_parts();
std::string info_row(const std::string& label, const std::string& value);

}  // namespace weft::detail
