// The typed interface of draws with parameters: spellings, errors, kernels and transformations.
// Values are compared with SciPy's in numpy/test_draws.py.
#include "fft_support.hpp"

namespace test {
namespace {

using Draws = random::Generator;

template <class T, class A>
Shape shape_if_of(const A& drawn) {
  static_assert(std::is_same_v<A, Array<T>>);
  return drawn.shape();
}

/// Within five standard errors, for a distribution whose kurtosis is at most 15.
template <class A>
void expect_moments(const A& drawn, double mean, double variance) {
  double first = 0, second = 0;
  const auto count = static_cast<double>(drawn.size());
  for (const double x : drawn.to_vector()) {
    first += (x - mean) / count;
    second += (x - mean) * (x - mean) / count;
  }
  EXPECT_NEAR(first, 0, 5 * std::sqrt(variance / count));
  EXPECT_NEAR(second / variance, 1, 5 * std::sqrt(14 / count));
}

// Under `to_stablehlo`, which compiles no kernel.
TEST(Draws, BracesAreShapesAndArraysAreParameters) {
  const auto spell = [](const Array<float>& row, const Array<int>& counts, Draws& g) {
    enum { two = 2 };
    EXPECT_EQ(shape_if_of<double>(g.normal(5)), Shape{5});
    EXPECT_EQ(shape_if_of<double>(g.normal(two, {1}, 5)), Shape{5});
    EXPECT_EQ(shape_if_of<double>(g.normal(0.5F, tracked(1.0F))), Shape{});
    EXPECT_EQ(shape_if_of<float>(g.normal(row, 2)), Shape{3});
    EXPECT_EQ(shape_if_of<std::complex<float>>(g.normal<std::complex<float>>({2})), Shape{2});
    EXPECT_EQ(shape_if_of<float>(g.uniform(row(all(), newaxis), row + 1)), Shape(3, 3));
    EXPECT_EQ(shape_if_of<double>(g.exponential({5})), Shape{5});
    EXPECT_EQ(shape_if_of<double>(g.exponential(5)), Shape{});
    EXPECT_EQ(shape_if_of<double>(g.exponential(counts, {2, 3})), Shape(2, 3));
    EXPECT_EQ(shape_if_of<double>(g.gamma(2, {3})), Shape{3});
    EXPECT_EQ(shape_if_of<float>(g.gamma(row, 2)), Shape{3});
    EXPECT_EQ(shape_if_of<float16>(g.gamma<float16>(2, row, {0, 3})), Shape(0, 3));
    EXPECT_EQ(shape_if_of<std::int64_t>(g.poisson(row)), Shape{3});
    EXPECT_EQ(shape_if_of<int>(g.poisson<int>(4, std::vector{2, 2})), Shape(2, 2));
    EXPECT_EQ(shape_if_of<std::int64_t>(g.integers(10, 5)), Shape{5});
    EXPECT_EQ(shape_if_of<std::int64_t>(g.integers(counts, 5)), Shape{3});
    EXPECT_EQ(shape_if_of<int>(g.integers<int>(counts, {2, 3})), Shape(2, 3));
    EXPECT_EQ(shape_if_of<bool>(g.bernoulli(row)), Shape{3});
  };
  Draws g(1);
  EXPECT_FALSE(to_stablehlo(spell, empty<float>({3}), empty<int>({3}), g).empty());
}

TEST(Draws, InvalidParametersThrowOrMark) {
  Draws g(1);
  const Array<double> mixed = array({1.0, -1.0});
  EXPECT_REFUSED(g.gamma(-2, {1}), Error, "gamma: the shape is -2, and must be at least 0");
  EXPECT_REFUSED(g.poisson<std::uint8_t>(200, {1}), Error, "must be from 0 to 137");
  EXPECT_REFUSED(g.poisson(mixed, {3}), ShapeError, "poisson");
  EXPECT_REFUSED(g.normal(mixed, 1, {2, 1}), ShapeError, "do not broadcast to (2, 1)");
  EXPECT_EQ(g.state(), random::State{1});
  EXPECT_REFUSED(g.exponential(mixed).to_vector(), Error, "each scale must be at least 0");

  const auto count = kernel([](Item it, Ref<double> x, random::Source r) {
    x(it.index(0)) = r.poisson<double>(x(it.index(0)));
  });
  Array<double> x = mixed;
  EXPECT_REFUSED((count.launch({2}, x, g), x.to_vector()), Error, "poisson: each rate");
  const auto wrong = kernel([](Item, random::Source r) { r.exponential(-1); });
  EXPECT_REFUSED(wrong.launch({1}, g), Error, "the scale is -1");
}

TEST(Draws, KernelsHaveEachDistribution) {
  Array<float> out = empty<float>({7, 20000});
  const auto each = kernel([](Item it, Ref<float> x, random::Source r, Val<float> three) {
    const Val<std::int64_t> i = it.index(0);
    x(0, i) = r.exponential(three);
    x(1, i) = r.gamma(three / 6, 2);
    x(2, i) = r.poisson<float>(three * 10);
    x(3, i) = r.uniform(-three, 9);
    x(4, i) = r.normal(1, three);
    const auto z = r.normal<std::complex<float>>();
    x(5, i) = z.real();
    x(6, i) = z.imag();
  });
  // A batch runs the kernel's portable program, as derivatives and export do.
  const auto fill = [&](Array<float>& x, Draws& g) { each.launch({20000}, x, g, 3.0F); };
  Array<float> batch = empty<float>({1, 7, 20000});
  Draws plain(2), batched(2);
  fill(out, plain);
  vmap(fill)(batch, batched);
  EXPECT_LT(distance(batch(0), out), 1e-4);
  const double moments[][2] = {{3, 9}, {1, 2}, {30, 30}, {3, 12}, {1, 9}, {0, 0.5}, {0, 0.5}};
  for (int row = 0; const auto& [mean, variance] : moments)
    expect_moments(out(row++), mean, variance);
}

TEST(Draws, TracedCallsAndReplicasDrawAsPlainCallsDo) {
  double shape = 0.5;
  const auto step = [&](const Array<double>& rates, Draws& g) {
    return g.gamma(shape, g.poisson<double>(rates));
  };
  const auto traced = jit(step);
  const auto batched = vmap(step);
  const Array<double> rates = counted<double>({2, 9});
  Draws plain(3), under_jit(3), under_vmap(3);
  for (int call = 0; call < 3; ++call) {
    const std::int64_t before = counters().traces;
    shape += 1;
    const Array<double> rows = batched(rates, under_vmap);
    for (const int row : {0, 1}) {
      const std::vector<double> expected = step(rates(row), plain).to_vector();
      EXPECT_EQ(traced(eval(rates(row)), under_jit).to_vector(), expected);
      EXPECT_EQ(rows(row).to_vector(), expected);
    }
    EXPECT_TRUE(call < 2 || counters().traces == before);
  }
  EXPECT_EQ(plain.state().position, 12);
  EXPECT_EQ(under_jit.state(), plain.state());
  EXPECT_EQ(under_vmap.state(), plain.state());
}

TEST(Draws, EachIterationOfALoopDrawsAfresh) {
  const auto total = [](Draws& g) {
    Array<double> x = zeros({5});
    repeat_n(3, [&] { x += g.gamma(0.5, {5}); });
    return x;
  };
  Draws plain(3), traced(3);
  EXPECT_EQ(jit(total)(traced).to_vector(), total(plain).to_vector());
}

TEST(Draws, DerivativesFollowTheDraw) {
  const Array<double> p = array({0.5, 2.0, 7.0});
  const auto total = [](const Array<double>& q) {
    Draws g(4);
    Array<double> x = g.normal(q, 2 * q);
    x += g.uniform(q, 3 * q);
    x += g.exponential(q);
    return x;
  };
  // Each term is proportional to `q`, and a count has no slope.
  const auto loss = [&](const Array<double>& q) {
    return sum(total(q) + Draws(5).poisson<double>(q));
  };
  EXPECT_LT(distance(grad(loss)(p), total(p) / p), 1e-14);
}

// A kernel's first draw is the one that the Generator gives for an array.
TEST(Draws, AKernelHasTheDerivativeOfGamma) {
  const auto sample = kernel([](Item it, Ref<const double> a, Ref<double> x,
                                random::Source r) { x(it.index(0)) = r.gamma(a(it.index(0))); },
                             frozen);
  const auto by_kernel = [&](const Array<double>& a) {
    Draws g(6);
    Array<double> x = zeros_like(a);
    sample.launch(a.shape(), a, x, g);
    return sum(x);
  };
  const auto by_array = [](const Array<double>& a) { return sum(Draws(6).gamma(a)); };
  const Array<double> a = array({0.01, 0.5, 2.0, 70.0});
  EXPECT_LT(distance(jit(by_kernel)(a), by_array(a)), 1e-12);
  EXPECT_LT(distance(grad(by_kernel)(a), grad(by_array)(a)), 1e-12);
}

}  // namespace
}  // namespace test
