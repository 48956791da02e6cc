// The streaming workloads as a C++ user would write them without Weft. Arrays are dense and
// row-major, and `out` is made beforehand.
#pragma once

#include <cstdint>
#include <memory>

namespace bench {

using Index = std::int64_t;

class Peer {
 public:
  virtual ~Peer() = default;

  virtual void triad(const float* a, const float* b, float* out, Index n) = 0;
  virtual void sincos(const double* x, const double* y, double* out, Index n) = 0;
  virtual void broadcast(const float* x, const float* row, const float* column, float* out,
                         Index m) = 0;
  virtual void transpose_add(const float* a, const float* b, float* out, Index m) = 0;
  /// From (images, 3, plane) to (images, plane, 3).
  virtual void channels_last(const float* a, float* out, Index images, Index plane) = 0;
  virtual void stencil(const float* u, float* out, Index edge) = 0;
  /// Of `n` four-vectors.
  virtual void boost(const float* momenta, float* out, Index n) = 0;
  virtual void sum(const float* a, float* out, Index n) = 0;
  virtual void sum_columns(const float* a, float* out, Index m) = 0;
  virtual void sum_rows_of_7(const float* a, float* out, Index rows) = 0;
  virtual void distance(const float* a, const float* b, float* out, Index m) = 0;
  virtual void softmax(const float* a, float* out, Index rows, Index width) = 0;
  virtual void cumsum(const float* a, float* out, Index n) = 0;
};

std::unique_ptr<Peer> make_eigen_peer(int threads);
std::unique_ptr<Peer> make_loop_peer(int threads);

}  // namespace bench
