// The best cuFFT version of `rings`: one plan for each length, on rings that are already packed by
// length, launched as one CUDA graph with parallel branches.
#include <cufft.h>

#include <cstdlib>

#include "native_timing.hpp"

void require(int result) {
  if (result == 0) return;
  std::fprintf(stderr, "weft_bench_rings: error %d from CUDA or cuFFT\n", result);
  std::exit(1);
}

int main() {
  constexpr int lengths = 192, batch = 2 * 8, branches = 32;
  std::vector<cudaStream_t> streams(branches);
  for (cudaStream_t& stream : streams) require(cudaStreamCreate(&stream));
  struct Ring {
    cufftHandle plan;
    float* samples;
    cufftComplex* bins;
  };
  std::vector<Ring> rings(lengths);
  for (int j = 0; j < lengths; ++j) {
    const int length = 20 + 4 * j;
    require(cufftPlan1d(&rings[j].plan, length, CUFFT_R2C, batch));
    require(cufftSetStream(rings[j].plan, streams[j % branches]));
    require(cudaMalloc(&rings[j].samples, batch * length * sizeof(float)));
    require(cudaMemset(rings[j].samples, 0x3c, batch * length * sizeof(float)));
    require(cudaMalloc(&rings[j].bins, batch * (length / 2 + 1) * sizeof(cufftComplex)));
  }

  cudaEvent_t event = nullptr;
  require(cudaEventCreate(&event));
  const auto order = [&](cudaStream_t first, cudaStream_t second) {
    require(cudaEventRecord(event, first));
    require(cudaStreamWaitEvent(second, event));
  };
  require(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  for (int branch = 1; branch < branches; ++branch) order(streams[0], streams[branch]);
  for (const Ring& ring : rings) require(cufftExecR2C(ring.plan, ring.samples, ring.bins));
  for (int branch = 1; branch < branches; ++branch) order(streams[branch], streams[0]);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  require(cudaStreamEndCapture(streams[0], &graph));
  require(cudaGraphInstantiate(&replay, graph));
  report("rings_against_graph", "cufft", [&] { require(cudaGraphLaunch(replay, streams[0])); });
  require(cudaDeviceSynchronize());
}
