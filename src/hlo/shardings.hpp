// How a module's arrays are cut over devices.
#pragma once

#include <string>
#include <vector>

namespace weft::detail::hlo {

/// In XLA's notation, as `{devices=[2,1]0,1}`. A list is empty, or has one for each array.
struct Shardings {
  std::vector<std::string> parameters;
  std::vector<std::string> results;
};

}  // namespace weft::detail::hlo
