// Warm calls reuse the previous recording's graph, and still follow everything that changes.
#include "frontend/jit/tape.hpp"

#include <thread>

#include "frontend/jit/recorded.hpp"
#include "trace_support.hpp"

namespace test::tape {
namespace {

using A = Array<double>;

/// Each value is used for several calls, so that every change meets a tape that has been matching.
template <class Step>
void expect_as_untraced(double& number, const Step& step) {
  const auto traced = jit(step);
  for (const double value : {3.0, 2.0, 1.0, 0.0, 3.0}) {
    number = value;
    for (int call = 0; call < 4; ++call) {
      A expected = array<double>({1, 2, 4}), actual = expected;
      step(expected), traced(actual);
      EXPECT_LT(max(abs(actual - expected)).item(), 1e-9) << value << ", call " << call;
    }
  }
}

TEST(Tape, AWarmRecordingBuildsNoNewGraph) {
  double dt = 1;
  A u = ones({4}), v = ones({4});
  random::Generator generator(1);
  const auto scale = kernel([](Item it, Ref<double> x, Val<double> k) { x(it.index(0)) *= k; });
  const auto cube = custom_vjp([](const A& x) { return eval(x * x * x); },
                               [](const A& x, const A& g) { return 3 * g * x * x; });
  const auto f = [&](A& x) {
    x -= grad([&](const A& y) { return sum(cube(y) * v); })(x) + jvp(cube, x, v).second;
    x(range(1, 3)) = dt * roll(x, 1)(range(2)) + mean(x) + array<double>({dt, 2});
    x += generator.normal<double>({4});
    scale.launch({4}, x, dt);
    A other = x;
    const auto step = [&](A& a, A& b) { b = a * dt, std::swap(a, b); };
    repeat_n(3, step, x, other);
    while_loop([&] { return max(x) > dt; }, [&] { x /= 2; });
  };
  detail::TraceTape tape;
  const auto record = [&](detail::TraceTape* used) {
    detail::Dissected dissected(u);
    const detail::Subject subject{"f", detail::Subject::Language::arrays};
    detail::Trial trial(subject);
    if (used != nullptr) used->rewind();
    return detail::record(detail::CallArguments(dissected.flat), dissected.body(f), trial, used);
  };
  const detail::Recorded first = record(&tape);
  for (int call = 2; call < 5; ++call) {
    dt = call;
    ASSERT_TRUE(tape.finish());
    const detail::Recorded warm = record(&tape);
    EXPECT_EQ(warm.function.results, first.function.results);
    EXPECT_TRUE(warm.fingerprint == record(nullptr).fingerprint);
    EXPECT_FALSE(warm.fingerprint == first.fingerprint);
  }
}

TEST(Tape, FollowsLiteralsAndStructure) {
  double k = 0;
  expect_as_untraced(k, [&](A& u) {
    const auto shared = k * u;
    const A first = shared + array<double>({k, 1, 2});
    u = shared * first + pow(u, k);
    if (k > 1) u(static_cast<int>(k) - 1) = 7;
    repeat_n(2, [&] { u = roll(u, static_cast<int>(k)) - k; });
    u += random::Generator(static_cast<std::uint64_t>(k)).uniform<double>({3});
  });
}

TEST(Tape, ADerivativeSeesNewLiterals) {
  double k = 0;
  const auto slope = grad([&](const A& x) { return sum(pow(x, k) + abs(k * x) * abs(2 * x)); });
  const auto step = jit([&](const A& u) { return slope(u); });
  for (const double value : {3.0, 1.0, 0.0, 4.0, 3.0}) {
    k = value;
    for (int call = 0; call < 4; ++call)
      EXPECT_NEAR(step(full({}, 2.0)).item(), k * std::pow(2, k - 1) + 8 * k, 1e-12) << k;
  }
}

TEST(Tape, APullbackKeepsItsOwnLiterals) {
  double k = 2;
  const auto f = [&](const A& x) { return k * x * x; };
  const auto make = [&] { return vjp(f, ones({1})).second; };
  make(), make();
  const auto pullback = make();
  k = 5;
  make(), make();
  EXPECT_ELEMENTS(make()(ones({1})), 10);
  EXPECT_ELEMENTS(pullback(ones({1})), 4);
}

TEST(Tape, SurvivesExceptionsAndStillFindsEscapedValues) {
  bool fails = false, uses_old = false;
  double k = 1;
  std::optional<Expr<double>> old;
  const auto f = jit([&](A& u, Expr<double> dt) {
    u += k * (uses_old ? *old : dt);
    old = dt;
    if (fails) throw std::runtime_error("halfway");
    u *= 2;
  });
  A u = zeros({1});
  for (int call = 0; call < 3; ++call) f(u, 1.0);
  fails = true, k = 100;
  EXPECT_THROW(f(u, 1.0), std::runtime_error);
  fails = false, k = 1;
  for (int call = 0; call < 3; ++call) f(u, 1.0);
  uses_old = true;
  EXPECT_REFUSED(f(u, 1.0), TraceError, "escaped");
  EXPECT_ELEMENTS(u, 126);
}

TEST(Tape, ThreadsHaveTheirOwnLiterals) {
  const auto f = jit([](A& u, double k) { u += array<double>({k, 2 * k}) + k; });
  const auto work = [&](double k) {
    A u = zeros({2});
    for (int call = 0; call < 200; ++call) f(u, k);
    EXPECT_ELEMENTS(u, 400 * k, 600 * k);
  };
  std::thread other(work, 3);
  work(5);
  other.join();
}

TEST(Tape, KeepsNoArrayAlive) {
  std::optional<A> captured = ones({4});
  A u = ones({4});
  const std::weak_ptr<detail::Storage> storages[] = {detail::Internals::state(*captured).storage,
                                                     detail::Internals::state(u).storage};
  const auto f = jit([&](A& x) { x(range(2)) += 2 * (*captured)(range(2)); });
  for (int call = 0; call < 4; ++call) f(u);
  EXPECT_ELEMENTS(u, 9, 9, 1, 1);
  captured.reset();
  const A moved = A(std::move(u)).to(cpu());
  for (const auto& storage : storages) EXPECT_TRUE(storage.expired());
}

}  // namespace
}  // namespace test::tape
