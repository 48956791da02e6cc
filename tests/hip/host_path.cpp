// Weft's HIP path, against the mock runtime and the real hipRTC. The mock logs copies and launches.
#include "../support.hpp"

namespace test {
namespace {

template <class Work>
std::string log_of(const Work& work) {
  testing::internal::CaptureStdout();
  work();
  std::fflush(stdout);
  return testing::internal::GetCapturedStdout();
}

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

TEST(Hip, ALaunchIsCutAtHipsGridLimit) {
  const auto work = [] {
    kernel([](Item it, Ref<float> x) {
      x(it.index(0)) = 0;
    }).launch({std::int64_t{1} << 32}, empty<float>({1}, device("hip:1")));
  };
  EXPECT_EQ(
      log_of(work),
      "launch user_kernel from 0: 16777215 of 256\nlaunch user_kernel from 16777215: 1 of 256\n");
}

}  // namespace
}  // namespace test
