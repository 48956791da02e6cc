// What is particular to Weft's HIP path, on the stand-in with two devices of 256 MiB.
#include "../ops/fft_support.hpp"
#include "support.hpp"

namespace test {
namespace {

TEST(Hip, DevicesAreAsTheRuntimeReportsThem) {
  EXPECT_THAT(
      version_info(),
      testing::AllOf(testing::HasSubstr("gfx942:sramecc+:xnack-, subgroups of 64, 256.0 MiB"),
                     testing::HasSubstr("gfx1100, subgroups of 32")));
  EXPECT_REFUSED(device("hip:2"), PlaceError, "counts 2");
}

TEST(Hip, CopiesBetweenKindsStreamsAndDevices) {
  const Array<int> host = counted<int>({3000, 1000}, cpu());
  const View<const int> part = host(all(), range(0, 1000, 2));
  for (const Place place : own_places()) {
    const Stream side;
    Array<int> there = zeros<int>(part.shape());
    {
      const StreamScope use(side);
      there = part.to(place);
    }
    EXPECT_TRUE(eval(there).to(device("hip:1")).to_vector() == part.to_vector());
  }
  EXPECT_ELEMENTS(zeros<double>({2}, device("hip:1")), 0, 0);
}

TEST(Hip, ACopyBetweenCardsIsDirectWhereOneReachesTheOther) {
  const Device first = device("hip:0");
  const Device second = device("hip:1");
  EXPECT_TRUE(copies_directly(first, second));
  EXPECT_FALSE(copies_directly(second, first));
  Array<int> here = counted<int>({3}, first);
  Array<int> there = empty<int>({3}, second);
  EXPECT_EQ(log_of([&] { there = here, here = 0; }), "copy 12\n");
  EXPECT_EQ(log_of([&] { here = there; }), "copy 12\ncopy 12\n");
  EXPECT_ELEMENTS(here, 0, 1, 2);
}

TEST(Hip, TheCardsMemoryRunsOutCleanly) {
  for (const Memory memory : {Memory::device, Memory::unified}) {
    for (const int size : {200, 100, 150})
      EXPECT_EQ(empty<char>({size << 20}, {default_device(), memory}).size(), size << 20);
    EXPECT_REFUSED(empty<char>({300 << 20}, {default_device(), memory}), OutOfMemory, "300.0 MiB");
  }
}

TEST(Hip, PinnedAndUnifiedArraysAreUsedInPlace) {
  for (const Memory memory : {Memory::pinned, Memory::unified}) {
    Array<float> a = empty<float>({1024}, {default_device(), memory});
    const auto work = [&] {
      a.host_span<1>()(0) = 1;
      a += 1;
      kernel([](Item it, Ref<float> x) { x(it.index(0)) = 0; }).launch({1024}, a);
      a.host_span<1>()(0) = 2;
    };
    EXPECT_EQ(log_of(work),
              "launch map_add_f32 from 0: 1 of 256\nlaunch user_kernel from 0: 4 of 256\n");
  }
}

TEST(Hip, TheFftLibraryGetsACopyAWorkAreaAndItsOwnDevice) {
  const ScopedSetting choice("WEFT_FFT", "vendor");
  const auto z = counted<std::complex<float>>({8, 6}, device("hip:1"));
  const auto x = counted<double>({3, 8, 6}, device("hip:1"));
  const auto work = [&] {
    static_cast<void>(fft::fft(z, 0));
    static_cast<void>(fft::ifft(z, 0, fft::Norm::forward));
    static_cast<void>(fft::irfft2(fft::rfft2(x), {8, 6}));
  };
  EXPECT_THAT(log_of(work), testing::MatchesRegex("plan 6 of rank 1, last 8, stride 6\n.*transform "
                                                  "0x29 by -1\n[^\n]*\ntransform 0x29 by 1\n"
                                                  "plan 3 of rank 2, last 6, stride 1\n.*transform "
                                                  "0x6a .*fft_mirror_f64.*transform 0x6c by 1\n"));
  EXPECT_EQ(z.to_vector()[0], 0.0F);
  EXPECT_EQ(x.to_vector()[0], 0);
  reclaim(device("hip:1"));
}

TEST(Hip, AFailedFftPlanIsTriedAgainWithNoIdleOnes) {
  const ScopedSetting choice("WEFT_FFT", "vendor");
  const auto plan = [](int length) { return fft::plan_rfft(empty<float>({length})); };
  const auto sweep = [&] {
    for (int length = 16; length < 36; ++length)
      static_cast<void>(plan(length)(empty<float>({length})));
  };
  EXPECT_THAT(log_of(sweep), testing::HasSubstr("no memory\nplan 1 of rank 1, last 28,"));
  EXPECT_EQ(fft::cache_info().plans, 8);
  EXPECT_EQ(empty<char>({250 << 20}).size(), 250 << 20);

  std::vector<fft::Plan<float, std::complex<float>>> live(12);
  for (int i = 0; i < 12; ++i) live[i] = plan(16 + i);
  EXPECT_REFUSED(plan(99), OutOfMemory, "hipFFT failed to plan 1 transforms of the shape (99,)");
  live.pop_back();
  EXPECT_EQ(plan(99).output_shape(), Shape{50});
}

TEST(Hip, AProfileReadsOnlyFinishedEvents) {
  Array<float> a = empty<float>({1024}, device("hip:1"));
  const Profile profile;
  for (int i = 0; i < 3000; ++i) a = 0;
  ASSERT_EQ(profile.rows().size(), 1);
  EXPECT_EQ(profile.rows()[0].calls, 3000);
  EXPECT_GT(profile.rows()[0].seconds, 0);
}

TEST(Hip, ALaunchIsCutAtHipsGridLimit) {
  const auto work = [] {
    kernel([](Item it, Ref<float> x) {
      x(it.index(0)) = 0;
    }).launch({std::int64_t{1} << 32}, empty<float>({1}, device("hip:1")));
  };
  tell_stand_in("stand_in_run_kernels", false);
  EXPECT_EQ(
      log_of(work),
      "launch user_kernel from 0: 16777215 of 256\nlaunch user_kernel from 16777215: 1 of 256\n");
  tell_stand_in("stand_in_run_kernels", true);
}

void lose_a_device() {
  const auto fail_next_wait = [](int error) { tell_stand_in("stand_in_fail_next_wait", error); };
  const Device card = device("hip:0");
  Array<int> a = counted<int>({3}, card);
  fail_next_wait(1);
  EXPECT_REFUSED(synchronize(card), Error, "error 1)");
  EXPECT_ELEMENTS(a, 0, 1, 2);
  fail_next_wait(700);
  EXPECT_REFUSED(synchronize(card), DeviceLost, "hip:0 is lost");
  EXPECT_REFUSED(a.to_vector(), DeviceLost, "error 700");
  EXPECT_REFUSED(a = 0, DeviceLost, "error 700");
  EXPECT_REFUSED(empty<int>({3}, card), DeviceLost, "error 700");
  EXPECT_THAT(version_info(), testing::HasSubstr("hip:0 is lost"));
  EXPECT_ELEMENTS(counted<int>({3}, cpu()), 0, 1, 2);
}

TEST(Hip, OnlyAFatalErrorIsRemembered) { in_own_process(lose_a_device); }

}  // namespace
}  // namespace test
