// A recorded function follows the host: numbers, globals, pointers, containers and wrapped memory.
#include <cstring>
#include <memory>
#include <thread>

#include "trace_support.hpp"

namespace test::follow {
namespace {

using A = Array<double>;
using Index = Val<std::int64_t>;

double global_step = 1;

/// `step(u)` must add `dt` to each element. The values include those that a compiler folds.
template <class Step>
void expect_follows(double& dt, const Step& step) {
  A u = ones({3});
  double expected = 1;
  const auto advance = [&](double value) {
    dt = value;
    step(u);
    expected += value;
    EXPECT_ELEMENTS(u, expected, expected, expected) << value;
  };
  const std::string warnings = warnings_of([&] {
    advance(1);
    advance(100);
    const Counters before = counters();
    for (const double value : {0.0, 1.0, 2.0, -1.0}) advance(value);
    for (int call = 0; call < 30; ++call) advance(call * 0.25);
    EXPECT_EQ(counters().compiles, before.compiles);
  });
  EXPECT_EQ(warnings, "");
}

TEST(Follow, ANumberWhereverItIsKept) {
  double dt = 1;
  expect_follows(dt, jit([&](auto& u) { u += dt; }));
  expect_follows(global_step, jit([](A& u) { u += global_step; }));
  struct Model {
    double dt = 1;
  };
  const auto model = std::make_shared<Model>();
  expect_follows(model->dt, jit([model](A& u) { u += model->dt; }));
  const auto by_argument = jit([](A& u, double step) { u += step; });
  expect_follows(dt, [&](A& u) { by_argument(u, dt); });
  Tracked<double> held;
  const auto by_formula = jit([&](A& u) { u += held; });
  expect_follows(dt, [&](A& u) { held = dt, by_formula(u); });
}

TEST(Follow, ANumberInBodiesTablesAndMaps) {
  double dt = 1;
  expect_follows(dt, jit([&](A& u) {
                   repeat_n(
                       32, [&](A& v) { v += dt / 32; }, u);
                 }));
  expect_follows(dt, jit([&](A& u) {
                   A left = full({}, 2.0);
                   const auto half = [&] { u += dt / 2; };
                   while_loop([&] { return left > 0; },
                              [&] { cond(left > 1, half, half), left -= 1; });
                 }));
  expect_follows(
      dt, jit([&](A& u) {
        repeat_n(2, [&] { u += array<double>({dt, 5.0, dt, dt})(range(2, none))(0) / 2; });
      }));
  expect_follows(dt, jit([&](A& u) { u = map([&](auto x) { return x + dt; }, u); }));
  expect_follows(dt, [&](A& u) { u = map([&](auto x) { return x + dt; }, u); });
}

TEST(Follow, ANumberInAKernel) {
  double dt = 1;
  const auto add = kernel([&](Item it, Ref<double> u) { u(it.index(0)) += dt; });
  expect_follows(dt, [&](A& u) { add.launch({3}, u); });
  const auto add_global = kernel([](Item it, Ref<double> u) {
    when(it.index(0) >= 0, [&] { loop(0, 4, [&](Index) { u(it.index(0)) += global_step / 4; }); });
  });
  expect_follows(global_step, [&](A& u) { add_global.launch({3}, u); });
  const auto add_both =
      kernel([&](Item it, Ref<double> u, Val<double> half) { u(it.index(0)) += half + dt / 4; });
  expect_follows(dt, jit([&](A& u) {
                   repeat_n(1, [&] { add_both.launch({3}, u, dt / 2); });
                   u += dt / 4;
                 }));
}

TEST(Follow, ANumberInAFunctionThatIsMadeAtEachStep) {
  double dt = 1;
  expect_follows(dt, [&](A& u) {
    kernel([dt](Item it, Ref<double> x) { x(it.index(0)) += dt; }).launch({3}, u);
  });
  expect_follows(dt, [&](A& u) { jit([dt](A& x) { x = x * 1 + dt * ones({3}); })(u); });
}

TEST(Follow, ANumberInDerivatives) {
  double dt = 1;
  const auto energy = [&](const A& x) {
    A y = x;
    repeat_n(2, [&] { y += dt / 2 * x; });
    return sum(y - x);
  };
  const auto slope = grad(energy);
  const auto traced = jit(slope);
  const auto ruled = custom_vjp([](const A& x) { return eval(x); },
                                [&](const A& /*x*/, const A& g) { return g * dt; });
  expect_follows(dt, [&](A& u) { u += slope(u); });
  expect_follows(dt, [&](A& u) { u += traced(u); });
  expect_follows(dt, jit([&](A& u) { u += grad([&](const A& x) { return sum(ruled(x)); })(u); }));
  for (const double value : {3.0, 5.0}) {
    dt = value;
    EXPECT_EQ(jvp(energy, ones({2}), ones({2})).second.item(), 2 * value);
    EXPECT_ELEMENTS(vjp(energy, ones({2})).second(ones({})), value, value);
  }
}

TEST(Follow, MoreNumbersThanAKernelsArgumentsHold) {
  std::vector<double> weights(700, 1);
  const auto total = kernel([&](Item /*it*/, Ref<double> out) {
    Val<double> sum = 0;
    for (const double weight : weights) sum += weight;
    out() = sum;
  });
  const auto traced = jit([&](A& out) { total.launch({1}, out); });
  A out = zeros({});
  for (int call = 0; call < 3; ++call) {
    std::iota(weights.begin(), weights.end(), call * 1000);
    total.launch({1}, out);
    EXPECT_EQ(out.item(), std::reduce(weights.begin(), weights.end()));
    weights[5] += 1;
    traced(out);
    EXPECT_EQ(out.item(), std::reduce(weights.begin(), weights.end()));
  }
}

TEST(Follow, NumbersOfEveryType) {
  struct Padded {
    std::int8_t sign;
    double size;
  };
  std::int8_t small = 1;
  bool flag = true;
  std::complex<float> z(1, 2);
  const auto padded = [&] {
    Padded made;
    std::memset(static_cast<void*>(&made), std::rand(), sizeof made);
    made.sign = small;
    made.size = z.imag();
    return made;
  };
  const auto fill = kernel([&](Item /*it*/, Ref<Padded> p, Ref<std::complex<float>> w) {
    p(0) = padded();
    w() = where(Val<bool>(flag), Val<std::complex<float>>(z), small);
  });
  const auto traced = jit([&](Array<Padded>& p, Array<std::complex<float>>& w) {
    fill.launch({1}, p, w);
    p(1) = padded();
    p(range(2, 4)) = array<Padded>({padded(), padded()});
  });
  Array<Padded> p = zeros<Padded>({4});
  Array<std::complex<float>> w = zeros<std::complex<float>>({});
  for (int call = 0; call < 4; ++call) {
    traced(p, w);
    EXPECT_THAT(p.to_vector(), testing::Each(testing::FieldsAre(small, z.imag())));
    EXPECT_EQ(w.item(), flag ? z : std::complex<float>(small));
    small = static_cast<std::int8_t>(-3 * small);
    flag = !flag;
    z *= z;
  }
}

TEST(Follow, BuffersThatAreSwapped) {
  auto p = std::make_unique<A>(ones({1})), q = std::make_unique<A>(zeros({1}));
  const auto f = jit([&] { *q = *p + 10; });
  const auto step = [&] { f(), std::swap(p, q); };
  step();
  EXPECT_EQ(traces_of([&] { step(), step(); }), 0);
  EXPECT_ELEMENTS(*p, 31);
}

TEST(Follow, AChangeOfStructureAndBack) {
  std::vector<A> terms{ones({2})};
  bool doubles = false;
  int row = 0;
  const auto f = jit([&](A& u) {
    for (const A& term : terms) u(row) += sum(term);
    if (doubles) u *= 2;
  });
  const auto cycle = [&] {
    A u = zeros({2});
    f(u);
    terms.push_back(full({2}, 5.0));
    f(u);
    row = 1, doubles = true;
    f(u);
    EXPECT_ELEMENTS(u, 28, 24);
    terms.pop_back(), row = 0, doubles = false;
  };
  EXPECT_EQ(traces_of(cycle), 3);
  EXPECT_EQ(traces_of(cycle), 0);

  const auto count = kernel([&](Item it, Ref<double> x) {
    for (int i = 0; i <= row; ++i) x(it.index(0)) += 1;
  });
  A u = zeros({1});
  const auto launches = [&] {
    for (row = 0; row < 3; ++row) count.launch({1}, u);
  };
  launches();
  EXPECT_EQ(traces_of(launches), 0);
  EXPECT_ELEMENTS(u, 12);
}

TEST(Follow, PlainResultsAndSeeds) {
  int step = 0;
  random::Generator kept(0);
  const auto f = jit([&] {
    kept = random::Generator(step);
    return std::pair(kept.uniform<float>({3}), step + 1);
  });
  for (step = 0; step < 4; ++step) {
    const auto [draws, next] = f();
    random::Generator plain(step);
    EXPECT_EQ(draws.to_vector(), plain.uniform<float>({3}).to_vector());
    EXPECT_EQ(kept.state(), plain.state());
    EXPECT_EQ(next, step + 1);
  }
}

TEST(Follow, WrappedMemory) {
  std::vector<double> host{1, 2};
  const View<double> outside = wrap(host.data(), {2});
  double dt = 0;
  const auto reads = jit([&](A& s) { s += outside; });
  const auto stages = jit([&](A& s) { host[0] = dt, s += outside; });
  const auto wraps = jit([&](A& s) {
    for (const double k : {1, 2, 3}) host[0] = k * dt, s += wrap(host.data(), {2});
  });
  const auto writes = jit([&](const A& s) { outside(0) = sum(s) * host[1]; });
  for (int call = 1; call < 4; ++call) {
    dt = call;
    A s = zeros({2}, cpu());
    host = {10 * dt, 2};
    reads(s), stages(s), wraps(s), writes(s);
    EXPECT_ELEMENTS(s, 17 * dt, 10);
    EXPECT_THAT(host, testing::ElementsAre(34 * dt + 20, 2));
  }
}

TEST(Follow, AWarmCallRunsTheFunctionOnce) {
  int runs = 0;
  double dt = 0;
  A u = zeros({1});
  const auto f = jit([&](A& x) {
    ++runs, cond(
                x > 0, [&] { x += dt; }, [] {});
  });
  const auto k = kernel([&](Item it, Ref<double> x) {
    ++runs;
    when(it.index(0) == 0, [&] { x(0) += dt; });
  });
  const auto both = [&] { ++dt, f(u), k.launch({1}, u); };
  both(), both();
  runs = 0;
  both();
  EXPECT_EQ(runs, 2);
  EXPECT_ELEMENTS(u, 11);
}

TEST(Follow, ThreadsWithNumbersOfTheirOwn) {
  static thread_local double own = 0;
  const auto add = kernel([](Item it, Ref<double> x) { x(it.index(0)) += own; });
  const auto f = jit([&](A& u) { u += own, add.launch({1}, u); });
  const auto work = [&](int first) {
    A u = zeros({1});
    for (int call = 0; call < 20; ++call) own = first + call, f(u);
    EXPECT_ELEMENTS(u, 40 * first + 380);
  };
  std::thread other(work, 100);
  work(0);
  other.join();
}

TEST(Follow, SaysOnceThatItRunsUntraced) {
  const auto call = [] {
    const auto far = jit([](const A& x) { return (x + 1).to(other_device()); });
    EXPECT_ELEMENTS(far(ones({1})), 2);
  };
  EXPECT_THAT(warnings_of([&] { call(), call(); }),
              testing::MatchesRegex("weft: the jit at follow_test.cpp:[0-9]+ runs untraced, a "
                                    "statement at a time: it uses arrays on more [^\n]*\n"));
}

TEST(Follow, WarnsOnceOfAStructureThatKeepsChanging) {
  int row = 0;
  const auto f = jit([&](A& u) { u(row) = row; });
  A u = zeros({40});
  EXPECT_THAT(warnings_of([&] {
                for (row = 0; row < 40; ++row) f(u);
              }),
              testing::MatchesRegex("weft: the jit at [^\n]* 16 times: [^\n]*a subscript[^\n]*\n"));
  EXPECT_EQ(u.to_vector(), listed(40, [](int i) { return 1.0 * i; }));
}

TEST(Frozen, SkipsTheFunctionOrChecksThePromise) {
  int runs = 0;
  double dt = 1;
  A u = zeros({1}), weight = ones({1});
  const auto f = jit([&](A& x) { ++runs, x += dt * weight; }, frozen);
  const auto k = kernel(
      "a \"name\"; */", [&](Item /*it*/, Ref<double> x) { ++runs, x(0) += dt; }, unchecked, frozen);
  const auto both = [&] { f(u), k.launch({1}, u); };
  both();
  runs = 0;
  weight = 10;
  EXPECT_EQ(traces_of(both), 0);
  EXPECT_ELEMENTS(u, 13);
  const bool is_checked = default_device().backend() == Backend::sim;
  EXPECT_EQ(runs, is_checked ? 2 : 0);
  dt = 2;
  if (is_checked) {
    EXPECT_REFUSED(f(u), TraceError, "Drop `frozen`");
    EXPECT_REFUSED(k.launch({1}, u), TraceError, "pass it to launch");
  } else {
    both();
  }
  EXPECT_ELEMENTS(u, is_checked ? 13 : 24);
}

TEST(Frozen, FindsSwappedArraysAndWrappedMemory) {
  A a = ones({1}), b = full({1}, 2.0);
  const auto f = jit([&] { return a * 10; }, frozen);
  const auto swaps = [&] {
    for (const double expected : {20, 10}) {
      std::swap(a, b);
      EXPECT_ELEMENTS(f(), expected);
    }
  };
  swaps();
  EXPECT_EQ(traces_of(swaps), 0);
  double host = 0;
  const auto g = jit([&] { return wrap(&host, {}) + 1; }, frozen);
  for (int call = 0; call < 3; ++call) {
    host = call;
    EXPECT_EQ(g().item(), call + 1);
  }
}

/// Each is 0 for equal numbers, if every product is rounded alike.
template <class T>
std::array<T, 7> masses(const T& e, const T& p, const T& zero) {
  T in_steps = e * e;
  in_steps = in_steps - p * p;
  T squares = zero, with_signs = zero;
  squares = squares + p * p;
  with_signs = with_signs + e * e;
  with_signs = with_signs + -p * p;
  return {sqrt(e * e - p * p),    sqrt(e * e - zero * zero - p * p),
          sqrt(in_steps),         sqrt(-(p * p) + square(e)),
          sqrt(e * e - squares),  sqrt(with_signs),
          sqrt(e * e - 0 - p * p)};
}

TEST(Contraction, NeverTakesOneOfTwoProducts) {
  const A e = random::Generator(3).uniform<double>(1, 2, {1000});
  A out = empty({7, 1000});
  kernel([](Item it, Ref<const double> energy, Ref<const double> momentum, Val<double> zero,
            Ref<double> mass) {
    const Index i = it.index(0);
    const auto all = masses<Val<double>>(energy(i), momentum(i), zero);
    for (int k = 0; k < 7; ++k) mass(k, i) = all[k];
  }).launch({1000}, e, eval(e), 0.0, out);
  EXPECT_TRUE(all_equal(out, 0.0));
}

TEST(Contraction, ExactRoundsEachProduct) {
  const auto body = [](Item /*it*/, Ref<float> v) { v(1) = v(1) * v(0) - 1; };
  const auto result_of = [](const auto& made) {
    Array<float> x = full({2}, 1 + 0x1p-12F);
    made.launch({1}, x);
    return x(1).item();
  };
  EXPECT_EQ(result_of(kernel(body)), 0x1p-11F + 0x1p-24F);
  EXPECT_EQ(result_of(kernel(body, exact)), 0x1p-11F);
  EXPECT_EQ(result_of(kernel("all", body, frozen, exact, unchecked)), 0x1p-11F);
}

}  // namespace
}  // namespace test::follow
