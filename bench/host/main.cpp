// Times the C++ peers on the CPU, and prints `workload eigen|loop microseconds` rows. They use
// Weft's arrays, so that all sides get the same kind of pages, and must match Weft's results.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "../measure.hpp"
#include "peer.hpp"
#include "support/thread_pool.hpp"

namespace bench {
namespace {

class Comparison {
 public:
  explicit Comparison(std::vector<std::string> only) : only_(std::move(only)) {}

  bool begins(const char* name) {
    name_ = name;
    return only_.empty() || std::ranges::count(only_, name) > 0;
  }

  /// `call` fills an array like `expected`. The peers' long sums in float lose several digits.
  template <class T = float>
  void measure(const std::type_identity_t<Array<T>>& expected,
               const std::type_identity_t<std::function<void(Peer&, T*)>>& call) const {
    const double largest = max(abs(expected)).item();
    for (const auto& [label, peer] : peers_) {
      Array<T> result = zeros<T>(expected.shape());
      T* const out = result.data();
      const double time = microseconds_for([&, &own = *peer] { call(own, out); });
      const double error = max(abs(result - expected)).item();
      if (!(error <= 1e-3 * largest))
        throw Error(name_ + " by " + label + " is off by " + std::to_string(error));
      std::printf("%s %s %.1f\n", name_.c_str(), label, time);
      std::fflush(stdout);
    }
  }

 private:
  std::vector<std::string> only_;
  std::string name_;
  std::pair<const char*, std::unique_ptr<Peer>> peers_[2] = {
      {"eigen", make_eigen_peer(detail::thread_count())},
      {"loop", make_loop_peer(detail::thread_count())}};
};

void compare_formulas(Comparison& rows, Index m, Index edge) {
  const Index n = m * m;
  const Array<float> a = random({m, m}), b = random({m, m}, 1);
  if (rows.begins("triad"))
    rows.measure(a + 2.5 * b,
                 [&](Peer& peer, float* out) { peer.triad(a.data(), b.data(), out, n); });
  if (rows.begins("sincos")) {
    const Array<double> x = random<double>({n / 2}), y = random<double>({n / 2}, 1);
    rows.measure<double>(sin(x) + cos(y), [&](Peer& peer, double* out) {
      peer.sincos(x.data(), y.data(), out, n / 2);
    });
  }
  if (rows.begins("broadcast")) {
    const Array<float> row = random({1, m}, 1), column = random({m, 1}, 2);
    rows.measure((a - row) * column, [&](Peer& peer, float* out) {
      peer.broadcast(a.data(), row.data(), column.data(), out, m);
    });
  }
  if (rows.begins("transpose_add"))
    rows.measure(a + transpose(b),
                 [&](Peer& peer, float* out) { peer.transpose_add(a.data(), b.data(), out, m); });
  if (rows.begins("permute")) {
    constexpr Index plane = Index{512} * 512;
    const Index count = std::max<Index>(n / (3 * plane), 1);
    const Array<float> images = random({count, 3, plane});
    rows.measure(eval(permute(images, {0, 2, 1})), [&](Peer& peer, float* out) {
      peer.channels_last(images.data(), out, count, plane);
    });
  }
  if (rows.begins("stencil")) {
    const Array<float> u = random({edge, edge, edge});
    const Range c = range(1, -1), low = range(none, -2), high = range(2, none);
    rows.measure(u(low, c, c) + u(high, c, c) + u(c, low, c) + u(c, high, c) + u(c, c, low) +
                     u(c, c, high) - 6 * u(c, c, c),
                 [&](Peer& peer, float* out) { peer.stencil(u.data(), out, edge); });
  }
  if (rows.begins("boost")) {
    const Array<float> q = random({n / 4, 4});
    rows.measure(where(arange<int>(4) % 3 == 0, 1.25 * q - 0.75 * flip(q, 1), q),
                 [&](Peer& peer, float* out) { peer.boost(q.data(), out, n / 4); });
  }
}

void compare_sums(Comparison& rows, Index m) {
  const Index n = m * m;
  const Array<float> a = random({m, m}), b = random({m, m}, 1);
  if (rows.begins("sum"))
    rows.measure(sum(a), [&](Peer& peer, float* out) { peer.sum(a.data(), out, n); });
  if (rows.begins("sum_columns"))
    rows.measure(sum(a, 0), [&](Peer& peer, float* out) { peer.sum_columns(a.data(), out, m); });
  if (rows.begins("sum_short_rows")) {
    const Array<float> x = random({n / 7, 7});
    rows.measure(sum(x, 1),
                 [&](Peer& peer, float* out) { peer.sum_rows_of_7(x.data(), out, n / 7); });
  }
  if (rows.begins("distance"))
    rows.measure(sum(pow(a - b, 2), 1),
                 [&](Peer& peer, float* out) { peer.distance(a.data(), b.data(), out, m); });
  if (rows.begins("softmax")) {
    constexpr Index width = 4096;
    rows.measure(nn::softmax(reshape(a, {-1, width})),
                 [&](Peer& peer, float* out) { peer.softmax(a.data(), out, n / width, width); });
  }
  if (rows.begins("cumsum"))
    rows.measure(cumsum(ravel(a)), [&](Peer& peer, float* out) { peer.cumsum(a.data(), out, n); });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  CLI::App app("Times Eigen and OpenMP loops on the streaming workloads.", "weft_bench_host");
  std::vector<std::string> only;
  bool small = false;
  app.add_option("--only", only, "The workloads to run; others' names are ignored")->delimiter(',');
  app.add_flag("--small", small, "Use small arrays, to check results rather than speed");
  CLI11_PARSE(app, argc, argv);
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2")) throw weft::Unsupported("the peers are built for AVX2.");
#endif
  weft::set_default_device(weft::cpu());
  const int shrink = small ? 32 : 1;
  bench::Comparison rows(only);
  bench::compare_formulas(rows, 4096 / shrink, 256 / shrink);
  bench::compare_sums(rows, 4096 / shrink);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_bench_host: %s\n", error.what());
  return 1;
}
