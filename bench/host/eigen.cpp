// The streaming workloads in Eigen's Tensor module, which is the part of Eigen that has threads.
#define EIGEN_USE_THREADS
#define EIGEN_DONT_PARALLELIZE  // by OpenMP, which Tensor does not use
#include <unsupported/Eigen/CXX11/Tensor>

#include "peer.hpp"

namespace bench {
namespace {

template <class T, class... Extents>
auto in(const T* data, Extents... extents) {
  using Tensor = Eigen::Tensor<T, sizeof...(Extents), Eigen::RowMajor>;
  return Eigen::TensorMap<const Tensor, Eigen::Aligned>(data, Index{extents}...);
}

template <class T, class... Extents>
auto to(T* data, Extents... extents) {
  using Tensor = Eigen::Tensor<T, sizeof...(Extents), Eigen::RowMajor>;
  return Eigen::TensorMap<Tensor, Eigen::Aligned>(data, Index{extents}...);
}

template <class... Numbers>
auto list(Numbers... numbers) {
  return Eigen::array<Index, sizeof...(Numbers)>{numbers...};
}

// Eigen picks faster code for axes and extents that are known at compile time.
template <int Number>
using Fixed = Eigen::type2index<Number>;
template <int Number>
using Axis = Eigen::IndexList<Fixed<Number>>;

/// (count, 1)
auto tall(Index count) {
  Eigen::IndexList<Index, Fixed<1>> extents;
  extents.set(0, count);
  return extents;
}

/// (1, count)
auto wide(Index count) {
  Eigen::IndexList<Fixed<1>, Index> extents;
  extents.set(1, count);
  return extents;
}

class EigenPeer final : public Peer {
 public:
  explicit EigenPeer(int threads) : pool_(threads), device_(&pool_, threads) {}

  void triad(const float* a, const float* b, float* out, Index n) override {
    to(out, n).device(device_) = in(a, n) + 2.5F * in(b, n);
  }

  void sincos(const double* x, const double* y, double* out, Index n) override {
    to(out, n).device(device_) = in(x, n).unaryExpr(Eigen::internal::scalar_sin_op<double>()) +
                                 in(y, n).unaryExpr(Eigen::internal::scalar_cos_op<double>());
  }

  void broadcast(const float* x, const float* row, const float* column, float* out,
                 Index m) override {
    to(out, m, m).device(device_) =
        (in(x, m, m) - in(row, 1, m).broadcast(tall(m))) * in(column, m, 1).broadcast(wide(m));
  }

  void transpose_add(const float* a, const float* b, float* out, Index m) override {
    to(out, m, m).device(device_) = in(a, m, m) + in(b, m, m).shuffle(list(1, 0));
  }

  void channels_last(const float* a, float* out, Index images, Index plane) override {
    to(out, images, plane, 3).device(device_) = in(a, images, 3, plane).shuffle(list(0, 2, 1));
  }

  void stencil(const float* u, float* out, Index edge) override {
    const Index inner = edge - 2;
    const auto cube = in(u, edge, edge, edge);
    const auto at = [&](int i, int j, int k) {
      return cube.slice(list(i, j, k), list(inner, inner, inner));
    };
    to(out, inner, inner, inner).device(device_) = at(0, 1, 1) + at(2, 1, 1) + at(1, 0, 1) +
                                                   at(1, 2, 1) + at(1, 1, 0) + at(1, 1, 2) -
                                                   6.0F * at(1, 1, 1);
  }

  /// A tensor of four columns would take four passes, so each thread maps its vectors instead.
  void boost(const float* momenta, float* out, Index n) override {
    device_.parallelFor(n, {16, 16, 4}, [=](Index begin, Index end) {
      const Eigen::Array4f own(1.25F, 1, 1, 1.25F), other(-0.75F, 0, 0, -0.75F);
      for (Index i = begin; i < end; ++i) {
        const Eigen::Array4f q = Eigen::Array4f::Map(momenta + 4 * i);
        Eigen::Array4f::Map(out + 4 * i) = own * q + other * q.reverse();
      }
    });
  }

  void sum(const float* a, float* out, Index n) override {
    to(out).device(device_) = in(a, n).sum();
  }

  void sum_columns(const float* a, float* out, Index m) override {
    to(out, m).device(device_) = in(a, m, m).sum(Axis<0>());
  }

  void sum_rows_of_7(const float* a, float* out, Index rows) override {
    to(out, rows).device(device_) = in(a, rows, 7).sum(Axis<1>());
  }

  void distance(const float* a, const float* b, float* out, Index m) override {
    to(out, m).device(device_) = (in(a, m, m) - in(b, m, m)).square().sum(Axis<1>());
  }

  void softmax(const float* a, float* out, Index rows, Index width) override {
    const auto x = in(a, rows, width);
    auto y = to(out, rows, width);
    y.device(device_) =
        (x - x.maximum(Axis<1>()).eval().reshape(tall(rows)).broadcast(wide(width))).exp();
    y.device(device_) =
        y * y.sum(Axis<1>()).inverse().eval().reshape(tall(rows)).broadcast(wide(width));
  }

  void cumsum(const float* a, float* out, Index n) override {
    to(out, n).device(device_) = in(a, n).cumsum(0);
  }

 private:
  Eigen::ThreadPool pool_;
  Eigen::ThreadPoolDevice device_;
};

}  // namespace

std::unique_ptr<Peer> make_eigen_peer(int threads) { return std::make_unique<EigenPeer>(threads); }

}  // namespace bench
