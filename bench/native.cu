// The kernel workloads in CUDA C++, as baselines. Prints `workload nvcc microseconds` rows.
#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

#include "native_timing.hpp"

__global__ void triad(const float* a, const float* b, float* c, int count) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i < count) c[i] = a[i] + 2.5F * b[i];
}

__global__ void transpose(const float* in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];
  const int top = 32 * blockIdx.y, left = 32 * blockIdx.x, y = threadIdx.y, x = threadIdx.x;
  for (int j = 0; j < 32; j += 8) {
    tile[y + j][x] =
        top + y + j < rows && left + x < columns ? in[(top + y + j) * columns + left + x] : 0;
  }
  __syncthreads();
  for (int j = 0; j < 32; j += 8) {
    if (left + y + j < columns && top + x < rows)
      out[(left + y + j) * rows + top + x] = tile[x][y + j];
  }
}

__global__ void matmul(const float* a, const float* b, float* c, int rows, int inner, int columns) {
  __shared__ float from_a[16][16], from_b[16][16];
  const int y = threadIdx.y, x = threadIdx.x, row = 16 * blockIdx.y + y,
            column = 16 * blockIdx.x + x;
  float total = 0;
  for (int start = 0; start < inner; start += 16) {
    from_a[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
    from_b[y][x] = start + y < inner && column < columns ? b[(start + y) * columns + column] : 0;
    __syncthreads();
    for (int k = 0; k < 16; ++k) total += from_a[y][k] * from_b[k][x];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = total;
}

__global__ void histogram(const unsigned char* values, int* counts, int count) {
  __shared__ int own[256];
  const int lane = threadIdx.x, start = 64 * 256 * blockIdx.x;
  own[lane] = 0;
  __syncthreads();
  for (int i = start + lane; i < min(start + 64 * 256, count); i += 256)
    atomicAdd(&own[values[i]], 1);
  __syncthreads();
  atomicAdd(&counts[lane], own[lane]);
}

/// `count` elements on the GPU, which repeat a table of draws.
template <class T, class Draw>
T* filled(std::size_t count, Draw draw) {
  std::vector<T> table((1 << 22) + 1);
  for (T& value : table) value = static_cast<T>(draw());
  T* memory = nullptr;
  cudaMalloc(&memory, count * sizeof(T));
  for (std::size_t done = 0; done < count; done += table.size()) {
    cudaMemcpy(memory + done, table.data(), std::min(table.size(), count - done) * sizeof(T),
               cudaMemcpyDefault);
  }
  return memory;
}

int main() {
  constexpr int m = 16384, n = m * m, edge = m / 4;
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  const auto noise = [&] { return normal(engine); };
  float *a = filled<float>(n, noise), *b = filled<float>(n, noise), *c = filled<float>(n, noise);
  unsigned char* values =
      filled<unsigned char>(n, [&] { return std::clamp(128 + 32 * noise(), 0.0F, 255.0F); });
  int* counts = filled<int>(256, [] { return 0; });

  report("kernel_triad", "nvcc", [&] { triad<<<n / 256, 256>>>(a, b, c, n); });
  report("kernel_transpose", "nvcc",
         [&] { transpose<<<dim3(m / 32, m / 32), dim3(32, 8)>>>(a, c, m, m); });
  report("kernel_matmul", "nvcc",
         [&] { matmul<<<dim3(edge / 16, edge / 16), dim3(16, 16)>>>(a, b, c, edge, edge, edge); });
  report("kernel_histogram", "nvcc", [&] { histogram<<<n / 64 / 256, 256>>>(values, counts, n); });
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess)
    std::fprintf(stderr, "weft_bench_native: %s\n", cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}
