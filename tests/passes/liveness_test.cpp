// What is not chosen adds nothing to a derivative. The expected values are worked out by hand;
// numpy/test_liveness.py compares each array operation with JAX.
#include "trace_support.hpp"

namespace test::liveness {
namespace {

using testing::IsNan;
using Doubles = Array<double>;

/// Expects the gradient, and that forward mode gives its sum.
template <class Function>
void expect_gradient(const Function& f, const Doubles& x, const std::vector<double>& expected) {
  EXPECT_THAT(grad(f)(x).to_vector(), testing::Pointwise(testing::DoubleNear(1e-12), expected));
  EXPECT_NEAR(jvp(f, x, ones_like(x)).second.item(),
              std::accumulate(expected.begin(), expected.end(), 0.0), 1e-12);
}

Doubles around_zero() { return array<double>({-1, 0, 4}); }

TEST(Liveness, ABranchThatIsNotChosenAddsNothing) {
  const Doubles x = around_zero();
  expect_gradient([](const Doubles& a) { return sum(where(a > 0, sqrt(a), 0)); }, x, {0, 0, 0.25});
  expect_gradient([](const Doubles& a) { return sum(where(a <= 0, a, a * log(a / 4))); }, x,
                  {1, 1, 1});
  expect_gradient([](const Doubles& a) { return sum(fmax(sqrt(a), 1)); }, x, {0, 0, 0.25});
  const Doubles y = array<double>({0, 4});
  expect_gradient([](const Doubles& a) { return sum(sqrt(a)(range(1, none))); }, y, {0, 0.25});
  expect_gradient([](const Doubles& a) { return sum(clip(log(a), -5, 5)); }, y, {0, 0.25});
  expect_gradient([](const Doubles& a) { return sum(sqrt(maximum(a - 3, 0))); }, y, {0, 0.5});
  expect_gradient([](const Doubles& a) { return max(sqrt(a)); }, y, {0, 0.25});
}

TEST(Liveness, ACotangentThatHappensToBeZeroHidesNothing) {
  const Doubles x = zeros({1}), weight = zeros({1});
  EXPECT_ELEMENTS(grad([](const Doubles& a) { return sum(square(sqrt(a))); })(x), IsNan());
  EXPECT_ELEMENTS(
      grad([&](const Doubles& a) { return sum(where(a >= 0, sqrt(a), 1) * weight); })(x), IsNan());
  EXPECT_ELEMENTS(grad([](const Doubles& a) { return sum(maximum(sqrt(a - 1), 0)); })(x), IsNan());
}

TEST(Liveness, HoldsForSecondDerivatives) {
  const auto f = [](const Doubles& a) { return sum(square(where(a > 0, a * sqrt(a), 0))); };
  const Doubles x = around_zero();
  expect_gradient([&](const Doubles& a) { return sum(grad(f)(a)); }, x, {0, 0, 24});
  expect_gradient([&](const Doubles& a) { return jvp(f, a, ones({3})).second; }, x, {0, 0, 24});
  const auto products = [](const Doubles& a) { return cumprod(sqrt(a))(1); };
  expect_gradient([&](const Doubles& a) { return grad(products)(a)(0); }, array<double>({1, 4, -1}),
                  {-0.5, 0.125, 0});
}

TEST(Liveness, ARunningExtremeDropsWhatItPasses) {
  const auto f = [](const Doubles& a) { return sum(cummax(sqrt(a))); };
  expect_gradient(f, array<double>({4, 0, 16}), {0.5, 0, 0.125});
  EXPECT_ELEMENTS(
      grad([](const Doubles& a) { return sum(sqrt(cummin(a))); })(array<double>({4, 0})), 0.25,
      INFINITY);
}

template <class T>
struct Roots {
  T plain, root;
};

TEST(Liveness, AFieldThatIsNotReadAddsNothing) {
  const auto roots = [](const Doubles& a) {
    return eval(map([](const auto& v) { return Roots<Val<double>>{3 * v, sqrt(v)}; }, a));
  };
  const auto by_sign = [](const auto& r) { return where(r.plain > 0, r.root, r.plain); };
  const Doubles x = around_zero();
  expect_gradient([&](const Doubles& a) { return sum(map(by_sign, flip(roots(a)))); }, x,
                  {3, 3, 0.25});
  expect_gradient(
      [&](const Doubles& a) {
        Array<Roots<double>> all = roots(a);
        repeat_n(2, [&] { field(all, &Roots<double>::plain) *= 2; });
        return sum(field(all, &Roots<double>::plain));
      },
      x, {12, 12, 12});
  expect_gradient([](const Doubles& a) { return sum(real(make_complex(a, sqrt(a)))); }, x,
                  {1, 1, 1});
}

TEST(Liveness, PassesThroughBranchesAndCheckpoints) {
  const Doubles x = around_zero();
  const auto either = [](const Doubles& a) {
    const Doubles roots = sqrt(a);
    Doubles y = a;
    cond(
        a(0) > 0, [&] { y = roots; }, [&] { y(2) = roots(2); });
    return sum(y);
  };
  expect_gradient(either, x, {1, 1, 0.25});
  const auto root = checkpoint([](const Doubles& a) { return eval(sqrt(a)); });
  expect_gradient([&](const Doubles& a) { return sum(where(a > 0, root(a), 0)); }, x, {0, 0, 0.25});
}

TEST(Liveness, PassesThroughLoops) {
  const auto shifted_out = [](const Doubles& a) {
    Doubles u = sqrt(a);
    repeat_n(2, [&] { u(range(0, -1)) = 2 * u(range(1, none)); });
    return sum(u);
  };
  expect_gradient(shifted_out, around_zero(), {0, 0, 1.75});
  const auto last_only = [](const Doubles& a) {
    Doubles u = a, root = zeros_like(a);
    repeat_n(3, [&] { root = sqrt(u), u += 1; });
    return sum(root);
  };
  expect_gradient(last_only, array<double>({-1, 2}), {0.5, 0.25});
  const auto of_constant = [](const Doubles& a) {
    const Doubles roots = sqrt(a);
    Doubles total = zeros_like(a);
    repeat_n(4, [&] { total += where(a > 0, roots, 0); });
    return sum(total * total) / 16;
  };
  expect_gradient(of_constant, around_zero(), {0, 0, 1});
  expect_gradient([&](const Doubles& a) { return sum(a * grad(of_constant)(a)); }, around_zero(),
                  {0, 0, 1});
}

TEST(Liveness, PassesThroughACustomRule) {
  const auto root =
      custom_vjp([](const Doubles& a) { return eval(sqrt(a)); },
                 [](const Doubles& a, const Doubles& g) { return g / (2 * sqrt(a)); });
  expect_gradient([&](const Doubles& a) { return sum(where(a > 0, root(root(a * 4)), 0)); },
                  around_zero(), {0, 0, 0.125});
}

TEST(Liveness, DataThatAMaskDropsStayOutOfProducts) {
  Doubles data = ones({12, 10});
  data(3) = NAN;
  const auto fit = [&](const Doubles& w) {
    const Doubles y = matmul(data, w);
    return sum(where(isnan(y), 0, y));
  };
  expect_gradient(fit, ones({10, 10}), std::vector<double>(100, 11));

  Doubles signal = reshape(counted<double>({12}), {1, 2, 6});
  signal(0, 1, 5) = NAN;
  const auto filtered = [&](const Doubles& w) {
    return sum(nn::conv(signal, sqrt(w), {.stride = 2})(0, 0, range(0, 2)));
  };
  expect_gradient(filtered, reshape(array<double>({1, 1, 1, 1, 0, 0, 0, 0}), {2, 2, 2}),
                  {1, 2, 7, 8, 0, 0, 0, 0});
  const auto pooled = [](const Doubles& a) {
    return sum(nn::max_pool(reshape(sqrt(a), {1, 1, 6}), 3, {.stride = 2}));
  };
  expect_gradient(pooled, array<double>({0, 1, 4, 0, 1, -1}), {0, 0, 0.5, 0, 0, 0});

  const sparse::Csr<double> matrix(array<double>({{NAN, 0, 1}, {0, 0, 8}}));
  expect_gradient([&](const Doubles& a) { return matmul(matrix, sqrt(a))(1); }, around_zero(),
                  {0, 0, 2});
}

/// Rows 1 and 7 of each matrix are dropped. The gradient is the sum of the others, weighted.
template <class T>
void expect_thin_product_to_skip_dropped_rows(bool is_left) {
  constexpr int batch = 3, size = 40, width = 2;
  random::Generator g(5);
  Doubles data = g.normal<double>({batch, size, size});
  data(0, 1, 3) = NAN;
  data(2, 7, all()) = INFINITY;
  data(1, 4, 9) = INFINITY;  // this row is kept
  const Doubles weights = g.uniform<double>(1, 2, {batch, size, width});
  const Array<bool> is_kept = (arange(size) != 1) & (arange(size) != 7);
  const auto slope = grad([&](const Array<T>& x) {
    const Array<T> y =
        is_left ? matmul(data, x)
                : Array<T>(swapaxes(matmul(swapaxes(x, 1, 2), swapaxes(data, 1, 2)), 1, 2));
    return sum(where(is_kept(all(), newaxis), real(y), 0) * weights);
  });
  const Array<T> x = ones<T>({batch, size, width});
  EXPECT_THAT(explain(slope, x), testing::HasSubstr("resum"));

  const std::vector<double> a = data.to_vector(), w = weights.to_vector();
  std::vector<double> expected(w.size());
  for (int row = 0; row < batch * size; ++row) {
    if (row % size == 1 || row % size == 7) continue;
    for (int k = 0; k < size * width; ++k)
      expected[row / size * size * width + k] +=
          a[row * size + k / width] * w[row * width + k % width];
  }
  EXPECT_THAT(real(slope(x)).to_vector(), testing::Pointwise(testing::DoubleNear(1e-12), expected));
}

TEST(Liveness, AThinProductDoesNotCopyItsDataToMaskThem) {
  for (const bool is_left : {true, false}) {
    expect_thin_product_to_skip_dropped_rows<double>(is_left);
    expect_thin_product_to_skip_dropped_rows<std::complex<double>>(is_left);
  }
}

TEST(Liveness, StencilsAndRectifiersCarryNoMask) {
  const auto steps = [](const Array<float>& start) {
    Array<float> u = start;
    repeat_n(4, [&] {
      const Array<float> flux = sqrt(diff(u));
      u(range(1, -1)) += diff(flux);
    });
    return sum(u);
  };
  EXPECT_THAT(to_stablehlo(grad(steps), ones<float>({50})), Not(testing::HasSubstr("xi1>")));

  // The same network with no choices in it takes as many kernels.
  const Array<float> data = ones<float>({40, 30});
  const auto kernels = [&](const auto& activation) {
    const auto loss = [&](const Array<float>& w) {
      const Array<float> hidden = activation(matmul(data, w));
      return sum(activation(matmul(hidden, w)));
    };
    return std::stoi(explain(grad(loss), ones<float>({30, 30})));
  };
  EXPECT_EQ(kernels([](const Array<float>& z) { return nn::relu(z); }),
            kernels([](const Array<float>& z) { return square(z); }));
}

}  // namespace
}  // namespace test::liveness
