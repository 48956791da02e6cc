// Parts below the public interface whose promises no array test can see.
#include <filesystem>
#include <random>
#include <set>

#include "codegen/builder.hpp"
#include "codegen/emit.hpp"
#include "core/layout.hpp"
#include "support.hpp"
#include "support/file.hpp"
#include "support/lru_cache.hpp"
#include "support/thread_pool.hpp"
#include "toolchain/disk_cache.hpp"
#include "toolchain/process.hpp"

namespace test {
namespace {

using namespace weft::detail;

TEST(LruCache, IsBoundedInEntriesAndInBytes) {
  LruCache<int, int> cache(3, 100);
  for (int key = 0; key < 3; ++key) cache.insert(key, std::make_shared<int>(key), 10);
  const auto held = cache.find(0);
  cache.insert(3, std::make_shared<int>(3), 10);
  EXPECT_FALSE(cache.find(1));
  EXPECT_TRUE(cache.find(0));
  cache.insert(4, std::make_shared<int>(4), 95);
  EXPECT_FALSE(cache.find(0));
  EXPECT_EQ(*held, 0);
  cache.insert(5, std::make_shared<int>(5), 101);
  EXPECT_FALSE(cache.find(5));
  EXPECT_TRUE(cache.find(4));
}

TEST(DiskCache, TrimsItsOwnOldestEntriesOnly) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const auto entry = [&](int age) {
    return folder.path() + "/" + std::to_string(age) + ".weft-kernel";
  };
  write_file(folder.path() + "/notes.txt", std::string(1000, 'x'));
  for (int age = 0; age < 5; ++age) {
    write_file(entry(age), "0123456789");
    fs::last_write_time(entry(age), fs::file_time_type::clock::now() - std::chrono::hours(age));
  }
  const std::string abandoned = folder.path() + "/.weft-0123456789abcdef";
  const std::string being_written = folder.path() + "/.weft-fedcba9876543210";
  write_file(abandoned, "01234");
  write_file(being_written, "01234");
  fs::last_write_time(abandoned, fs::file_time_type::clock::now() - std::chrono::hours(2));
  trim_cache(folder.path(), {4, 1000});
  EXPECT_TRUE(fs::exists(being_written) && !fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(entry(3)) && !fs::exists(entry(4)));
  trim_cache(folder.path(), {4, 25});
  EXPECT_TRUE(fs::exists(entry(1)) && !fs::exists(entry(2)));
  EXPECT_TRUE(fs::exists(folder.path() + "/notes.txt"));
}

TEST(ThreadPool, CoversEachIndexOnce) {
  for (int count = 0; count < 2000; count += 7) {
    std::vector<int> visits(count);
    parallel_for(count, count % 5, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) ++visits[i];
    });
    ASSERT_EQ(std::ranges::count(visits, 1), count);
  }
}

std::multiset<const std::byte*> bytes_of(const Tensor& tensor) {
  std::multiset<const std::byte*> bytes;
  for_each_slab(tensor.layout.shape, 1, [&](const IndexMap& one) {
    for (int i = 0; i < size_of(tensor.layout.type); ++i)
      bytes.insert(reindexed(tensor, one).address + i);
  });
  return bytes;
}

TEST(Layout, NeverMissesAnOverlap) {
  std::mt19937 engine(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(engine);
  };
  std::array<std::byte, 1000> memory{};
  const auto random_tensor = [&] {
    Tensor tensor{
        nullptr, &memory[between(490, 510)], {between(0, 1) == 0 ? Type::u8 : Type::i32, {}, {}}};
    for (int axis = between(0, 3); axis > 0; --axis) {
      tensor.layout.shape.push_back(between(1, 4));
      tensor.layout.strides.push_back(between(-3, 3) * (1 << between(0, 3)));
    }
    return tensor;
  };
  int proved_apart = 0;
  for (int round = 0; round < 20000; ++round) {
    const Tensor a = random_tensor();
    const Tensor b = random_tensor();
    const auto first = bytes_of(a);
    const bool repeats = std::adjacent_find(first.begin(), first.end()) != first.end();
    ASSERT_TRUE(may_overlap_itself(a.layout) || !repeats) << round;
    if (may_overlap(a, b)) continue;
    ++proved_apart;
    for (const std::byte* byte : bytes_of(b)) ASSERT_FALSE(first.contains(byte)) << round;
  }
  EXPECT_GT(proved_apart, 2000);
}

TEST(KernelChecker, RefusesAValueOutsideItsBlock) {
  ir::Builder builder("leaky", 1);
  const ir::Value out = builder.parameter("out", Type::i64, ir::Passing::write_pointer);
  ir::Value leaked;
  builder.when(builder.group_index() > 0, [&] { leaked = builder.group_index() + 1; });
  builder.store(out, builder.group_index(), leaked);
  EXPECT_REFUSED(ir::emit(builder.finish(), host_target()), Error, "outside its block");
}

TEST(Target, TakesOnlyArchitectureNames) {
  for (const char* name : {"gfx906", "gfx942:sramecc+:xnack-", "gfx950", "gfx9-4-generic:xnack+"})
    EXPECT_EQ(gpu_target(name).subgroup_width, 64) << name;
  for (const char* name : {"gfx1010:xnack-", "gfx1100", "gfx1151", "gfx1201", "gfx11-generic"})
    EXPECT_EQ(gpu_target(name).subgroup_width, 32) << name;
  for (const char* name : {"", "gfx", "sm_", "sm_90 -o x", "gfx942:other", "native", "gfx700",
                           "gfx-generic", ":xnack+", "gfx942:xnack+:xnack-"})
    EXPECT_REFUSED(gpu_target(name), Unsupported, "architecture");
}

}  // namespace
}  // namespace test
