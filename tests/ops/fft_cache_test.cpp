// The cache of FFT plans: its bounds, its order, and how it gives way.
#include <thread>

#include "ops/fft_support.hpp"

namespace test {
namespace {

class FftCache : public EitherPath {
 protected:
  void SetUp() override {
    EitherPath::SetUp();
    reclaim();
  }
  void TearDown() override { limit(usual_.plan_limit, usual_.byte_limit); }

  static void limit(std::size_t plans, std::size_t bytes = SIZE_MAX) {
    fft::set_cache_limit(default_device(), plans, bytes);
  }

  /// Whether a transform of the length, which is also checked, found its plan.
  static bool hits(int length) {
    const std::size_t misses = fft::cache_info().misses;
    EXPECT_NEAR(fft::rfft(ones<float>({length}))(0).item().real(), length, 1e-5 * length);
    return fft::cache_info().misses == misses;
  }

 private:
  fft::CacheInfo usual_ = fft::cache_info();
};
INSTANTIATE_TEST_SUITE_P(Paths, FftCache, testing::Values("own", "vendor"), path_name);

TEST_P(FftCache, HasTheDefaultsThatTheManualStates) {
  EXPECT_EQ(fft::cache_info().plan_limit, 512);
  EXPECT_EQ(fft::cache_info().byte_limit, 512 << 20);
  EXPECT_EQ(fft::cache_info().plans, 0);
  EXPECT_EQ(fft::cache_info().bytes, 0);
}

TEST_P(FftCache, OneBoundCoversAllLengths) {
  limit(4);
  const fft::CacheInfo before = fft::cache_info();
  for (int step = 0; step < 12; ++step) {
    EXPECT_FALSE(hits(16 + 2 * step));
    EXPECT_TRUE(hits(16 + 2 * step));
    EXPECT_EQ(fft::cache_info().plans, std::min(step + 1, 4));
  }
  EXPECT_EQ(fft::cache_info().evictions - before.evictions, 8);
  EXPECT_EQ(fft::cache_info().hits - before.hits, 12);
  limit(1);
  EXPECT_EQ(fft::cache_info().plans, 1);
}

TEST_P(FftCache, TheLeastRecentlyUsedGoesFirst) {
  limit(3);
  for (const int length : {16, 18, 20, 16, 22}) hits(length);
  for (const int length : {20, 16, 22}) EXPECT_TRUE(hits(length));
  EXPECT_FALSE(hits(18));
  EXPECT_FALSE(hits(20));
  EXPECT_TRUE(hits(22));
}

TEST_P(FftCache, IsBoundedInBytes) {
  hits(1024);
  const std::size_t bytes = 5 * fft::cache_info().bytes / 2;
  limit(100, bytes);
  for (const int length : {1000, 1008, 1050, 1056, 1040}) {
    hits(length);
    EXPECT_LE(fft::cache_info().bytes, bytes);
  }
  EXPECT_EQ(fft::cache_info().plans, 2);
  limit(100, 1);
  EXPECT_FALSE(hits(1040));
  EXPECT_EQ(fft::cache_info().plans, 0);
}

TEST_P(FftCache, ALivePlanNeverPlansAgain) {
  const Array<float> x = counted<float>({6, 10});
  const auto plan = fft::plan_rfft(x);
  const auto inverse = plan.inverse();
  const fft::Ragged<float> rings({4, 6});
  static_cast<void>(rings.rfft(x));
  const std::size_t evictions = fft::cache_info().evictions;
  limit(0, 0);
  reclaim();
  EXPECT_EQ(fft::cache_info().evictions, evictions);
  const std::size_t misses = fft::cache_info().misses;
  EXPECT_LT(distance(inverse(plan(x)), x), 1e-4);
  EXPECT_LT(distance(inverse(plan(flip(x))), flip(x)), 1e-4);
  EXPECT_LT(distance(rings.irfft(rings.rfft(x)), x), 1e-4);
  EXPECT_EQ(fft::cache_info().misses, misses);
}

TEST_P(FftCache, QueuedWorkOutlivesItsPlansEviction) {
  limit(1);
  const Stream streams[2];
  std::vector<Array<std::complex<float>>> spectra;
  for (int step = 0; step < 8; ++step) {
    const StreamScope use(streams[step % 2]);
    spectra.push_back(fft::rfft(ones<float>({50, 1000 + 2 * (step / 2)})));
  }
  for (int step = 0; step < 8; ++step)
    EXPECT_NEAR(sum(abs(spectra[step])).item(), 50 * (1000 + step - step % 2), 5);
}

TEST_P(FftCache, HoldsNoWorkAreas) {
  const std::size_t used = memory_info().used;
  static_cast<void>(fft::fft(ones<std::complex<float>>({64, 20011})));
  EXPECT_EQ(memory_info().used, used);
  EXPECT_LT(fft::cache_info().bytes,
            default_device().backend() == Backend::hip ? 34 << 20 : 4 << 20);
  reclaim();
  EXPECT_EQ(fft::cache_info().plans, 0);
  EXPECT_EQ(memory_info().cached, 0);
}

TEST_P(FftCache, GivesWayToArrays) {
  for (const int length : {4099, 4111, 4127}) hits(length);
  const MemoryLimit bound(1 << 20);
  EXPECT_EQ(fft::cache_info().plans, 3);
  EXPECT_EQ(empty<char>({1 << 20}).size(), 1 << 20);
  EXPECT_REFUSED(empty<char>({2 << 20}), OutOfMemory, "limit");
  EXPECT_EQ(fft::cache_info().plans, 0);
  EXPECT_FALSE(hits(4099));
}

TEST_P(FftCache, ASweepStaysUnderAMemoryLimit) {
  const MemoryLimit bound(1 << 20);
  for (int length = 4001; length < 4040; length += 2) {
    hits(length);
    EXPECT_LE(memory_info().used + memory_info().cached, memory_info().limit);
  }
}

TEST_P(FftCache, RunningOutLeavesTheDestinationAsItWas) {
  const Array<float> x = ones<float>({40, 5003});
  Array<std::complex<float>> bins = full<std::complex<float>>({40, 2502}, 7);
  const auto plan = fft::plan_rfft(x, 1);
  {
    const MemoryLimit bound(1000);
    EXPECT_REFUSED(plan(flip(x, 1), bins), OutOfMemory, "limit");
  }
  EXPECT_TRUE(all_equal(bins, 7.0F));
  plan(flip(x, 1), bins);
  EXPECT_NEAR(bins(39, 0).item().real(), 5003, 0.01);
}

TEST_P(FftCache, GivesWayToTwoThreadsAtOnce) {
  const auto allocate = [] { EXPECT_NO_THROW(empty<char>({40 << 10})); };
  for (int trial = 0; trial < 30; ++trial) {
    hits(2003);
    const MemoryLimit bound(std::max<std::size_t>(fft::cache_info().bytes, 80 << 10));
    const std::jthread first(allocate), second(allocate);
  }
}

TEST_P(FftCache, ADroppedPlanStaysIfItWasUsedLast) {
  limit(2);
  {
    const auto plan = fft::plan_rfft(ones<float>({16}));
    for (const int length : {18, 20, 22}) hits(length);
    static_cast<void>(plan(ones<float>({16})));
  }
  EXPECT_TRUE(hits(16));
}

TEST_P(FftCache, KeepsThePlansOfOneLongLine) {
  const auto plan = fft::plan_rfft(broadcast_to(ones({}), {1 << 22}));
  const auto inverse = plan.inverse();
  EXPECT_LT(fft::cache_info().bytes, fft::cache_info().byte_limit / 2);
}

TEST_P(FftCache, AHopelessLengthIsRefusedAtOnce) {
  const MemoryLimit bound(1 << 20);
  EXPECT_THROW(static_cast<void>(fft::plan_fft(broadcast_to(ones({}), {100000000003}))), Error);
}

TEST_P(FftCache, ThreadsMayEvictEachOthersPlans) {
  limit(2);
  std::vector<std::jthread> threads(4);
  for (int number = 0; number < 4; ++number) {
    threads[number] = std::jthread([number] {
      const Stream own;
      const StreamScope use(own);
      for (int turn = 0; turn < 10; ++turn) hits(30 + (number + turn) % 5);
    });
  }
  threads.clear();
  EXPECT_EQ(fft::cache_info().plans, 2);
}

}  // namespace
}  // namespace test
