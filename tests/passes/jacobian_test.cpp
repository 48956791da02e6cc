// jacobian and hessian, against closed forms and finite differences.
#include "support.hpp"

namespace test {
namespace {

using Doubles = Array<double>;

template <class Function>
void expect_differences(const Function& f, const Doubles& x, const Doubles& found) {
  const Doubles y = f(x);
  Shape shape = y.shape();
  for (const std::int64_t extent : x.shape()) shape.push_back(extent);
  ASSERT_EQ(found.shape(), shape);
  const std::vector<double> all = found.to_vector();
  for (std::int64_t j = 0; j < x.size(); ++j) {
    std::vector<double> step(x.size());
    step[j] = 1e-6;
    const Doubles h = array(step, x.shape());
    const auto column = eval((f(Doubles(x + h)) - f(Doubles(x - h))) / 2e-6).to_vector();
    for (std::int64_t i = 0; i < y.size(); ++i) EXPECT_NEAR(all[i * x.size() + j], column[i], 1e-6);
  }
}

TEST(Jacobian, MatchesFiniteDifferencesInBothModes) {
  const Doubles x = random::Generator(3).uniform({2, 3});
  const auto step = [](Doubles u) {
    while_loop([&] { return sum(u) < 6; }, [&] { u += sin(roll(u, 1, 1)) * u(0, 0) + 0.25; });
    cond(
        u(0, 0) > 0, [&] { u = linalg::solve(matmul(u, transpose(u)) + eye(2), u); }, [] {});
    return u;
  };
  const auto tall = [&](const Doubles& u) { return outer(ravel(step(u)), cumsum(u(1))); };
  const auto wide = [&](const Doubles& u) { return prod(step(u), 1); };
  const auto number = [&](const Doubles& u) { return sum(square(step(u))); };
  expect_differences(tall, x, jacobian(tall)(x));
  expect_differences(wide, x, jit(jacobian(wide))(x));
  expect_differences(grad(number), x, hessian(number)(x));
  expect_differences(jacobian(wide), x, jacobian(jacobian(wide))(x));
}

TEST(Jacobian, PassesLaterArgumentsAndBatches) {
  const auto f = [](const Doubles& x, double power, int& calls) {
    calls = 1;
    return sum(pow(x, power)) * x(0);
  };
  int calls = 0;
  const auto curvature = hessian(f);
  EXPECT_ELEMENTS(curvature(array({1.0, 2.0}), 2.0, calls), 6, 4, 4, 2);
  EXPECT_EQ(calls, 1);
  const auto each = vmap([&](const Doubles& x) { return curvature(x, 2.0, calls); });
  EXPECT_ELEMENTS(each(array({{1.0, 2.0}, {3.0, 0.0}})), 6, 4, 4, 2, 18, 0, 0, 6);
  EXPECT_ELEMENTS(jacobian(vmap([](const Doubles& x) { return x * x; }))(array({1.0, 2.0})), 2, 0,
                  0, 4);
  EXPECT_EQ(jacobian([](const Doubles& x) { return x + 1; })(zeros({0})).shape(), Shape(0, 0));
}

TEST(Jacobian, TakesTheSameLaunchesAtAnySize) {
  const auto slopes = jacobian([](const Doubles& x) { return cumsum(sin(x)) * x; });
  const auto launches = [&](int size) {
    const Doubles x = ones({size});
    return added(&Counters::launches, [&] { static_cast<void>(slopes(x)); });
  };
  EXPECT_EQ(launches(20), launches(40));
}

struct Fit {
  Doubles weights;
  Tracked<double> shift;
  Array<int> labels;
};

TEST(Jacobian, KeepsTheStructureOfTrees) {
  const Fit fit{array({1.0, 2.0}), 3.0, array({7})};
  const Fit by_fit = jacobian([](const Fit& p) { return p.weights * p.shift; })(fit);
  EXPECT_ELEMENTS(by_fit.weights, 3, 0, 0, 3);
  EXPECT_ELEMENTS(eval(by_fit.shift), 1, 2);
  EXPECT_ELEMENTS(by_fit.labels, 7);

  const auto both = [](const Doubles& x) { return std::pair(sum(x * x), cast<float>(flip(x))); };
  const auto [of_sum, of_flip] = jacobian(both)(fit.weights);
  EXPECT_ELEMENTS(of_sum, 2, 4);
  EXPECT_ELEMENTS(of_flip, 0, 1, 1, 0);

  using Pair = std::pair<Doubles, Doubles>;
  const auto [first, second] = hessian([](const Pair& p) {
    return sum(p.first * p.first) * p.second;
  })(Pair(fit.weights, full({}, 5.0)));
  EXPECT_ELEMENTS(first.first, 10, 0, 0, 10);
  EXPECT_ELEMENTS(first.second, 2, 4);
  EXPECT_ELEMENTS(second.first, 2, 4);
  EXPECT_ELEMENTS(second.second, 0);

  const std::vector<Fit> rows =
      hessian([](const Fit& p) { return sum(p.weights) * square(p.shift); })(fit);
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_ELEMENTS(rows[1].weights, 6, 6);
  EXPECT_EQ(rows[1].shift.item(), 6);
  EXPECT_ELEMENTS(
      jacobian([&](const Tracked<double>& t) { return fit.weights * t * t; })(tracked(3.0)), 6, 12);
}

TEST(Jacobian, TakesComplexNumbersOnOneSide) {
  using Complex = std::complex<double>;
  const Array<Complex> z = array({Complex(1, 2), Complex(3, 4)});
  EXPECT_ELEMENTS(jacobian([&](const Doubles& x) { return sum(x * z); })(ones({2})), Complex(1, 2),
                  Complex(3, 4));
  EXPECT_ELEMENTS(jacobian([](const auto& w) { return real(w) * imag(w); })(z), Complex(2, 1), 0.0,
                  0.0, Complex(4, 3));
  EXPECT_REFUSED(jacobian([](const auto& w) { return w * w; })(z), Unsupported,
                 "real and imaginary parts");
}

TEST(Jacobian, FollowsCustomRules) {
  const auto twice = custom_jvp([](const Doubles& x) { return eval(x); },
                                [](const Doubles&, const Doubles& dx) { return 2 * flip(dx); });
  EXPECT_ELEMENTS(jacobian(twice)(ones({2})), 0, 2, 2, 0);
  const auto clipped =
      custom_vjp([](const Doubles& x) { return eval(x); },
                 [](const Doubles&, const Doubles& g) { return clip(g, -0.5, 0.5); });
  EXPECT_ELEMENTS(jacobian(clipped)(ones({2})), 0.5, 0, 0, 0.5);
}

}  // namespace
}  // namespace test
