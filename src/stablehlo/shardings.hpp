// How a module's arrays are cut over devices.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace weft::detail::hlo {

/// In the notation of Shardy, XLA's partitioner.
struct Shardings {
  /// As `@grid = <["a"=2]>`.
  std::set<std::string> meshes;
  /// As `@grid, [{"a"}, {}]`. A list is empty, or has one for each array.
  std::vector<std::string> parameters;
  std::vector<std::string> results;
};

}  // namespace weft::detail::hlo
