// The streaming workloads as OpenMP loops. They are built with -ffast-math, for glibc's vector
// math, and sum in float.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "peer.hpp"

namespace bench {
namespace {

/// Several vectors of totals hide the latency of an addition.
template <class Term>
float total_of(Index count, const Term& term) {
  constexpr int lanes = 32;
  float totals[lanes] = {};
  const Index whole = count - count % lanes;
  for (Index start = 0; start < whole; start += lanes) {
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) totals[lane] += term(start + lane);
  }
  for (Index i = whole; i < count; ++i) totals[0] += term(i);
  return std::accumulate(totals, totals + lanes, 0.0F);
}

class LoopPeer final : public Peer {
 public:
  explicit LoopPeer(int threads) : threads_(threads) {}

  void triad(const float* a, const float* b, float* out, Index n) override {
#pragma omp parallel for simd num_threads(threads_)
    for (Index i = 0; i < n; ++i) out[i] = a[i] + 2.5F * b[i];
  }

  void sincos(const double* x, const double* y, double* out, Index n) override {
#pragma omp parallel for simd num_threads(threads_)
    for (Index i = 0; i < n; ++i) out[i] = std::sin(x[i]) + std::cos(y[i]);
  }

  void broadcast(const float* x, const float* row, const float* column, float* out,
                 Index m) override {
#pragma omp parallel for num_threads(threads_)
    for (Index i = 0; i < m; ++i) {
#pragma omp simd
      for (Index j = 0; j < m; ++j) out[i * m + j] = (x[i * m + j] - row[j]) * column[i];
    }
  }

  /// Copies a tile of `b` first, because its rows would otherwise conflict in a few cache sets.
  void transpose_add(const float* a, const float* b, float* out, Index m) override {
    constexpr Index side = 128;
#pragma omp parallel for collapse(2) num_threads(threads_)
    for (Index top = 0; top < m; top += side) {
      for (Index left = 0; left < m; left += side) {
        const Index height = std::min(side, m - top), width = std::min(side, m - left);
        float tile[side][side + 16];
        for (Index j = 0; j < width; ++j) std::copy_n(b + (left + j) * m + top, height, tile[j]);
        for (Index i = 0; i < height; ++i) {
          const Index first = (top + i) * m + left;
#pragma omp simd
          for (Index j = 0; j < width; ++j) out[first + j] = a[first + j] + tile[j][i];
        }
      }
    }
  }

  void channels_last(const float* a, float* out, Index images, Index plane) override {
#pragma omp parallel num_threads(threads_)
    for (Index first = 0; first < 3 * images * plane; first += 3 * plane) {
#pragma omp for simd nowait
      for (Index i = 0; i < plane; ++i) {
        out[first + 3 * i] = a[first + i];
        out[first + 3 * i + 1] = a[first + plane + i];
        out[first + 3 * i + 2] = a[first + 2 * plane + i];
      }
    }
  }

  void stencil(const float* u, float* out, Index edge) override {
    const Index inner = edge - 2, plane = edge * edge;
#pragma omp parallel for collapse(2) num_threads(threads_)
    for (Index i = 0; i < inner; ++i) {
      for (Index j = 0; j < inner; ++j) {
        const float* c = u + (i + 1) * plane + (j + 1) * edge + 1;
        float* row = out + (i * inner + j) * inner;
#pragma omp simd
        for (Index k = 0; k < inner; ++k)
          row[k] = c[k - plane] + c[k + plane] + c[k - edge] + c[k + edge] + c[k - 1] + c[k + 1] -
                   6 * c[k];
      }
    }
  }

  void boost(const float* momenta, float* out, Index n) override {
#pragma omp parallel for simd num_threads(threads_)
    for (Index i = 0; i < n; ++i) {
      const float e = momenta[4 * i], z = momenta[4 * i + 3];
      out[4 * i] = 1.25F * e - 0.75F * z;
      out[4 * i + 1] = momenta[4 * i + 1];
      out[4 * i + 2] = momenta[4 * i + 2];
      out[4 * i + 3] = 1.25F * z - 0.75F * e;
    }
  }

  void sum(const float* a, float* out, Index n) override {
    const std::vector<float> totals = totals_of_parts(a, n);
    *out = std::accumulate(totals.begin(), totals.end(), 0.0F);
  }

  void sum_columns(const float* a, float* out, Index m) override {
    std::fill_n(out, m, 0.0F);
#pragma omp parallel for reduction(+ : out[:m]) num_threads(threads_)
    for (Index i = 0; i < m; ++i) {
#pragma omp simd
      for (Index j = 0; j < m; ++j) out[j] += a[i * m + j];
    }
  }

  void sum_rows_of_7(const float* a, float* out, Index rows) override {
#pragma omp parallel for simd num_threads(threads_)
    for (Index i = 0; i < rows; ++i) {
      const float* row = a + 7 * i;
      out[i] = row[0] + row[1] + row[2] + row[3] + row[4] + row[5] + row[6];
    }
  }

  void distance(const float* a, const float* b, float* out, Index m) override {
#pragma omp parallel for num_threads(threads_)
    for (Index i = 0; i < m; ++i) {
      out[i] = total_of(m, [&](Index j) {
        const float gap = a[i * m + j] - b[i * m + j];
        return gap * gap;
      });
    }
  }

  void softmax(const float* a, float* out, Index rows, Index width) override {
#pragma omp parallel for num_threads(threads_)
    for (Index i = 0; i < rows; ++i) {
      const float* x = a + i * width;
      float* y = out + i * width;
      float largest = x[0];
#pragma omp simd reduction(max : largest)
      for (Index j = 0; j < width; ++j) largest = x[j] > largest ? x[j] : largest;
#pragma omp simd
      for (Index j = 0; j < width; ++j) y[j] = std::exp(x[j] - largest);
      const float scale = 1 / total_of(width, [&](Index j) { return y[j]; });
#pragma omp simd
      for (Index j = 0; j < width; ++j) y[j] *= scale;
    }
  }

  void cumsum(const float* a, float* out, Index n) override {
    const std::vector<float> totals = totals_of_parts(a, n);
#pragma omp parallel for num_threads(threads_)
    for (int part = 0; part < threads_; ++part) {
      float total = std::accumulate(totals.begin(), totals.begin() + part, 0.0F);
      const Index begin = n * part / threads_, end = n * (part + 1) / threads_;
#pragma omp simd reduction(inscan, + : total)
      for (Index i = begin; i < end; ++i) {
        total += a[i];
#pragma omp scan inclusive(total)
        out[i] = total;
      }
    }
  }

 private:
  /// One for each thread.
  std::vector<float> totals_of_parts(const float* a, Index n) const {
    std::vector<float> totals(threads_);
#pragma omp parallel for num_threads(threads_)
    for (int part = 0; part < threads_; ++part) {
      const Index begin = n * part / threads_, end = n * (part + 1) / threads_;
      totals[part] = total_of(end - begin, [&](Index i) { return a[begin + i]; });
    }
    return totals;
  }

  int threads_;
};

}  // namespace

std::unique_ptr<Peer> make_loop_peer(int threads) { return std::make_unique<LoopPeer>(threads); }

}  // namespace bench
