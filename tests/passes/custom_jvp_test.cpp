// custom_jvp, against derivatives that are known in closed form.
#include "support.hpp"

namespace test {
namespace {

/// Its rule is that of `exp(2 x)`, and nothing else about it has a derivative.
Array<double> opaque_growth(const Array<double>& x) {
  return custom_jvp([](const Array<double>& y) { return exp(2 * stop_gradient(y)); },
                    [](const Array<double>& y, const Array<double>& dy) {
                      const Array<double> value = opaque_growth(y);
                      return std::pair(value, 2 * value * dy);
                    })(x);
}

TEST(CustomJvp, ServesEveryOrderAndMode) {
  const Array<double> x = zeros({2}), direction = array({1.0, 3.0});
  EXPECT_ELEMENTS(opaque_growth(x), 1, 1);
  EXPECT_ELEMENTS(jvp(opaque_growth, x, direction).second, 2, 6);
  const auto first = grad([](const Array<double>& y) { return sum(opaque_growth(y)); });
  const auto second = grad([&](const Array<double>& y) { return sum(first(y)); });
  EXPECT_ELEMENTS(first(x), 2, 2);
  EXPECT_ELEMENTS(second(x), 4, 4);
  EXPECT_ELEMENTS(jvp(first, x, direction).second, 4, 12);
  EXPECT_ELEMENTS(jvp(second, x, direction).second, 8, 24);
  EXPECT_ELEMENTS(vmap(second)(x), 4, 4);
  EXPECT_ELEMENTS(grad([&](const Array<double>& y) { return sum(vmap(first)(y)); })(x), 4, 4);
}

TEST(CustomJvp, TakesTreesNumbersAndIntegers) {
  using Pair = std::pair<Array<double>, Array<double>>;
  const auto f = [](const Pair& p, const Array<int>& at, double scale) {
    return std::tuple(take(p.first, at) * p.second * scale, at + 1);
  };
  // This is ten times the true derivative.
  const auto without = [](const Pair& p, const Array<int>& at, double scale, const Pair& d,
                          const Array<int>& /*d_at*/) {
    return std::tuple((take(d.first, at) * p.second + take(p.first, at) * d.second) * scale * 10,
                      at);
  };
  const auto with = [&](const Pair& p, const auto& at, double scale, const Pair& d,
                        const auto& d_at,
                        double d_scale) { return without(p, at, scale + d_scale, d, d_at); };
  const auto check = [](const auto& custom) {
    const Array<int> at = array({1, 1, 0});
    const auto loss =
        grad([&](const Pair& p, double scale) { return sum(std::get<0>(custom(p, at, scale))); });
    for (const double scale : {1.0, 2.0, 3.0, 4.0}) {
      const Pair g = loss(Pair(array({2.0, 3.0}), full({}, 5.0)), scale);
      EXPECT_ELEMENTS(g.first, 50 * scale, 100 * scale);
      EXPECT_EQ(g.second.item(), 80 * scale);
    }
  };
  check(custom_jvp(f, without));
  check(custom_jvp(f, with));
}

TEST(CustomJvp, DifferentiatesAnIterationImplicitly) {
  const auto newton = [](const Array<double>& a) {
    Array<double> root = a;
    while_loop([&] { return abs(root * root - a) > 1e-13; }, [&] { root = (root + a / root) / 2; });
    return root;
  };
  const auto root =
      custom_jvp(newton, [&](const auto& a, const auto& da) { return da / (2 * newton(a)); });
  const Array<double> a = array({4.0, 0.25});
  const auto near = [](double value) { return ::testing::DoubleNear(value, 1e-12); };
  EXPECT_ELEMENTS(vmap(grad(root))(a), near(0.25), near(1));
  EXPECT_ELEMENTS(grad([&](const Array<double>& y) { return sum(vmap(root)(y)); })(a), near(0.25),
                  near(1));
}

/// A backward function is itself differentiated, so what it calls must keep its own derivative.
TEST(CustomVjp, ASecondDerivativePassesThroughTheBackwardFunction) {
  using Doubles = Array<double>;
  const auto volume = custom_vjp([](const Doubles& a) { return linalg::det(a); },
                                 [](const Doubles& a, const Doubles& g) {
                                   return g * linalg::det(a) * transpose(linalg::inv(a));
                                 });
  EXPECT_ELEMENTS(jvp(grad(volume), eye<double>(2), array({{1.0, 2.0}, {3.0, 4.0}})).second, 4, -3,
                  -2, 1);
  const auto curvature = [](const auto& slope) {
    const auto f = custom_vjp([](const Doubles& x) { return sum(x); },
                              [&](const Doubles& x, const Doubles& g) { return g * slope(x); });
    return jvp(grad(f), zeros({1}), ones({1})).second;
  };
  EXPECT_ELEMENTS(curvature(opaque_growth), 2);
  EXPECT_ELEMENTS(curvature([](const Doubles& x) { return eval(nn::softplus(x)); }), 0.5);
}

TEST(CustomVjp, ForwardModeTransposesTheBackwardFunction) {
  using Doubles = Array<double>;
  const auto tangent = [](const auto& backward) {
    const auto f = custom_vjp([](const Doubles& x) { return eval(x); }, backward);
    return jvp(f, ones({2}), array({2.0, 4.0})).second;
  };
  EXPECT_ELEMENTS(tangent([](const Doubles&, const Doubles& g) {
                    Doubles pulled = zeros({2});
                    pulled(array({1, 1})) = g(0);
                    return pulled;
                  }),
                  4, 0);
  EXPECT_ELEMENTS(tangent([](const Doubles&, const Doubles& g) {
                    return linalg::lstsq(2 * eye<double>(2), g).x;
                  }),
                  1, 2);
}

TEST(CustomJvp, RefusesABadRule) {
  const auto with = [](const auto& rule) {
    const auto f = custom_jvp([](const Array<double>& y) { return y * y; }, rule);
    return grad([&](const Array<double>& y) { return sum(f(y)); })(Array<double>(ones({2})));
  };
  EXPECT_REFUSED(with([](const auto&, const auto& dy) { return dy * dy; }), TraceError,
                 "must be linear");
  EXPECT_REFUSED(with([](const auto&, const auto& dy) { return sum(dy); }), ShapeError,
                 "the shape (2,), and its tangent ()");
  EXPECT_REFUSED(with([](const auto& y, const auto& dy) { return std::tuple(y, dy, dy); }),
                 TraceError, "the rule gives 3");
}

}  // namespace
}  // namespace test
