// Derivatives of loops: unknown counts, the memory budget, and histories.
#include <regex>

#include "support.hpp"

namespace test {
namespace {

using RealArray = Array<double>;

void expect_slopes(const RealArray& found, const RealArray& expected, double tolerance = 1e-11) {
  const std::vector<double> wanted = expected.to_vector();
  EXPECT_THAT(found.to_vector(), testing::Pointwise(testing::DoubleNear(tolerance), wanted));
}

/// The slope of `count` steps of `u += rate * sin(u)`, by the chain rule on the host.
double slope_of_drift(double u, std::int64_t count, double rate) {
  double slope = 1;
  for (; count > 0; --count, u += rate * std::sin(u)) slope *= 1 + rate * std::cos(u);
  return slope;
}

TEST(LoopGrad, AWhileLoopHasDerivativesOfEveryOrder) {
  // It squares until it passes 100: three times from 2, once from 20, and never from 200.
  const auto f = [](RealArray x) {
    while_loop([&] { return x < 100; }, [&] { x *= x; });
    return x;
  };
  const auto at = [](double x) { return full({}, x); };
  const auto slope = jit(value_and_grad(f));
  const auto curvature = jit([&](const RealArray& x) { return jvp(grad(f), x, at(1)).second; });
  const auto reverse_curvature = grad(grad(f));
  for (const auto& [x, power] : {std::pair(2.0, 8), {20.0, 2}, {200.0, 1}}) {
    const auto [value, found] = slope(at(x));
    EXPECT_EQ(value.item(), std::pow(x, power));
    EXPECT_EQ(found.item(), power * std::pow(x, power - 1));
    EXPECT_EQ(curvature(at(x)).item(), power * (power - 1) * std::pow(x, power - 2));
    EXPECT_EQ(reverse_curvature(at(x)).item(), power * (power - 1) * std::pow(x, power - 2));
  }
  EXPECT_EQ(vjp(f, at(2), {.memory = 0}).second(at(3)).item(), 3 * 8 * 128);
}

TEST(LoopGrad, ALoopThatNeverRunsLeavesItsInvariantsDead) {
  const auto f = [](const RealArray& x, const Array<int>& count) {
    const RealArray root = sqrt(x);
    RealArray total = x;
    repeat_n(count, [&] { total += root; });
    return sum(total);
  };
  EXPECT_ELEMENTS(grad(f)(array<double>({0, 4}), full({}, 0)), 1, 1);
  EXPECT_ELEMENTS(grad(f)(array<double>({1, 4}), full({}, 4)), 3, 2);
}

TEST(LoopGrad, EveryCountIsReversedFromFewCheckpoints) {
  const auto f = [](RealArray u, const Array<std::int64_t>& count) {
    repeat_n(count, [&] { u += 0.01 * sin(u); });
    return sum(u);
  };
  // There is room for segments of 2 iterations, and 4 checkpoints.
  const auto slope = grad(f, {.memory = 128});
  for (const std::int64_t count : {0, 1, 2, 3, 7, 8, 9, 10, 11, 30, 201}) {
    const std::vector<double> expected{slope_of_drift(1, count, 0.01),
                                       slope_of_drift(2, count, 0.01)};
    expect_slopes(slope(array<double>({1, 2}), full({}, count)), array(expected));
  }
}

TEST(LoopGrad, ReplicasMayTakeDifferentCounts) {
  const auto f = [](RealArray u, const Array<std::int64_t>& count) {
    for_n(count, [&](const auto& /*k*/) { u += 0.01 * sin(u); });
    return u;
  };
  const std::vector<std::int64_t> counts{0, 3, 16, 100};
  const auto expected = listed(4, [&](int i) { return slope_of_drift(i + 1, counts[i], 0.01); });
  expect_slopes(vmap(grad(f, {.memory = 1024}))(arange<double>(4) + 1, array(counts)),
                array(expected));
}

TEST(LoopGrad, ALongLoopStaysWithinItsBudget) {
  constexpr std::int64_t count = 1009, size = 1024, state = size * sizeof(double);
  const RealArray x = ones({size}), expected = full({size}, slope_of_drift(1, count, 0.001));
  const auto check = [&](const auto& steps, std::int64_t states) {
    const auto f = [&](RealArray u) {
      repeat_n(steps, [&] { u += 0.001 * sin(u); });
      return sum(u);
    };
    // The limit leaves room for working copies, and for the pool's rounding.
    const MemoryLimit limit((states + states / 4 + 24) * state);
    expect_slopes(grad(f, {.memory = states * state})(x), expected);
  };
  for (const std::int64_t states : {80, 45, 16}) check(count, states);
  check(full({}, count), 32);
  EXPECT_REFUSED(grad([](const RealArray& u) { return sum(u); }, {.memory = -1})(x), Error,
                 "number of bytes");
}

/// The bytes after a word in the first line of `explain`.
double bytes_explained(const std::string& plan, const std::string& word) {
  std::smatch found;
  EXPECT_TRUE(std::regex_search(plan, found, std::regex("([0-9.]+) (K|M|G|T|)i?B " + word)));
  return std::stod(found[1]) *
         std::pow(1024, found[2] == "" ? 0 : std::string("KMGT").find(found[2]) + 1);
}

std::ptrdiff_t matches_in(const std::string& text, const std::string& pattern) {
  const std::regex wanted(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), wanted), {});
}

TEST(LoopGrad, TheDefaultBudgetFollowsTheLimit) {
  const auto f = [](RealArray u) {
    repeat_n(40, [&] { repeat_n(50, [&] { u += 0.001 * sin(u); }); });
    return sum(u);
  };
  const RealArray x = ones({1024});
  const MemoryLimit limit(4 << 20);  // all the states would take 16 MiB
  expect_slopes(grad(f)(x), full({1024}, slope_of_drift(1, 2000, 0.001)));
}

TEST(LoopGrad, AShortWhileLoopTakesLittleOfItsBudget) {
  const auto f = [](RealArray u) {
    repeat_n(full({}, 3), [&] { u += 0.5 * sin(u); });
    return sum(u);
  };
  const MemoryLimit limit(20 << 20);
  expect_slopes(grad(f, {.memory = std::int64_t{1} << 40})(ones({1024})),
                full({1024}, slope_of_drift(1, 3, 0.5)));
}

TEST(LoopGrad, WhatFitsIsComputedOnce) {
  const RealArray x = empty({1 << 16});
  const auto f = [](RealArray u) {
    repeat_n(100, [&] { u = sin(fft::irfft(square(fft::rfft(u)), u.size())); });
    return sum(u * u);
  };
  const std::string plan = explain(value_and_grad(f), x);
  EXPECT_EQ(matches_in(plan, "repeat 100 times"), 2) << plan;
  EXPECT_EQ(matches_in(plan, ": fft;"), 4) << plan;
  // With room for the states alone, the reverse step repeats the transforms.
  const std::string lean = explain(value_and_grad(f, {.memory = 110 * x.size() * 8}), x);
  EXPECT_EQ(matches_in(lean, "repeat 100 times"), 2) << lean;
  EXPECT_GT(matches_in(lean, ": fft;"), 4) << lean;

  const std::string tangent = explain([&](const RealArray& u) { return jvp(f, u, u); }, x);
  EXPECT_EQ(matches_in(tangent, "repeat \\d+ times"), 1) << tangent;
  EXPECT_LT(bytes_explained(tangent, "of temporaries"), 8 * x.size() * 8) << tangent;
}

TEST(LoopGrad, TheRestOfATupleIsReturnedAsItIs) {
  const auto f = [](RealArray u) {
    Array<int> steps = zeros<int>({});
    while_loop([&] { return sum(u) < 20; }, [&] { u *= 2, steps += 1; });
    return std::tuple(sum(u * u), u, steps, 7);
  };
  const auto [result, slope] = value_and_grad(f)(array<double>({1, 2}));
  const auto& [loss, last, steps, plain] = result;
  EXPECT_EQ(loss.item(), 320);
  EXPECT_ELEMENTS(last, 8, 16);
  EXPECT_EQ(steps.item(), 3);
  EXPECT_EQ(plain, 7);
  EXPECT_ELEMENTS(slope, 128, 256);
  EXPECT_ELEMENTS(grad([](const RealArray& u) { return std::pair(sum(u * u), 3 * u); })(ones({1})),
                  2);
}

TEST(LoopGrad, DrawsAreReplayed) {
  // The result is linear in the start, so it equals the slope at 1.
  const auto f = [](RealArray u, random::Generator& generator, const auto& count) {
    repeat_n(count, [&] { u *= 0.5 + generator.uniform({2}); });
    return sum(u);
  };
  const auto check = [&](const auto& count) {
    random::Generator plain(5), traced(5);
    const double expected = f(ones({2}), plain, count).item();
    const auto slope =
        grad([&](const RealArray& u) { return sum(square(f(u, traced, count))); }, {.memory = 128});
    EXPECT_NEAR(sum(slope(ones({2}))).item(), 2 * expected * expected, 1e-12 * expected * expected);
    EXPECT_EQ(traced.uniform({2}).to_vector(), plain.uniform({2}).to_vector());
  };
  check(37);
  check(full({}, 37));
}

TEST(LoopGrad, PrintsAreNotRepeated) {
  const auto tick = kernel([](Item, Ref<int> time) {
    time(0) = time(0) + 1;
    print("{}", time(0));
  });
  const auto f = [&](RealArray u) {
    Array<int> time = zeros<int>({1});
    repeat_n(full({}, 4), [&] { tick.launch({1}, time), u *= time; });
    return sum(u * u);
  };
  testing::internal::CaptureStdout();
  const double slope = grad(f, {.memory = 0})(ones({1})).item();
  const double tangent = jvp(f, ones({1}), ones({1})).second.item();
  synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "1\n2\n3\n4\n1\n2\n3\n4\n");
  EXPECT_EQ(slope, 2 * 24 * 24);
  EXPECT_EQ(tangent, slope);
}

TEST(LoopGrad, AnOverwrittenSliceIsDead) {
  // The first row gets an infinite slope, and is overwritten when the ring comes round.
  const auto f = [](const RealArray& x) {
    RealArray ring = zeros({8, 1});
    for_n(9, [&](const auto& k) { ring(k % 8) = sqrt(x * k * k + x - 1); });
    return sum(ring);
  };
  double expected = 0;
  for (int k = 1; k < 9; ++k) expected += (k * k + 1) / (2.0 * k);
  EXPECT_NEAR(grad(f)(ones({1})).item(), expected, 1e-12);
  EXPECT_NEAR(jvp(f, ones({1}), ones({1})).second.item(), expected, 1e-12);
}

TEST(LoopGrad, AnUnreadSliceIsDead) {
  const auto f = [](const RealArray& x) {
    const RealArray roots = sqrt(x);
    RealArray total = zeros({});
    for_n(2,
          [&](const auto& k) { for_n(2, [&](const auto& j) { total += roots(4 * k + j + 1); }); });
    return total;
  };
  EXPECT_ELEMENTS(grad(f)(array<double>({0, 1, 4, 0, 0, 1, 4, 0})), 0, 0.5, 0.25, 0, 0, 0.5, 0.25,
                  0);
}

TEST(LoopGrad, AnInnerLoopThatNeverRunsReadsNothing) {
  // The last inner loop would read beyond the end.
  const auto f = [](const RealArray& x) {
    RealArray u = ones({});
    for_n(4, [&](const auto& k) { repeat_n(3 - k, [&] { u *= x(k + 1); }); });
    return u;
  };
  EXPECT_ELEMENTS(grad(f)(array<double>({7, 1, 2, 3})), 0, 36, 12, 4);
}

struct PointMass {
  double position, mass;
};

TEST(LoopGrad, AHistoryMayHoldStructsOrComplexNumbers) {
  const auto of_structs = [](const RealArray& x) {
    Array<PointMass> history = zeros<PointMass>({8, 1});
    field(history, &PointMass::position) = x;
    for_n(3, [&](const auto& k) {
      Array<PointMass> next = history(k);
      field(next, &PointMass::mass) = sqrt(field(next, &PointMass::position) - 2);
      field(next, &PointMass::position) *= x;
      history(k + 1) = next;
    });
    return sum(field(history, &PointMass::position));
  };
  EXPECT_ELEMENTS(grad(of_structs)(full({1}, 2.0)), 5 + 4 + 12 + 32);
  const auto of_complex = [](const RealArray& x) {
    Array<std::complex<double>> history = ones<std::complex<double>>({8, 1});
    for_n(3, [&](const auto& k) { history(k + 1) = history(k) * x * std::complex<double>(0, 1); });
    return sum(imag(history));
  };
  EXPECT_ELEMENTS(grad(of_complex)(full({1}, 2.0)), 1 - 12);
  EXPECT_EQ(jvp(of_complex, full({1}, 2.0), ones({1})).second.item(), 1 - 12);
}

TEST(LoopGrad, ATrajectoryTakesLinearTraffic) {
  using Index = Array<std::int64_t>;
  using Step =
      std::function<void(const Index&, RealArray& u, RealArray& history, const RealArray& forcing)>;
  const std::vector<Step> steps{
      [](auto& k, auto& u, auto& h, auto& f) { h(k) = u = sin(u * f(k) + h(k - 1)); },
      [](auto& k, auto& u, auto& h, auto& f) { h(k) += u * f(k, k), h(k - 1) *= u * h(0, 0); },
      [](auto& k, auto& u, auto& h, auto& f) {
        const Index rows = k - arange(2);
        scatter_add(h, abs(rows), take(f, rows, 0) * take(h, rows - 1, 0) * u, 0);
      },
      [](auto& k, auto& u, auto& h, auto& f) {
        cond(
            k % 2 == 0, [&] { h(k, range(1, none)) = h(k - 1, range(0, -1)) * f(k, range(0, -1)); },
            [&] { u *= h(k - 1); });
      },
      [](auto& k, auto& u, auto& h, auto& f) {
        for_n(3, [&](const auto& j) { h(k - j) = u *= h(k - j - 1) * sum(f(k)); });
      },
      [](auto& k, auto& u, auto& h, auto& f) {
        repeat_n(k % 3, [&] { h(k) = u *= sum(f(k)) * u; });
      },
      [](auto& k, auto& u, auto& h, auto& /*f*/) {
        repeat_n(k % 3, [&] { u *= sum(u) * h(k - 1); });
        h(k) = u;
      },
      [](auto& k, auto& u, auto& h, auto& f) { transpose(h)(all(), k) = u *= f(k) * h(k - 1); },
      [](auto& k, auto& u, auto& h, auto& f) { flip(h, 0)(k) += u *= f(k); },
  };
  for (std::size_t number = 0; number < steps.size(); ++number) {
    const auto f = [&](const RealArray& forcing) {
      RealArray u = forcing(0), history = zeros_like(forcing);
      // The sum keeps the loop from becoming one kernel, whose traffic would not be counted.
      for_n(forcing.shape()[0],
            [&](const auto& k) { steps[number](k, u /= sum(u), history, forcing); });
      return eval(sum(u) + sum(square(history)));
    };
    const auto check = [&](const auto& derivative) {
      const auto moved = [&](std::int64_t count) {
        return bytes_explained(explain(derivative, empty({count, 1 << 17})), "moved");
      };
      EXPECT_LT(moved(128) / moved(64), 2.1) << "step " << number;
    };
    check(grad(f, {.memory = std::int64_t{1} << 40}));
    if (number == 0)
      check([&](const RealArray& x) {
        return jvp(grad(f, {.memory = std::int64_t{1} << 40}), x, x);
      });
  }
}

TEST(LoopGrad, ReplicasWriteTheirHistoriesThroughViewsInPlace) {
  // Each step that a replica takes writes its forcing twice, so the gradient is 4 times that.
  const auto f = [](const RealArray& forcing) {
    RealArray turned = zeros_like(forcing), wide = zeros({forcing.shape(0), forcing.shape(1) + 1});
    for_n(forcing.shape(0), [&](const auto& k) {
      cond(
          sum(forcing(k)) > 0,
          [&] {
            transpose(turned)(all(), k) = forcing(k);
            wide(k, range(1, none)) += forcing(k);
          },
          [] {});
    });
    return eval(sum(square(turned)) + sum(square(wide)));
  };
  const RealArray x = reshape(sin(arange<double>(2 * 9 * 3)), {2, 9, 3});
  const auto check = [&](const auto& derivative) {
    expect_slopes(derivative(x), where(expand_dims(sum(x, 2), 2) > 0, 4 * x, 0));
    const auto moved = [&](std::int64_t count) {
      return bytes_explained(explain(jit(derivative), empty({2, count, 1 << 16})), "moved");
    };
    EXPECT_LT(moved(128) / moved(64), 2.1);
  };
  check(vmap(grad(f, {.memory = std::int64_t{1} << 40})));
  check(grad([&](const RealArray& each) { return sum(vmap(f)(each)); },
             {.memory = std::int64_t{1} << 40}));
}

TEST(LoopGrad, ATrajectoryTakesLinearMemory) {
  constexpr std::int64_t count = 512, size = 256;
  const RealArray forcing = full({count, size}, 0.5);
  std::vector<double> slopes(count), u(count + 1);
  for (int k = 0; k < count; ++k) u[k + 1] = std::sin(u[k] + 0.5);
  for (int k = count; k-- > 0;)
    slopes[k] = (1 + (k + 1 < count ? slopes[k + 1] : 0)) * std::cos(u[k] + 0.5);
  const auto check = [&](const auto& steps) {
    const auto f = [&](const RealArray& x) {
      RealArray history = zeros({size, count + 1});
      for_n(steps, [&](const auto& k) { history(all(), k + 1) = sin(history(all(), k) + x(k)); });
      return sum(history);
    };
    const MemoryLimit limit(16 * count * size * sizeof(double));
    expect_slopes(grad(f, {.memory = std::int64_t{1} << 40})(forcing)(all(), 7), array(slopes));
  };
  check(count);
  check(full({}, count));
}

}  // namespace
}  // namespace test
