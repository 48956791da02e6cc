// Devices, and the pool with its limit.
#include "support.hpp"

namespace test {
namespace {

constexpr int mebibyte = 1 << 20;

TEST(Devices, HaveNames) {
  EXPECT_EQ(devices().back(), cpu());
  EXPECT_EQ(device(default_device().name()), default_device());
  EXPECT_THAT(version_info(), testing::HasSubstr(default_device().name()));
  for (const char* name : {"", "cuda", "cuda:", "sim:32x", "CPU", "cuda:01"})
    EXPECT_REFUSED(device(name), PlaceError, "choices");
  EXPECT_REFUSED(device("sim:16"), PlaceError, "sim:32");
  EXPECT_REFUSED(device("cuda:99"), PlaceError, "no device cuda:99");
  EXPECT_REFUSED(device("hip:-1"), PlaceError, "no device hip:-1");

  const Device usual = default_device();
  const Device other = other_device();
  set_default_device(other);
  EXPECT_EQ(zeros<int>({1}).device(), other);
  set_default_device(usual);
}

TEST(Pool, CountsReusesAndGivesBack) {
  for (const Place place : own_places()) {
    reclaim();
    const std::size_t used = memory_info().used;
    const char* first = nullptr;
    {
      const Array<char> a = empty<char>({mebibyte}, place);
      first = a.data();
      EXPECT_EQ(memory_info().used, used + mebibyte);
    }
    EXPECT_EQ(memory_info().used, used);
    EXPECT_EQ(memory_info().cached, mebibyte);
    EXPECT_EQ(empty<char>({mebibyte - 100}, place).data(), first);
    reclaim();
    EXPECT_EQ(memory_info().cached, 0);
  }
  EXPECT_LE(memory_info().free, memory_info().total);
  EXPECT_EQ(memory_info().limit, memory_info().total);
}

TEST(Pool, DropsIdleBlocksBeforeItRefuses) {
  const MemoryLimit limit(std::size_t{8} * mebibyte);
  for (int size = 1; size <= 8; ++size) {
    EXPECT_EQ(ones<std::int8_t>({size * mebibyte}, own_places()[size % 3])(-1).item(), 1);
    EXPECT_LE(memory_info().used + memory_info().cached, memory_info().limit);
  }
  for (const Place place : own_places())
    EXPECT_REFUSED(empty<char>({9 * mebibyte}, place), OutOfMemory, "9.0 MiB");
}

TEST(Pool, RunningOutLeavesTheDestinationAsItWas) {
  Array<int> a = arange<int>(mebibyte);
  const std::vector<int> before = a.to_vector();
  const MemoryLimit limit(mebibyte);
  EXPECT_REFUSED(a = roll(a, 1), OutOfMemory, "limit");
  EXPECT_REFUSED(a = flip(a), OutOfMemory, "limit");
  EXPECT_REFUSED(a = pad(a, 100000), OutOfMemory, "limit");
  EXPECT_REFUSED(a.resize({2 * mebibyte}), OutOfMemory, "limit");
  EXPECT_TRUE(a.to_vector() == before);
  a += 1;
  EXPECT_EQ(a(-1).item(), mebibyte);
}

TEST(Pool, KeepsIdleMemoryInProportionToThePeak) {
  reclaim();
  const std::size_t others = memory_info().used;
  for (int size = 1; size <= 100; ++size) static_cast<void>(empty<char>({size * mebibyte / 10}));
  EXPECT_LE(memory_info().cached, 4 * (others + 11 * mebibyte));
  reclaim();
}

TEST(Pool, KeepsABoundedNumberOfIdleBlocks) {
  reclaim();
  {
    std::vector<Array<char>> many(5000);
    for (Array<char>& one : many) one = empty<char>({256});
  }
  EXPECT_EQ(memory_info().cached, 4096 * 256);
  reclaim();
}

}  // namespace
}  // namespace test
