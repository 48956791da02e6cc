// The derivatives of random kernels, against dual numbers and finite differences.
#include "kernel/recorded_run.hpp"
#include "support.hpp"

namespace test::random_kernel {
namespace {

double dot_on_host(const Array<double>& a, const std::vector<double>& b) {
  return std::inner_product(b.begin(), b.end(), a.to_vector().begin(), 0.0);
}

template <class It>
void check_random_kernel(unsigned seed) {
  SCOPED_TRACE(seed);
  const std::vector<Step> steps = Generator(seed, std::is_same_v<It, GroupItem>).kernel();
  std::mt19937 engine(seed);
  const auto uniform = [&] {
    return listed(numbers, [&](int /*i*/) { return static_cast<double>(engine()) / 0x1p31 - 1; });
  };
  const std::vector<double> point = uniform(), u = uniform(), w = uniform();
  const std::vector<int> lengths =
      listed(items, [&](int /*i*/) { return static_cast<int>(engine() % 8); });

  const random::Generator generator(seed);
  Array<double> draws = zeros({items});
  launch_on_items<It>(kernel([](It it, Ref<double> out, random::Source source) {
                        out(it.index(0)) = source.uniform<double>();
                      }),
                      draws, random::Generator(generator));
  const auto on_host = [&](double step) {
    HostRun run(listed(numbers, [&](int i) { return Dual(point[i] + step * u[i], u[i], w[i]); }),
                lengths, draws.to_vector());
    const Dual loss = run.loss(steps);
    return std::pair(loss, run.path);
  };
  const auto [expected, path] = on_host(0);
  const auto expect_near = [](double found, double wanted, double tolerance, const char* what) {
    EXPECT_NEAR(found, wanted, tolerance * (1 + std::abs(wanted))) << what;
  };

  const Array<int> counts = array(lengths);
  const Array<double> x = array(point), along_u = array(u), along_w = array(w);
  const auto loss = [&](const Array<double>& y) {
    return launched_loss<It>(steps, y, counts, generator);
  };
  const auto [value, gradient] = value_and_grad(loss)(x);
  expect_near(value.item(), expected.value, 1e-10, "value");
  expect_near(dot_on_host(gradient, u), expected.by_u, 1e-9, "grad");
  expect_near(dot_on_host(gradient, w), expected.by_w, 1e-9, "grad");
  constexpr double step = 1e-6;
  if (on_host(step).second == path && on_host(-step).second == path) {
    const double rise = loss(x + step * along_u).item() - loss(x - step * along_u).item();
    expect_near(dot_on_host(gradient, u), rise / (2 * step), 1e-5, "finite difference");
  }

  const auto slope = [&](const Array<double>& y) { return jvp(loss, y, along_u).second; };
  const auto projected = [&](const Array<double>& y) { return sum(grad(loss)(y) * along_u); };
  if (seed % 3 == 0) {
    const auto [first, second] = value_and_grad(slope)(x);
    expect_near(first.item(), expected.by_u, 1e-9, "jvp");
    expect_near(dot_on_host(second, w), expected.by_both, 1e-8, "grad of jvp");
  } else if (seed % 3 == 1) {
    expect_near(dot_on_host(grad(projected)(x), w), expected.by_both, 1e-8, "grad of grad");
  } else {
    expect_near(jvp(projected, x, along_w).second.item(), expected.by_both, 1e-8, "jvp of grad");
  }
}

template <class It>
void check_random_kernels() {
  const unsigned first = 1000 * from_environment("WEFT_TEST_SEED", 0);
  for (unsigned seed = 0; seed < 3 * from_environment("WEFT_TEST_ROUNDS", 1); ++seed)
    check_random_kernel<It>(first + seed);
}

TEST(RandomKernels, MatchDualNumbersAndFiniteDifferences) { check_random_kernels<Item>(); }
TEST(RandomKernels, MatchThemWithGroups) { check_random_kernels<GroupItem>(); }

}  // namespace
}  // namespace test::random_kernel
