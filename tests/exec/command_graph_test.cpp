// Replays: across library calls, in branches, and of several turns. The simulator runs their
// entries out of order wherever it may.
#include <random>

#include "exec/dependencies.hpp"
#include "ops/fft_support.hpp"

namespace test {
namespace {

/// Four transforms that depend only on `x`, which then changes in place.
Array<float> mix(Array<float>& x, const Array<float>& weights) {
  const auto filtered = [&](int power) -> Array<float> {
    return fft::irfft(fft::rfft(x + power) * pow(weights, power), x.size());
  };
  const Array<float> a = filtered(1), b = filtered(2), c = filtered(3), d = filtered(4);
  x = (a * b - roll(c, 1, 0) * d) / 64 + sin(x);
  return cumsum(c) + a;
}

class Replays : public EitherPath {
 protected:
  void TearDown() override {
    fft::set_cache_limit(default_device(), usual_.plan_limit, usual_.byte_limit);
  }

  /// Against the untraced function, on fresh values, at addresses that sometimes change.
  template <class Between>
  static void compare(const Between& between) {
    const Array<float> weights = cos(counted<float>({129}));
    auto traced = jit(mix);
    std::vector<Array<float>> arrays(6, zeros<float>({256}));
    for (int call = 0; call < 12; ++call) {
      Array<float>& x = arrays[call / 2];
      x = sin(counted<float>({256}) * (call + 1));
      Array<float> y = x;
      const Array<float> actual = traced(x, weights);
      between(call);
      ASSERT_LT(distance(actual, mix(y, weights)), 1e-2) << call;
      ASSERT_LT(distance(x, y), 1e-4) << call;
    }
  }

 private:
  fft::CacheInfo usual_ = fft::cache_info();
};

TEST_P(Replays, SpanTransformsAndFollowAddresses) {
  compare([](int /*call*/) {});
}

TEST_P(Replays, KeepNoPlanFromEviction) {
  compare([&](int call) {
    if (call % 3 != 2) return;
    const fft::CacheInfo before = fft::cache_info();
    fft::set_cache_limit(default_device(), 0, 0);
    EXPECT_EQ(fft::cache_info().evictions - before.evictions, before.plans);
    fft::set_cache_limit(default_device(), before.plan_limit, before.byte_limit);
  });
}

TEST_P(Replays, TransformStraightBetweenChangingArrays) {
  auto spectra = jit([](const Array<float>& a, const Array<float>& b) {
    return std::pair(fft::rfft(a), fft::rfft(b));
  });
  std::vector<Array<std::complex<float>>> kept;
  for (int call = 1; call <= 12; ++call) {
    auto [first, second] = spectra(full<float>({64}, call), full<float>({64}, -call));
    kept.push_back(std::move(first));
    EXPECT_NEAR(second(0).item().real(), -64 * call, 1e-3);
  }
  for (int call = 1; call <= 12; ++call)
    EXPECT_NEAR(kept[call - 1](0).item().real(), 64 * call, 1e-3);
}

INSTANTIATE_TEST_SUITE_P(Paths, Replays, testing::Values("own", "vendor"), path_name);

TEST(Replay, ClearsAScansBoardAtEachRunAndTurn) {
  auto twice = jit([](Array<std::int64_t>& x) {
    repeat_n(
        2, [](Array<std::int64_t>& y) { y = cumsum(y) % 1000; }, x);
  });
  Array<std::int64_t> x = counted<std::int64_t>({50000});
  std::vector<std::int64_t> expected = x.to_vector();
  for (int turn = 0; turn < 8; ++turn) {
    std::partial_sum(expected.begin(), expected.end(), expected.begin());
    for (std::int64_t& value : expected) value %= 1000;
  }
  for (int call = 0; call < 4; ++call) twice(x);
  EXPECT_TRUE(x.to_vector() == expected);
}

TEST(Replay, RunsEveryTurnOfALoopWhateverItsArrays) {
  const auto step = [](Array<int>& a, Array<int>& b) { a += 1, b = roll(b, 1, 0) + 2; };
  for (const int turns : {1, 2, 64, 151}) {
    auto loop = jit([&](Array<int>& a, Array<int>& b) { repeat_n(turns, step, a, b); });
    std::vector<Array<int>> as(3, zeros<int>({5})), bs(3, counted<int>({3}));
    for (int call = 0; call < 3; ++call) loop(as[call], bs[call]);
    for (int call = 0; call < 3; ++call) {
      EXPECT_TRUE(all_equal(as[call], turns));
      EXPECT_EQ(bs[call].to_vector(),
                listed(3, [&](int i) { return (i + 2 * turns) % 3 + 2 * turns; }));
    }
  }
}

TEST(Dependencies, OrderEveryConflictAndNothingElseNearby) {
  using detail::MemoryUse;
  constexpr std::size_t count = 700;
  std::minstd_rand random(1);
  std::vector<detail::MemoryUses> steps(count);
  for (detail::MemoryUses& step : steps) {
    const std::size_t first = random() % 200;
    step = {{MemoryUse::Space::workspace, first, first + random() % 4, random() % 2 == 0}};
  }
  const detail::Dependencies found = detail::dependencies_of(steps);
  std::vector follows(count, std::vector<char>(count));
  for (std::size_t i = 0; i < count; ++i) {
    for (const std::size_t earlier : found[i]) {
      follows[i][earlier] = 1;
      for (std::size_t j = 0; j < earlier; ++j) follows[i][j] |= follows[earlier][j];
    }
    for (std::size_t j = 0; j < i; ++j) {
      const MemoryUse &a = steps[i][0], &b = steps[j][0];
      const bool meet =
          (a.writes || b.writes) && std::max(a.first, b.first) <= std::min(a.last, b.last);
      ASSERT_TRUE(!meet || follows[i][j]) << i << " after " << j;
      ASSERT_TRUE(meet || i >= 200 || std::ranges::count(found[i], j) == 0) << i << " after " << j;
    }
  }
  EXPECT_TRUE(detail::is_wide(found));
}

}  // namespace
}  // namespace test
