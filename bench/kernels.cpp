// The workloads that are a user's own kernels.
#include "classic_kernels.hpp"
#include "measure.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

template <class Function>
auto made(bool checked, const Function& function) {
  return checked ? kernel(function) : kernel(function, unchecked);
}

double triad(Index m, bool checked) {
  const auto run = made(checked, [](Item it, Ref<const float> a, Ref<const float> b, Ref<float> c) {
    const auto i = it.index(0);
    c(i) = a(i) + 2.5 * b(i);
  });
  const Array<float> a = random({m * m}), b = random({m * m}, 1);
  Array<float> c = empty_like(a);
  return timed([&] { return run.launch(c.shape(), a, b, c), c(); },
               [](Index i) { return noise(i) + 2.5 * noise(i, 1); });
}

double transposition(Index m, bool checked) {
  const auto run = made(checked, classic::tiled_transpose);
  const Array<float> in = random({m, m});
  Array<float> out = empty_like(in);
  return timed(
      [&] {
        return run.launch({(m + 31) / 32 * 8, m}, {8, 32}, in, out), out();
      },
      [&](Index i) { return noise(i % m * m + i / m); });
}

double product(Index m, bool checked) {
  const auto run = made(checked, classic::tiled_matmul);
  const Index edge = m / 4;
  const Array<float> a = random({edge, edge}), b = random({edge, edge}, 1);
  Array<float> c = empty_like(a);
  return timed(
      [&] {
        return run.launch(c.shape(), {16, 16}, a, b, c), c();
      },
      [&](Index i) {
        return total(edge, [&](Index k) {
          return noise(i / edge * edge + k) * noise(k * edge + i % edge, 1);
        });
      });
}

double histogram(Index m, bool checked) {
  const auto run = made(checked, classic::histogram);
  const Array<std::uint8_t> values = cast<std::uint8_t>(128 + 32 * random({m * m}));
  std::vector<double> expected(256);
  for (const std::uint8_t value : values.to_vector()) ++expected[value];
  Array<int> counts = zeros<int>({256});
  return timed([&] { return run.launch({(m * m + 63) / 64}, {256}, values, counts), counts(); },
               [&](Index i) { return expected[i]; });
}

}  // namespace

void add_kernels(std::int64_t m, std::vector<Workload>& table) {
  const std::pair<std::string, double (*)(Index, bool)> all[] = {
      {"kernel_triad", triad},
      {"kernel_transpose", transposition},
      {"kernel_matmul", product},
      {"kernel_histogram", histogram}};
  for (const auto& entry : all) {
    for (const bool checked : {true, false}) {
      table.push_back(
          {entry.first + (checked ? "" : "_unchecked"), [=] { return entry.second(m, checked); }});
    }
  }
}

}  // namespace bench
