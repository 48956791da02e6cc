// The `sort` workload by CUB's radix sort, as a baseline. Prints a `sort cub microseconds` row.
#include <cstdio>
#include <cub/device/device_radix_sort.cuh>
#include <random>
#include <vector>

#include "native_timing.hpp"

int main() {
  constexpr int count = 1 << 26;
  constexpr std::size_t bytes = count * sizeof(float);
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::vector<float> draws(count);
  for (float& draw : draws) draw = normal(engine);

  float *keys = nullptr, *sorted = nullptr;
  cudaMalloc(&keys, bytes);
  cudaMalloc(&sorted, bytes);
  cudaMemcpy(keys, draws.data(), bytes, cudaMemcpyDefault);
  // Without a workspace, the call only gives the size of the one that it needs.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  const auto sort = [&] {
    cub::DeviceRadixSort::SortKeys(workspace, workspace_bytes, keys, sorted, count);
  };
  sort();
  cudaMalloc(&workspace, workspace_bytes);
  report("sort", "cub", sort);

  cudaMemcpy(draws.data(), sorted, bytes, cudaMemcpyDefault);
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess && std::is_sorted(draws.begin(), draws.end())) return 0;
  std::fprintf(stderr, "weft_bench_sort: %s\n",
               error == cudaSuccess ? "the keys are not in order" : cudaGetErrorString(error));
  return 1;
}
