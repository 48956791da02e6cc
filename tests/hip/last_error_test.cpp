// What the user's own hipGetLastError sees after Weft's calls.
#include "support.hpp"

namespace test {
namespace {

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;

int take_last_error() { return call_hip("hipGetLastError"); }
bool errors_persist() { return std::getenv("HIP_STAND_IN_ROCM") == std::string("7"); }

void fail_to_allocate() {
  const ScopedSetting fault("HIP_STAND_IN_FAULT", "hipMallocManaged=2");
  EXPECT_THROW(static_cast<void>(empty<char>({77 << 20}, {default_device(), Memory::unified})),
               OutOfMemory);
}

void look_up_host_memory() {
  int on_host = 0;
  EXPECT_THROW(static_cast<void>(wrap(&on_host, {1}, default_device())), PlaceError);
}

void fail_as_the_user(int error) {
  int ordinal = 0;
  void* address = nullptr;
  EXPECT_EQ(error == invalid_value ? call_hip("hipDeviceGet", &ordinal, 99)
                                   : call_hip("hipMalloc", &address, std::size_t{1} << 40),
            error);
}

TEST(HipLastError, IsNotLeftByAFailureThatWeftHandles) {
  fail_to_allocate();
  EXPECT_EQ(take_last_error(), 0);
  look_up_host_memory();
  EXPECT_EQ(take_last_error(), 0);
  tell_stand_in("stand_in_fail_next_wait", invalid_value);
  const Array<int> a = counted<int>({3}) + 1;
  EXPECT_THROW(synchronize(), Error);
  EXPECT_EQ(take_last_error(), 0);
}

TEST(HipLastError, IsNotLeftByAnEventThatIsNotReady) {
  const Array<int> a = counted<int>({3}) + 1;
  Event queued;
  queued.record();
  EXPECT_FALSE(queued.is_done());
  EXPECT_EQ(take_last_error(), 0);
}

TEST(HipLastError, IsNotLeftByRefusedPeerAccess) {
  in_own_process([] {
    const ScopedSetting fault("HIP_STAND_IN_FAULT", "hipDeviceEnablePeerAccess=704");
    EXPECT_TRUE(copies_directly(device("hip:0"), device("hip:1")));
    EXPECT_EQ(take_last_error(), 0);
  });
}

TEST(HipLastError, IsNotLeftByALibrary) {
  in_own_process([] {
    const ScopedSetting choice("WEFT_FFT", "vendor");
    const Array<float> x = empty<float>({64});
    const Array<char> rest = empty<char>({250 << 20});
    EXPECT_REFUSED(fft::plan_rfft(x), OutOfMemory, "hipFFT failed");
    EXPECT_EQ(take_last_error(), 0);
  });
}

// In HIP 6 any call that succeeds wipes it, Weft's like the user's own.
TEST(HipLastError, OfTheUsersOwnOutlastsWeftsCallsInHip7) {
  const Array<int> a = counted<int>({3}, device("hip:1"));
  fail_as_the_user(invalid_value);
  fail_to_allocate();
  EXPECT_ELEMENTS(a + 1, 1, 2, 3);
  EXPECT_EQ(take_last_error(), errors_persist() ? invalid_value : 0);

  fail_as_the_user(out_of_memory);
  look_up_host_memory();
  EXPECT_EQ(take_last_error(), errors_persist() ? out_of_memory : 0);
}

}  // namespace
}  // namespace test
