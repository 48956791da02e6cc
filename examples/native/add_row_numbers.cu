// A native kernel. nvcc sees only Span, which is C++17 and needs nothing else of Weft.
#include <weft/core/span.hpp>

static __global__ void add_to_row(weft::Span<float, 2> matrix) {
  for (std::int64_t column = threadIdx.x; column < matrix.extent(1); column += blockDim.x) {
    matrix(blockIdx.x, column) += static_cast<float>(blockIdx.x);
  }
}

bool add_row_numbers(weft::Span<float, 2> matrix, void* stream) {
  add_to_row<<<matrix.extent(0), 128, 0, static_cast<cudaStream_t>(stream)>>>(matrix);
  return cudaGetLastError() == cudaSuccess;
}
