// The benchmark's timing method, for the programs in CUDA C++.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

/// Prints a `workload peer microseconds` row.
template <class Call>
void report(const char* name, const char* peer, const Call& call) {
  const auto seconds_for = [&](int count) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) call();
    cudaDeviceSynchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
  };
  seconds_for(1);
  const int count = static_cast<int>(std::clamp(0.03 / seconds_for(1), 1.0, 2000.0));
  std::vector<double> batches(5);
  for (double& batch : batches) batch = seconds_for(count);
  std::sort(batches.begin(), batches.end());
  std::printf("%s %s %.1f\n", name, peer, 1e6 * batches[2]);
}
