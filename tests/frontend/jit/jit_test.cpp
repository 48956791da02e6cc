// Traced functions: their arguments and results, what they capture, and when they are traced again.
#include <map>
#include <unordered_map>

#include "trace_support.hpp"

namespace test {
namespace {

TEST(Jit, AliasedArgumentsHaveTheirOwnTrace) {
  const auto f = jit([](const Array<int>& x, const Array<int>& y) { return x + 2 * y; });
  const Array<int> a = array<int>({1, 2}), b = array<int>({10, 20});
  EXPECT_ELEMENTS(f(a, a), 3, 6);
  EXPECT_ELEMENTS(f(a, b), 21, 42);
  static_assert(std::is_same_v<decltype(f(a, b)), Array<int>>);
}

TEST(Jit, WritesThroughOneArgumentShowInAnother) {
  const auto f = jit([](View<int> first, View<int> second) {
    first += 10;
    second *= 2;
    return sum(first);
  });
  Array<int> a = counted<int>({5});
  EXPECT_EQ(f(a(range(3)), a(range(2, none))).item(), 45);
  EXPECT_ELEMENTS(a, 10, 11, 24, 6, 8);
  EXPECT_EQ(f(a(range(2)), a(range(2))).item(), 82);
  EXPECT_ELEMENTS(a, 40, 42, 24, 6, 8);
}

TEST(Jit, ACopyIsNoAlias) {
  const auto f = jit([](Array<int>& old, Array<int>& u) {
    old = u;
    u = u + 1;
  });
  Array<int> u = array<int>({1, 2}), old = zeros_like(u);
  for (int turn = 1; turn < 4; ++turn) {
    f(old, u);
    EXPECT_ELEMENTS(old, turn, turn + 1);
    EXPECT_ELEMENTS(u, turn + 1, turn + 2);
  }
}

TEST(Jit, PlainValuesCountByTypeAndBits) {
  const Array<int> x = array<int>({3});
  const auto times = jit([](const Array<int>& a, auto k) { return a * k; });
  static_assert(std::is_same_v<decltype(times(x, 1.0)), Array<double>>);
  EXPECT_ELEMENTS(times(x, 1), 3);
  EXPECT_ELEMENTS(times(x, 1.5), 4.5);
  const auto over = jit([](const Array<int>& a, double k) { return a / k; });
  EXPECT_ELEMENTS(over(x, 0.0), INFINITY);
  EXPECT_ELEMENTS(over(x, -0.0), -INFINITY);
  EXPECT_EQ(traces_of([&] { over(x, 0.0); }), 0);
  const auto named =
      jit([](const Array<int>& a, std::string_view how) { return how == "up" ? a + 1 : a - 1; });
  EXPECT_ELEMENTS(named(x, "up"), 4);
  EXPECT_ELEMENTS(named(x, "no"), 2);
}

TEST(Jit, RunTimeNumbersNeedNoNewTrace) {
  struct Model {
    Array<float> u;
    Tracked<double> rate;
    int power;
  };
  const auto f = jit([](const Model& m, Expr<float> dt, const auto& shift) {
    return pow(m.u, m.power) * (m.rate / 2) * dt + shift;
  });
  Model model{array<float>({1, 2}), 4.0, 2};
  static_assert(std::is_same_v<decltype(f(model, 1, tracked(0.5))), Array<float>>);
  EXPECT_ELEMENTS(f(model, 0.5, tracked(1.0)), 2, 5);
  model.rate = 8;
  EXPECT_EQ(traces_of([&] { EXPECT_ELEMENTS(f(model, 2.0, tracked(-1.0)), 7, 31); }), 0);
  model.power = 3;
  EXPECT_EQ(traces_of([&] { EXPECT_ELEMENTS(f(model, 2.0, tracked(0.0)), 8, 64); }), 1);
  EXPECT_ELEMENTS(f(model, sum(model.u), tracked(0.0)), 12, 96);
  EXPECT_ELEMENTS(array<std::int8_t>({44}) == tracked(300), false);
}

TEST(Jit, TreesKeepTheirTypes) {
  struct Inner {
    std::optional<Array<int>> some, none;
    std::pair<std::string, Array<double>> named;
  };
  struct State {
    FixedArray<float> u;
    std::vector<Array<float>> tracers;
    std::map<std::string, Array<int>> counts;
    std::array<Inner, 1> inner;
    std::vector<bool> flags;
    int order;
  };
  State state{ones<float>({2}, cpu()),
              {ones<float>({1}, cpu()), zeros<float>({3}, cpu())},
              {{"a", ones<int>({1}, cpu())}},
              {Inner{ones<int>({1}, cpu()), {}, {"x", ones({1}, cpu())}}},
              {true, false},
              7};
  state = to(state, default_device());
  EXPECT_EQ(state.u.device(), default_device());
  EXPECT_EQ(state.inner[0].named.second.device(), default_device());
  const auto step = jit([](State& s) {
    s.u += s.order;
    s.tracers[1] += sum(s.u);
    s.counts.at("a") *= 3;
    s.inner[0].some.value() -= 2;
    return std::tuple(s, s.u(range(1)), s.order + 1);
  });
  step(state);
  const auto [copy, part, number] = step(state);
  static_assert(std::is_same_v<decltype(part), const Array<float>>);
  for (const State* each : {&std::as_const(state), &copy}) {
    EXPECT_ELEMENTS(each->u, 15, 15);
    EXPECT_ELEMENTS(each->tracers[1], 46, 46, 46);
    EXPECT_ELEMENTS(each->counts.at("a"), 9);
    EXPECT_ELEMENTS(each->inner[0].some.value(), -3);
    EXPECT_FALSE(each->inner[0].none);
    EXPECT_EQ(each->inner[0].named.first, "x");
    EXPECT_THAT(each->flags, testing::ElementsAre(true, false));
  }
  state.u = 0;
  EXPECT_ELEMENTS(copy.u, 15, 15);
  EXPECT_ELEMENTS(part, 15);
  EXPECT_EQ(number, 8);
}

TEST(Jit, AUsersContainerComesBackAsItself) {
  const auto f = jit([](Grid& g, const Grid& h) {
    g = Grid(reshape(g.flat() + h.flat(), {2, 2}), g.spacing());
    return Grid(reshape(g.flat() * h.spacing(), {1, 4}), 3);
  });
  Grid g(counted<double>({2, 2}), 0.5);
  f(g, Grid(ones({2, 2}), 2));
  const Grid result = f(g, Grid(full({2, 2}, 5.0), 2));
  EXPECT_ELEMENTS(g.flat(), 6, 7, 8, 9);
  EXPECT_ELEMENTS(result.flat(), 12, 14, 16, 18);
  EXPECT_EQ(result.columns(), 4);
  EXPECT_EQ(result.spacing(), 3);
  EXPECT_EQ(to(g, cpu()).flat().device(), cpu());
}

TEST(Jit, NoticesANewShapeOfACaptureThatItNeverReads) {
  Array<int> counted_only = zeros<int>({0}), absent;
  const auto f = jit([&](const Array<int>& x) { return x + counted_only.size(); });
  const auto g = jit([&](const Array<int>& x) { return x + sum(counted_only); });
  const auto h = jit([&](const Array<int>& x) { return x + absent.size(); });
  const Array<int> x = zeros<int>({1});
  for (const int size : {0, 3, 2}) {
    if (size > 0) counted_only = absent = ones<int>({size});
    EXPECT_ELEMENTS(f(x), size);
    EXPECT_ELEMENTS(g(x), size);
    EXPECT_ELEMENTS(h(x), size);
  }
  const auto maybe = jit([](const Array<int>& a, const Array<int>& b) { return a + b.size(); });
  maybe(x, Array<int>());
  EXPECT_EQ(traces_of([&] { maybe(x, Array<int>()); }), 0);
}

TEST(Jit, HashTablesAndPaddedValuesKeepTheirOrder) {
  using Table = std::unordered_map<int, Array<double>>;
  const auto spread = [](const Array<double>& x) {
    return Table{{0, x}, {1, 100 * x}, {2, 3 * x}};
  };
  auto both = vjp(spread, ones({1}));
  Table& table = both.first;
  const auto& pullback = both.second;
  jit([](Table& own, long double factor) { own.at(1) *= static_cast<double>(factor); })(table,
                                                                                        0.0L);
  EXPECT_ELEMENTS(pullback(table), 10);
  table[5] = table.extract(2).mapped();
  EXPECT_REFUSED(pullback(table), ShapeError, "other keys");
}

class Gain {
 public:
  Gain(signed char sign, double size) : sign_(sign), size_(size) {}
  [[nodiscard]] double value() const { return sign_ * size_; }

 private:
  signed char sign_;
  double size_;
};

TEST(Jit, PaddingIsNoPartOfAPlainValue) {
  const auto f = jit([](const Array<double>& x, Gain gain, std::complex<long double> z) {
    return x * gain.value() + static_cast<double>(z.imag());
  });
  const auto call = [&](signed char sign, long double offset, int filler) {
    Gain gain(sign, 2);
    std::fill(reinterpret_cast<char*>(&gain) + 1, reinterpret_cast<char*>(&gain) + alignof(double),
              static_cast<char>(filler));
    return f(ones({1}), gain, std::complex<long double>(0, offset)).item();
  };
  EXPECT_EQ(call(1, 10, 0), 12);
  EXPECT_EQ(traces_of([&] { EXPECT_EQ(call(1, 10, 0x55), 12); }), 0);
  EXPECT_EQ(call(-1, 10, 0), 8);
  EXPECT_EQ(call(1, -10, 0), -8);
}

TEST(Jit, CapturesAreReadAndWrittenAfresh) {
  Array<int> weights = array<int>({1, 2}), other = array<int>({5, 6}), calls = zeros<int>({});
  const auto f = jit([&](const Array<int>& x) {
    calls += 1;
    return sum(x(0) * weights);
  });
  const Array<int> x = array<int>({10});
  EXPECT_EQ(f(x).item(), 30);
  weights(0) = 3;
  EXPECT_EQ(traces_of([&] { EXPECT_EQ(f(x).item(), 50); }), 0);
  const auto swap_and_call = [&] {
    for (const int expected : {110, 50, 110, 50}) {
      std::swap(weights, other);
      EXPECT_EQ(f(x).item(), expected);
    }
  };
  swap_and_call();
  EXPECT_EQ(traces_of(swap_and_call), 0);
  weights.resize({1});
  EXPECT_EQ(f(x).item(), 30);
  weights = array<int>({1, 1, 1, 1});
  EXPECT_EQ(f(x).item(), 40);
  EXPECT_EQ(calls.item(), 12);
}

TEST(Jit, AnArgumentMayBeACaptureToo) {
  Array<int> kept = array<int>({1, 2}), other = array<int>({10, 20});
  const auto f = jit([&](Array<int>& x) {
    x += 1;
    return x + kept;
  });
  EXPECT_ELEMENTS(f(kept), 4, 6);
  EXPECT_ELEMENTS(f(other), 13, 24);
  EXPECT_ELEMENTS(f(kept), 6, 8);
  EXPECT_THAT(explain(f, kept), testing::HasSubstr("untraced"));
}

TEST(Jit, WrappedMemoryIsReadAtEachCall) {
  std::vector<int> host{1, 2, 3};
  const auto f = jit([&](const Array<int>& x) {
    Array<int> own = empty_like(x);
    own = wrap(host.data(), {3});
    return own + x + array<int>({100, 200, 300});
  });
  EXPECT_ELEMENTS(f(ones<int>({3})), 102, 203, 304);
  host[0] = 50;
  EXPECT_ELEMENTS(f(ones<int>({3})), 151, 203, 304);
  jit([](View<int> v) { v(range(none, none, 2)) *= -1; })(wrap(host.data(), {3}));
  EXPECT_THAT(host, testing::ElementsAre(-50, 2, -3));
}

TEST(Jit, ResultsHaveTheirPlaces) {
  for (const Place place : own_places())
    EXPECT_EQ(jit([](const Array<int>& x) { return x + 1; })(ones<int>({2}, place)).place(), place);
  const Array<int> far =
      jit([](const Array<int>& x) { return (x + 1).to(other_device()); })(ones<int>({2}));
  EXPECT_EQ(far.device(), other_device());
  EXPECT_ELEMENTS(far, 2, 2);
  EXPECT_EQ(jit([](const Array<int>& x) { return x * 2; })(ones<int>({0, 3})).shape(), Shape(0, 3));
}

TEST(Jit, DrawsAreThoseOfTheUntracedFunction) {
  const auto noise =
      kernel([](Item it, Ref<float> x, random::Source r) { x(it.index(0)) += r.uniform<float>(); });
  const auto f = [&](random::Generator& g) {
    random::Generator copy = g;
    Array<float> x =
        g.normal<float>({7}) + cast<float>(g.permutation(7)) - copy.uniform<float>(1, 2, {7});
    noise.launch({7}, x, g);
    repeat_n(3, [&] { x += g.uniform<float>({}); });
    return x + random::Generator(5).uniform<float>({7});
  };
  random::Generator plain(1), passed(1), captured(1);
  const auto by_argument = jit(f);
  const auto by_capture = jit([&] { return f(captured); });
  for (int turn = 0; turn < 3; ++turn) {
    const std::vector<float> expected = f(plain).to_vector();
    EXPECT_EQ(by_argument(passed).to_vector(), expected);
    EXPECT_EQ(by_capture().to_vector(), expected);
    EXPECT_EQ(passed.state(), plain.state());
    if (turn == 1) plain = passed = captured = random::Generator(9, 4);
  }
}

TEST(Jit, KernelsSeeSharedMemoryAndRunTimeNumbers) {
  struct Pair {
    float a, b;
  };
  const auto mix = kernel([](Item it, Ref<Pair> pairs, Ref<const float> a, Val<float> step) {
    field(pairs(it.index(0)), &Pair::a) += step;
    field(pairs(it.index(0)), &Pair::b) = 2 * a(it.index(0));
  });
  const auto f = jit([&](Array<Pair>& pairs, Expr<float> step) {
    mix.launch({2}, pairs(range(1, none)), field(pairs, &Pair::a)(range(1, none)), step * 2);
    return reduce(field(pairs, &Pair::b), 0.0F, [](auto x, auto y) { return x + y; });
  });
  Array<Pair> pairs = zeros<Pair>({3});
  EXPECT_EQ(f(pairs, 1.0F).item(), 8);
  EXPECT_EQ(f(pairs, 0.5F).item(), 12);
  EXPECT_ELEMENTS(field(pairs, &Pair::a), 0, 3, 3);
}

TEST(Jit, AKernelThatOnlyPrintsStillRuns) {
  const auto show = kernel([](Item, Ref<const int> x) { print("saw {}", x(0)); });
  const auto f = jit([&](Array<int>& x) {
    show.launch({1}, x);
    repeat_n(2, [&] { show.launch({1}, x); });
  });
  testing::internal::CaptureStdout();
  f(array<int>({4}));
  synchronize();
  std::fflush(stdout);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "saw 4\nsaw 4\nsaw 4\n");
}

TEST(Jit, ABadIndexIsStillReported) {
  const auto f = jit([](const Array<int>& x, const Array<int>& at) { return take(x, at) + 1; });
  EXPECT_REFUSED(f(ones<int>({3}), array<int>({5})).to_vector(), IndexError, "index 5");
  EXPECT_ELEMENTS(f(ones<int>({3}), array<int>({2})), 2);
  const auto fill = jit([](Array<int>& x, const Array<int>& values) { place(x, x > 0, values); });
  Array<int> x = counted<int>({3});
  fill(x, array<int>({7, 8}));
  EXPECT_ELEMENTS(x, 0, 7, 8);
  EXPECT_REFUSED((fill(x, array<int>({1, 2, 3})), synchronize()), IndexError, "place: the mask");
}

TEST(Jit, NestsAndTakesPlans) {
  const auto inner = jit([](const Array<float>& x) { return x(range(1, none)) * 2; });
  const Array<float> x = counted<float>({5});
  const auto plan = fft::plan_rfft(x(range(4)));
  const auto outer =
      jit([&](const Array<float>& a, const decltype(plan)& p) { return p.inverse()(p(inner(a))); });
  EXPECT_ELEMENTS(outer(x, plan), 2, 4, 6, 8);
  EXPECT_EQ(traces_of([&] { outer(x, plan); }), 0);
}

TEST(Jit, WarnsOnceOfAFrozenFunctionsArgumentThatKeepsChanging) {
  const auto f = jit([](const Array<int>& x, int shift) { return x + shift; }, frozen);
  testing::internal::CaptureStderr();
  for (int shift = 2; shift < 42; ++shift) EXPECT_ELEMENTS(f(ones<int>({1}), shift), shift + 1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("weft: the jit at jit_test.cpp:[0-9]+ has been traced 16 "
                                    "times: argument 2 keeps[^\n]*\n"));
}

TEST(Jit, TheCacheIsBoundedAndGoesWithItsFunction) {
  const Array<int> x = ones<int>({1});
  const std::size_t used = memory_info().used;
  {
    const auto f = jit([](const Array<int>& a, int k) { return std::pair(a, k); }, frozen);
    testing::internal::CaptureStderr();
    for (int k = 0; k < 1100; ++k) f(x, k);
    testing::internal::GetCapturedStderr();
    EXPECT_EQ(traces_of([&] { f(x, 1099); }), 0);
    EXPECT_EQ(traces_of([&] { f(x, 0); }), 1);
    const auto table = jit([] { return array(std::vector<int>(100000, 1)) * 2; });
    table();
  }
  EXPECT_EQ(memory_info().used, used);
}

}  // namespace
}  // namespace test
