// The typed interface of derivatives. Each rule is compared with JAX's in numpy/test_gradients.py.
#include <map>

#include "ops/fft_support.hpp"
#include "trace_support.hpp"

namespace test {
namespace {

const auto cube = [](const Array<double>& x) { return sum(x * x * x); };

TEST(Grad, AFloatingPlainMemberIsNaN) {
  struct Model {
    Array<double> weight;
    double scale = 5;
    int order = 2;
    Tracked<double> rate = 3.0;
    std::vector<float> knots = {1};
    std::map<double, std::complex<double>> table = {{0.5, 1}, {1.5, 2}};
  };
  const auto loss = [](const Model& m) { return sum(m.weight * m.scale * m.rate); };
  const auto check = [](const Model& slope, double of_weight) {
    EXPECT_ELEMENTS(slope.weight, of_weight);
    EXPECT_THAT((std::array{slope.scale, double{slope.knots[0]}, slope.table.at(1.5).imag()}),
                testing::Each(testing::IsNan()));
    EXPECT_EQ(slope.order, 2);
  };
  const Model model{ones({1})};
  EXPECT_EQ(grad(loss)(model).rate.item(), 5);
  check(grad(loss)(model), 15);
  check(jit(value_and_grad(loss))(model).second, 15);
  check(vjp(loss, model).second(ones({})), 15);
  const auto [value, tangent] =
      jvp([](const Array<double>& x) { return Model{2 * x}; }, ones({1}), ones({1}));
  check(tangent, 2);
  EXPECT_EQ(value.scale, 5);
}

TEST(Grad, NestsAndTraces) {
  const Array<double> x = array<double>({1, 2});
  EXPECT_ELEMENTS(grad(cube)(x), 3, 12);
  const auto slope = [](const Array<double>& y) { return sum(grad(cube)(y)); };
  EXPECT_ELEMENTS(grad(slope)(x), 6, 12);
  EXPECT_ELEMENTS(jvp(grad(cube), x, array<double>({1, -1})).second, 6, -12);
  const auto both = jit(value_and_grad(jit(cube)));
  both(x);
  const auto [value, gradient] = both(eval(2 * x));
  EXPECT_EQ(value.item(), 72);
  EXPECT_ELEMENTS(gradient, 12, 48);
}

TEST(Grad, InnerAndOuterVariablesStayApart) {
  const auto outer = [](const Array<double>& x) {
    return sum(x * grad([&](const Array<double>& y) { return sum(x + y); })(x));
  };
  EXPECT_ELEMENTS(grad(outer)(array<double>({5})), 1);
}

TEST(Grad, HasTheTypeOfItsArgument) {
  struct Model {
    Array<float> weights;
    std::vector<Array<double>> unused;
    Array<int> labels;
    Tracked<double> bias;
    Grid grid;
    int power;
  };
  const auto loss = [](const Model& m, double scale) {
    return scale * sum(pow(m.weights, m.power) * m.labels) * m.bias + sum(square(m.grid.flat()));
  };
  const Model model{array<float>({1, 2}),
                    {ones({1})},
                    array<int>({1, 10}),
                    2.0,
                    Grid(counted<double>({1, 2}), 0.25),
                    3};
  const Model slope = grad(loss)(model, 0.5);
  EXPECT_ELEMENTS(slope.weights, 3, 120);
  EXPECT_ELEMENTS(slope.unused[0], 0);
  EXPECT_ELEMENTS(slope.labels, 1, 10);
  EXPECT_EQ(slope.bias.item(), 40.5);
  EXPECT_ELEMENTS(slope.grid.flat(), 0, 2);
  EXPECT_EQ(slope.grid.spacing(), 0.25);
  EXPECT_EQ(slope.power, 3);
}

template <class T>
struct Point {
  T x, y;
};

TEST(Grad, PassesThroughStructsAndReinterpreting) {
  const Array<Point<double>> points = reinterpret<Point<double>>(array<double>({3, 4, 1, 0}));
  const auto f = [](const Array<Point<double>>& p) {
    Array<Point<double>> moved = flip(p);
    field(moved, &Point<double>::x)(0) *= 2;
    return sum(map([](const auto& q) { return hypot(q.x, q.y); }, moved)) +
           reinterpret<double>(moved)(1);
  };
  EXPECT_LT(distance(reinterpret<double>(grad(f)(points)), array<double>({0.6, 0.8, 2, 1})), 1e-15);
  const auto g = [](const Array<double>& x) {
    return sum(imag(square(reinterpret<std::complex<double>>(x))));
  };
  EXPECT_ELEMENTS(grad(g)(array<double>({3, 4})), 8, 6);
}

struct Mixed {
  double a;
  float b, c;
};

TEST(Grad, TellsApartStructsOfOneSize) {
  using Pair = Point<double>;
  struct Model {
    Array<Pair> pairs;
    Array<Mixed> mixed;
  };
  const auto f = [](const Model& m) {
    return sum(field(m.pairs, &Pair::x) * field(m.pairs, &Pair::y) * field(m.mixed, &Mixed::b) +
               field(m.mixed, &Mixed::a) * square(field(m.mixed, &Mixed::c)));
  };
  const Model slope = grad(f)(Model{full({1}, Pair{2, 3}), full({1}, Mixed{5, 7, 11})});
  EXPECT_ELEMENTS(field(slope.pairs, &Pair::x), 21);
  EXPECT_ELEMENTS(field(slope.pairs, &Pair::y), 14);
  EXPECT_ELEMENTS(field(slope.mixed, &Mixed::a), 121);
  EXPECT_ELEMENTS(field(slope.mixed, &Mixed::b), 6);
  EXPECT_ELEMENTS(field(slope.mixed, &Mixed::c), 110);
}

TEST(Grad, PassesBetweenStructsOfDifferentSizes) {
  const auto f = [](const Array<Point<double>>& p) {
    const auto whole = reinterpret<std::array<double, 4>>(p);
    return sum(field(whole, 0) * field(whole, 3));
  };
  const Array<Point<double>> points = reinterpret<Point<double>>(array<double>({3, 4, 1, 2}));
  EXPECT_ELEMENTS(reinterpret<double>(grad(f)(points)), 2, 0, 0, 3);
}

TEST(Grad, RefusesOneFloatingTypeReadAsAnother) {
  const auto halves = [](const Array<double>& x) { return sum(reinterpret<float>(x)); };
  EXPECT_REFUSED(grad(halves)(array<double>({3})), Unsupported, "between float64 and float32");
  const auto other = [](const Array<Point<double>>& p) {
    return sum(field(reinterpret<Mixed>(p), &Mixed::b));
  };
  EXPECT_REFUSED(grad(other)(full({1}, Point<double>{2, 3})), Unsupported, "no derivative");
}

TEST(Grad, AComplexGradientPointsUphill) {
  const Array<std::complex<double>> z = array<std::complex<double>>({std::complex(3.0, 4.0)});
  EXPECT_LT(distance(grad([](const auto& w) { return sum(square(abs(w))); })(z), 2 * z), 1e-14);
}

TEST(Grad, APullbackKeepsWhatItsFunctionRead) {
  Array<double> x = array<double>({1, 2}), scale = array<double>({3});
  random::Generator g(1);
  const auto f = [&](const Array<double>& a) {
    return std::pair(square(a) * scale, a * g.uniform({2}));
  };
  const auto both = vjp(f, x);
  const auto& y = both.first;
  const auto& pullback = both.second;
  const Array<double> draws = y.second / x;
  x = 0;
  scale = 0;
  EXPECT_ELEMENTS(y.first, 3, 12);
  EXPECT_ELEMENTS(pullback(std::pair(ones({2}), zeros({2}))), 6, 12);
  EXPECT_LT(distance(pullback(std::pair(zeros({2}), ones({2}))), draws), 1e-15);
  EXPECT_REFUSED(pullback(ones({2})), ShapeError, "holds 1 arrays, and needs 2");
  EXPECT_REFUSED(pullback(std::pair(ones({3}), ones({2}))), ShapeError,
                 "float64 of the shape (2,)");
}

TEST(Grad, APullbackInALoopIsStillDifferentiable) {
  const auto f = [](const Array<double>& x) {
    const auto pullback = vjp([](const Array<double>& a) { return a * a; }, x).second;
    Array<double> u = ones_like(x);
    repeat_n(
        2, [&](Array<double>& v) { v = pullback(v); }, u);
    return sum(u);
  };
  EXPECT_ELEMENTS(grad(f)(array<double>({3})), 24);
}

TEST(Grad, StopsAndCheckpoints) {
  const Array<double> x = array<double>({1, 2});
  EXPECT_ELEMENTS(grad([](const Array<double>& a) { return sum(a * stop_gradient(a)); })(x), 1, 2);
  const auto chain = [](Array<double> a) {
    repeat_n(
        50, [](Array<double>& b) { b = sin(b); }, a);
    return a;
  };
  const auto through = [](auto part) {
    return grad([part](Array<double> a) {
      repeat_n(
          20, [&](Array<double>& b) { b = part(b); }, a);
      return sum(a);
    });
  };
  EXPECT_EQ(through(checkpoint(chain))(x).to_vector(), through(chain)(x).to_vector());
  EXPECT_THAT(explain(through(checkpoint(chain)), x), testing::HasSubstr("checkpoint"));
  EXPECT_EQ(checkpoint(chain)(x).to_vector(), chain(x).to_vector());
}

TEST(Grad, ACustomRuleReplacesAKernelsDerivative) {
  const auto times = kernel("times", [](Item it, Ref<double> x, Ref<const double> y) {
    x(it.index(0)) *= y(it.index(0));
  });
  const auto product = [&](Array<double> a, const Array<double>& b) {
    times.launch({a.size()}, a, b);
    return a;
  };
  const Array<double> x = array<double>({2, 3});
  EXPECT_ELEMENTS(grad([&](const Array<double>& a) { return sum(product(a, a)); })(x), 4, 6);
  EXPECT_ELEMENTS(grad([&](const Array<double>& a) { return sum(a * product(x, x)); })(x), 4, 9);

  const Array<double> one = ones({2});
  const auto smooth =
      custom_vjp(product, [&](const Array<double>& a, const Array<double>& b,
                              const Array<double>& g) { return std::pair(g * b * one, g * a); });
  const auto f = [&](Array<double> a) {
    repeat_n(
        2, [&](Array<double>& b) { b = smooth(b, b); }, a);
    return sum(a);
  };
  EXPECT_EQ(f(x).item(), 97);
  EXPECT_ELEMENTS(jit(grad(f))(x), 32, 108);
  EXPECT_EQ(jvp(f, x, one).second.item(), 140);
}

TEST(Grad, ACustomRuleMayKeepWhatItsFunctionComputed) {
  const auto f = [](const Array<double>& x) {
    Array<double> saved = empty_like(x);
    return sum(custom_vjp([&](const Array<double>& a) { return eval(a * (saved = a * a)); },
                          [&](const auto& /*a*/, const auto& g) { return 3 * g * saved; })(x));
  };
  EXPECT_ELEMENTS(jvp(grad(f), array<double>({2}), ones({1})).second, 12);
  const auto clipped = custom_vjp([](const auto& a) { return eval(a); },
                                  [](const auto& /*a*/, const auto& g) { return clip(g, -1, 1); });
  EXPECT_REFUSED(jvp(clipped, ones({1}), ones({1})), TraceError, "to be linear");
}

TEST(Grad, ARuleIsLinearOnlyIfEveryTurnOfItsLoopIs) {
  const auto slope_with = [](const auto& step) {
    const auto backward = [&](const Array<double>& /*a*/, const Array<double>& g) {
      Array<double> total = g, late = zeros_like(g);
      repeat_n(2, [&] { total += step(late), late = g; });
      return total;
    };
    const auto same = [](const Array<double>& a) { return eval(a); };
    return jvp(custom_vjp(same, backward), ones({1}), full({1}, 3.0)).second;
  };
  EXPECT_ELEMENTS(slope_with([](const Array<double>& t) { return 2 * t; }), 9);
  EXPECT_REFUSED(slope_with([](const Array<double>& t) { return t * t; }), TraceError,
                 "to be linear");
}

TEST(Grad, LeavesOutWhatDoesNotVary) {
  EXPECT_ELEMENTS(
      grad([](const Array<double>& a) { return nanvar(a); })(array<double>({1, NAN, 3})), -1, 0, 1);
  const auto tick = kernel([](Item, Ref<double> t) { t(0) = t(0) + 1; });
  const auto f = [&](Array<double> x) {
    Array<double> time = zeros({1});
    repeat_n(3, [&] {
      tick.launch({1}, time);
      x *= time;
    });
    return sum(x);
  };
  EXPECT_ELEMENTS(grad(f)(ones({1})), 6);
}

TEST(Grad, RefusesWhereThereIsNoDerivative) {
  const Array<double> x = ones({2});
  const auto refused = [&](auto f, const char* text) { EXPECT_REFUSED(grad(f)(x), Error, text); };
  EXPECT_REFUSED(grad([](const Array<int>& a) { return sum(a * 0.5); })(ones<int>({1})), TraceError,
                 "no floating array");
  refused([](const Array<double>& a) { return a * 2; }, "one real floating number");
  const auto noisy = [](std::pair<Array<double>, random::Generator>& both) {
    return sum(both.first * both.second.uniform({2}));
  };
  EXPECT_REFUSED(grad(noisy)(std::pair(x, random::Generator(1))), TraceError,
                 "as a later argument");

  refused(
      [](const Array<double>& a) {
        return sum(custom_vjp([&](const Array<double>& b) { return a * b; },
                              [](const auto& /*b*/, const auto& g) { return g; })(a));
      },
      "Pass that array as an argument");
  refused(
      [](const Array<double>& a) {
        return custom_vjp(cube, [](const auto& /*b*/, const auto& g) { return g; })(a);
      },
      "its gradient ()");
}

TEST(Grad, TheSquareOfALengthIsSmoothInEachSpelling) {
  using Doubles = Array<double>;
  const auto curvature = [](const auto& f) {
    return jvp(grad(f), zeros({1}), ones({1})).second.item();
  };
  EXPECT_EQ(curvature([](const Doubles& x) { return eval(norm(x) * norm(x)); }), 2);
  EXPECT_EQ(curvature([](const Doubles& x) { return sum(0.5 * abs(x) * abs(x)); }), 1);
  EXPECT_EQ(curvature([](const Doubles& x) { return sum(square(3 * abs(x))); }), 18);
  const auto deep = [](const Doubles& x) { return abs(sin(x) * 2 + x * 3 - x); };
  EXPECT_EQ(curvature([&](const Doubles& x) { return sum(deep(x) * deep(x)); }), 32);
  const auto unlike = [](const Doubles& x) { return sum(abs(x + 2) * abs(x + 3)); };
  EXPECT_EQ(grad(unlike)(zeros({1})).item(), 5);
}

TEST(Grad, ALengthThatIsWidenedIsSquaredWide) {
  const auto f = [](const Array<float>& x) { return sum(log(square(cast<double>(abs(x))))); };
  EXPECT_ELEMENTS(grad(f)(array({1e30F, 1e-30F})), testing::FloatEq(2e-30F),
                  testing::FloatEq(2e30F));
  const auto g = [](const Array<float16>& x) { return eval(log(square(cast<float>(norm(x))))); };
  EXPECT_ELEMENTS(grad(g)(full({1}, float16(8192))), float16(2.0 / 8192));
}

}  // namespace
}  // namespace test
