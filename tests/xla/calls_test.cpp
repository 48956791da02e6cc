// Functions that XLA runs on one device.
#include <filesystem>

#include "client.hpp"

namespace test {
namespace {

template <class T>
struct Pair {
  T first, second;
  bool operator==(const Pair&) const = default;
};

struct State {
  Array<float> u;
  std::vector<Array<int>> counts;
  int order;
};

State first_state() { return {counted<float>({3}), {ones<int>({2})}, 2}; }

Array<float> advance(State& s, const Expr<float>& dt) {
  s.u += dt;
  s.counts[0] *= s.order;
  return sum(s.u);
}

TEST(Xla, TakesAnyViewInAnyPlace) {
  const auto f = [](const auto& x, const auto& y) {
    return std::pair(eval(x * 2 + y), eval(sum(x)));
  };
  const auto compiled = client().compile(f, zeros<int>({3, 2}), zeros<int>({2}));
  EXPECT_THAT(compiled.stablehlo(), testing::HasSubstr("stablehlo.reduce"));
  for (const Place place : all_places()) {
    const auto [both, total] =
        compiled(transpose(counted<int>({2, 3}, place)), ones<int>({2}, place) * 100);
    EXPECT_ELEMENTS(both, 100, 106, 102, 108, 104, 110);
    EXPECT_EQ(total.item(), 15);
  }
}

TEST(Xla, FmaKeepsTheRoundingErrorOfAProduct) {
  const std::vector<double> a =
      listed(64, [](int i) { return std::ldexp(std::sin(i + 1), i - 30); });
  const std::vector<double> b = listed(64, [](int i) { return std::cos(i) * 1e5; });
  const Array<double> x = array(a), y = array(b), z = -(x * y);
  const auto fused = [](const auto& p, const auto& q, const auto& r) { return eval(fma(p, q, r)); };
  EXPECT_EQ(client().compile(fused, x, y, z)(x, y, z).to_vector(),
            listed(64, [&](int i) { return std::fma(a[i], b[i], -(a[i] * b[i])); }));
}

template <class T>
void expect_reversed() {
  const Array<T> x = cast<T>(counted<float>({2}));
  const auto reversed = client().compile([](const Array<T>& y) { return flip(y, 0); }, x);
  EXPECT_ELEMENTS(reversed(x), T(1), T(0));
}

TEST(Xla, TakesEveryKindOfElement) {
  expect_reversed<bool>();
  expect_reversed<std::uint8_t>();
  expect_reversed<std::int64_t>();
  expect_reversed<bfloat16>();
  expect_reversed<std::complex<double>>();
  using Cell = Pair<float>;
  const Array<Cell> cells = array(std::vector<Cell>{{1, 2}, {3, 4}});
  const auto swapped = [](const Array<Cell>& x) {
    return map([](const auto& c) { return Pair<Val<float>>{c.second, c.first}; }, x);
  };
  EXPECT_ELEMENTS(client().compile(swapped, cells)(cells), Cell{2, 1}, Cell{4, 3});
  const Array<float> nothing = empty<float>({0, 2});
  EXPECT_EQ(client().compile([](auto& x) { return x + 1; }, nothing)(nothing).shape(),
            (Shape{0, 2}));
}

TEST(Xla, ChangesTreesAndViewsAsTheFunctionWould) {
  State state = first_state();
  const View<float> seen = state.u(range(2));
  const auto step = client().compile(advance, state, 0.0);
  EXPECT_EQ(step(state, 1).item(), 6);
  EXPECT_EQ(step(state, 0.5).item(), 7.5);
  EXPECT_ELEMENTS(seen, 1.5, 2.5);
  EXPECT_ELEMENTS(state.counts[0], 4, 4);

  const auto clear = client().compile([](View<float> x) { x = -1; }, seen);
  clear(state.u(range(0, none, 2)));
  EXPECT_ELEMENTS(state.u, -1, 2.5, -1);

  const Grid grid(counted<double>({1, 2}), 0.5);
  const auto scaled = [](const Grid& g) {
    return Grid(reshape(g.flat(), {2, 1}) * g.spacing(), 3);
  };
  const Grid made = client().compile(scaled, grid).keep(client().put(grid)).get();
  EXPECT_ELEMENTS(made.flat(), 0, 0.5);
  EXPECT_EQ(std::pair(made.rows(), made.spacing()), std::pair(std::int64_t{2}, 3.0));
}

TEST(Xla, AGeneratorGoesOnDrawing) {
  random::Generator ours(7);
  random::Generator theirs(7);
  auto resident = client().put(theirs);
  const auto draw = [](random::Generator& g) { return g.uniform<float>({3}); };
  const auto compiled = client().compile(draw, theirs);
  for (int round = 0; round < 2; ++round) {
    const auto expected = draw(ours).to_vector();
    EXPECT_EQ(compiled(theirs).to_vector(), expected);
    EXPECT_EQ(compiled(resident).to_vector(), expected);
  }
}

TEST(Xla, AResidentStaysOnTheDevicesAndIsAValue) {
  auto state = client().put(first_state());
  const auto before = state;
  const auto step = client().compile(advance, state, 0.0);
  const auto total = step.keep(state, 1);
  // Only the number passes through the host.
  EXPECT_LE(added(&Counters::allocations, [&] { static_cast<void>(step.keep(state, 2)); }), 1);
  EXPECT_EQ(total.get().item(), 6);
  EXPECT_ELEMENTS(state.get().u, 3, 4, 5);
  EXPECT_ELEMENTS(before.get().u, 0, 1, 2);
  EXPECT_EQ(state.get(other_device()).u.place(), Place(other_device()));
  EXPECT_EQ(state.get().order, 2);
}

TEST(Xla, AKeptFormulaIsAnArray) {
  const Array<int> x = counted<int>({2});
  auto kept = client().compile([](const Array<int>& y) { return y + 1; }, x).keep(x);
  client().compile([](Array<int>& y) { y *= 3; }, kept)(kept);
  EXPECT_ELEMENTS(kept.get(), 3, 6);
}

TEST(Xla, RunsLoopsProductsAndGradients) {
  const auto loss = [](const Array<double>& x) {
    Array<double> y = x;
    repeat_n(
        3, [](Array<double>& z) { z *= 2; }, y);
    return sum(matmul(y, x));
  };
  // The slope of 8 sum(x x) is 8 (the sum of row j + the sum of column i).
  const Array<double> x = counted<double>({2, 2});
  EXPECT_ELEMENTS(client().compile(grad(loss), x)(x), 24, 56, 40, 72);
}

TEST(Xla, FollowsTheHost) {
  float dt = 1;
  std::vector<Array<float>> forces{ones<float>({2})};
  const auto step = [&](Array<float>& u) {
    repeat_n(2, [&] {
      cond(
          sum(u) >= 0, [&] { u += dt; }, [] {});
    });
    for (const Array<float>& force : forces) u += force * array<float>({dt, 1});
    return dt;
  };
  Array<float> u = zeros<float>({2}), expected = u;
  const auto compiled = client().compile(step, u);
  const auto advance = [&](float value) {
    dt = value;
    forces[0] += 1;
    EXPECT_EQ(compiled(u), step(expected));
    EXPECT_EQ(u.to_vector(), expected.to_vector());
  };
  advance(1), advance(100);
  EXPECT_EQ(traces_of([&] { advance(0), advance(1), advance(0.5); }), 0);
  forces.push_back(full({2}, 7.0F));
  advance(2);
  EXPECT_REFUSED(compiled(forces[0]), TraceError, "one that it captures");
  EXPECT_REFUSED(client().compile([&](Array<float>& x) { x += ++dt; }, u), TraceError,
                 "changes host state");
}

TEST(Xla, AFrozenFunctionIsSkippedAndStillReadsItsArrays) {
  int runs = 0;
  Array<float> weight = ones<float>({}, cpu());
  const auto f = jit([&](const Array<float>& x) { return ++runs, x * weight; }, frozen);
  const Array<float> x = counted<float>({2}, cpu());
  const auto compiled = client().compile(f, x);
  runs = 0;
  weight = 5;
  EXPECT_ELEMENTS(compiled(x), 0, 5);
  EXPECT_EQ(runs, 0);
}

TEST(Xla, FoldsConstantIndicesWithTheirSigns) {
  const auto f = [](const Array<int>& x) { return take(x, {1, -1}) + take(x, 2); };
  const Array<int> x = array<int>({1, 10, 100, 1000});
  EXPECT_ELEMENTS(client().compile(f, x)(x), 110, 1100);
}

TEST(Xla, KeepsNaN) { expect_nan_kept({}); }

TEST(Xla, RefusesOtherArgumentsAndChangesNothing) {
  State state = first_state();
  const auto step = client().compile(advance, state, 0.0);
  state.order = 3;
  EXPECT_REFUSED(step(state, 1), TraceError, "plain value");
  state.order = 2;
  EXPECT_REFUSED(step(std::as_const(state), 1), TraceError, "const");
  state.counts[0] = Array<int>(ones<int>({5}));
  EXPECT_REFUSED(step(state, 1), ShapeError, "(5");
  auto foreign = xla::Client(plugin_path(), plugin_options()).put(first_state());
  EXPECT_REFUSED(step(foreign, 1), PlaceError, "another Client");
  const auto add =
      client().compile([](Array<float>& a, const Array<float>& b) { a += b; }, state.u, state.u);
  EXPECT_REFUSED(add(state.u, flip(state.u, 0)), TraceError, "shares memory");
  EXPECT_ELEMENTS(state.u, 0, 1, 2);
}

TEST(Xla, SaysWhatIsWrongWithAPlugin) {
  EXPECT_REFUSED(xla::Client("/no/such {plugin}.so"), Unsupported, "/no/such {plugin}.so");
  EXPECT_REFUSED(xla::Client("libm.so.6"), Unsupported, "no PJRT plugin");
  EXPECT_THAT(client().platform(), testing::AnyOf("cpu", "cuda"));
  EXPECT_REFUSED(xla::Client(plugin_path(), {{plugin_options().begin()->first, "4"}}), Error,
                 "make a client");
  const std::string mock =
      std::filesystem::canonical("/proc/self/exe").replace_filename("libmock_pjrt.so");
  {
    const ScopedSetting old("MOCK_PJRT_OLD", "1");
    EXPECT_REFUSED(xla::Client(mock), Unsupported, "speaks PJRT 0.40");
  }
  const xla::Client failing(mock, plugin_options());
  const auto f = [](auto& x) { return x + 1; };
  EXPECT_REFUSED(failing.compile(f, ones({2})), Error, "XLA failed to compile");
  EXPECT_REFUSED(failing.compile(f, ones({2})), Error, "Failed to parse");
}

}  // namespace
}  // namespace test
