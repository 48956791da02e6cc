// The benchmark's workloads. peers.py defines the same work, under the same names, for other
// libraries.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace bench {

struct Workload {
  std::string name;
  /// Microseconds for a call on the default device. Throws if the result is wrong.
  std::function<double()> measure;
};

/// Those that apply to the default device. `shrink` divides each edge, for a quick check.
std::vector<Workload> workloads(int shrink);

}  // namespace bench
