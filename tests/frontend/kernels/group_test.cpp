// Kernels with groups: local memory, barriers and collectives.
#include <pthread.h>

#include "support.hpp"

namespace test {
namespace {

using Index = Val<std::int64_t>;

TEST(Groups, PaddingItemsReachTheBarrier) {
  auto sums = kernel([](GroupItem it, Ref<const float> x, Ref<float> out) {
    Ref<float> tile = it.local<float>({64});
    auto lane = it.local_index(0);
    tile(lane) = 0.0F;
    when(it.in_range(), [&] { tile(lane) = x(it.index(0)); });
    it.barrier();
    when(lane == 0, [&] {
      Val<float> total = 0.0F;
      loop(0, 64, [&](Val<std::int64_t> k) { total += tile(k); });
      out(it.group_index(0)) = total;
    });
  });
  const Array<float> x = counted<float>({100});
  Array<float> out = zeros<float>({2});
  sums.launch({100}, {64}, x, out);
  EXPECT_ELEMENTS(out, 2016, 2934);
  sums.launch({0}, {64}, x, out);
  EXPECT_REFUSED((sums.launch({65}, {65}, x, out), synchronize()), IndexError,
                 "index 64 is outside axis 0 of a local array");
  EXPECT_THAT(sums.source("gfx942", x, out), testing::HasSubstr("s_barrier"));
  EXPECT_THAT(sums.source("sm_90", {64}, x, out), testing::HasSubstr("__launch_bounds__(64)"));
  EXPECT_THAT(sums.binary("cpu", x, out), testing::StartsWith("\177ELF"));
}

TEST(Groups, KnowTheirPlace) {
  Array<std::int64_t> out = zeros<std::int64_t>({4, 6, 10});
  kernel([](GroupItem it, Ref<std::int64_t> x) {
    Index code = it.in_range();
    for (int axis = 0; axis < 3; ++axis)
      code = 1000 * code + 100 * it.group_count(axis) + 10 * it.group_index(axis) +
             it.local_index(axis);
    x(it.index(0), it.index(1), it.index(2)) = code;
  }).launch({3, 6, 7}, {2, 3, 5}, out);
  EXPECT_EQ(out(2, 4, 6).item(), 1'210'211'211);
  EXPECT_EQ(out(3, 2, 9).item(), 211'202'214);
  EXPECT_EQ(count_nonzero(out >= 1'000'000'000).item(), 3 * 6 * 7);
}

TEST(Groups, BarriersWorkInUniformLoopsAndBranches) {
  // Each round turns a group's values by one; every third round is skipped.
  const auto turn = kernel([](GroupItem it, Ref<double> x, Val<int> rounds) {
    const std::int64_t size = it.group_shape()[0];
    const Ref<double> ring = it.local<double>({size});
    const Ref<double> mine = it.private_array<double>({1});
    const Index lane = it.local_index(0);
    mine(0) = exp2(x(it.index(0)));
    Val<int> round = 0;
    loop_while([] { return true; },
               [&] {
                 ++round;
                 when(round > rounds + it.group_index(0), break_loop);
                 when(round % 3 == 0, continue_loop).otherwise([&] {
                   ring(lane) = mine(0);
                   it.barrier();
                   mine(0) = ring((lane + 1) % size);
                 });
                 it.barrier();
               });
    x(it.index(0)) = rint(log2(mine(0)));
  });
  for (const int size : {1, 7, 1024}) {
    Array<double> x = cast<double>(arange(2 * size) % size % 1000);
    turn.launch({2 * size}, {size}, x, 4);
    const auto actual = x.to_vector();
    for (int i = 0; i < 2 * size; ++i)
      ASSERT_EQ(actual[i], (i + 3 + i / size) % size % 1000) << size;
  }
}

TEST(Groups, MayUseAllTheirMemoryFromAThreadWithASmallStack) {
  void* (*const work)(void*) = [](void* /*nothing*/) -> void* {
    Array<int> out = zeros<int>({1024});
    kernel([](GroupItem it, Ref<int> x) {
      const Index i = it.index(0);
      const Ref<int> own = it.private_array<int>({1024});
      const Ref<int> shared = it.local<int>({12288 - 32});
      own(i) = 1;
      shared(12255 - i) = it.reduce(own(i) + own(1023 - i), std::plus());
      x(i) = it.reduce(shared(12255 - i), std::plus());
    }).launch({1024}, {1024}, out);
    EXPECT_TRUE(all_equal(out, 1024 * 1024));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 2 << 20);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, work, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Groups, CountTogetherAtAnyWidth) {
  Array<int> seen = zeros<int>({256});
  kernel([](GroupItem it, Ref<int> out) {
    out(it.index(0)) = it.reduce(cast<int>(it.index(0) % 3 == 0), std::plus());
  }).launch({256}, {256}, seen);
  EXPECT_TRUE(all_equal(seen, 86));
}

template <class T>
struct Affine {
  T scale, shift;
  bool operator==(const Affine&) const = default;
};

TEST(Groups, ReduceAndScanInOrder) {
  using Map = Affine<std::uint64_t>;
  static constexpr auto compose = [](auto f, auto g) {
    return decltype(f){f.scale * g.scale, g.scale * f.shift + g.shift};
  };
  int width = 0;
  const auto collect = kernel([&](GroupItem it, Ref<const Map> in, Ref<Map> out) {
    width = it.subgroup_size();
    const Index i = it.index(0) * it.range(1) + it.index(1);
    out(0, i) = it.scan(in(i), compose);
    loop(1, 3, [&](Index row) { out(row, i) = it.reduce(in(i), compose); });
    out(3, i) = it.subgroup_reduce(in(i), compose);
  });
  for (const Shape& group : {Shape{1, 1}, Shape{1, 32}, Shape{3, 33}, Shape{32, 32}}) {
    const auto size = static_cast<int>(detail::count_of(group));
    std::vector<Map> values(std::size_t{2} * size);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = {2 * i + 3, i * i};
    Array<Map> out = empty<Map>({4, 2 * size});
    collect.launch({2 * group[0], group[1]}, group, array(values), out);
    const auto actual = out.to_vector();
    const auto fold = [&](int begin, int end) {
      return std::accumulate(&values[begin], values.data() + end, Map{1, 0}, compose);
    };
    for (int i = 0; i < 2 * size; ++i) {
      const int first = i / size * size;
      const int first_lane = first + (i - first) / width * width;
      ASSERT_EQ(actual[i], fold(first, i + 1)) << group;
      ASSERT_EQ(actual[4 * size + i], fold(first, first + size)) << group;
      ASSERT_EQ(actual[6 * size + i], fold(first_lane, std::min(first_lane + width, first + size)))
          << group;
    }
  }
}

TEST(Groups, ShuffleAndVoteAtTheDevicesWidth) {
  constexpr int size = 100;
  int width = 0;
  Array<std::int64_t> out = empty<std::int64_t>({size, 8});
  kernel([&](GroupItem it, Ref<std::int64_t> x) {
    width = it.subgroup_size();
    const Index i = it.index(0);
    const Index results[] = {it.shuffle(i << 32, 2),
                             it.shuffle_up(cast<std::int8_t>(-i), 1),
                             cast<int>(it.shuffle_down(cast<float16>(i), 3)),
                             it.shuffle_xor(i % 2 == 0, 1),
                             cast<std::int64_t>(it.ballot(i % 5 == 0)),
                             it.subgroup_any(i == 70),
                             it.subgroup_all(i != 3),
                             it.subgroup_index() * 1000 + it.lane()};
    for (int k = 0; k < 8; ++k) x(i, k) = results[k];
  }).launch({size}, {size}, out);
  if (default_device().backend() == Backend::sim) {
    EXPECT_EQ(width, default_device().number());
  }

  const auto actual = out.to_vector();
  for (int i = 0; i < size; ++i) {
    const int first = i / width * width;
    const int end = std::min(first + width, size);
    std::uint64_t votes = 0;
    for (int k = first; k < end; ++k) votes |= std::uint64_t{k % 5 == 0} << (k - first);
    ASSERT_THAT(
        std::vector(&actual[8 * i], &actual[8 * i] + 8),
        testing::ElementsAre(std::int64_t{first + 2} << 32, -std::max(i - 1, first),
                             i + 3 < end ? i + 3 : i, i % 2, static_cast<std::int64_t>(votes),
                             first <= 70 && 70 < end, first > 0, i / width * 1000 + i % width));
  }
}

}  // namespace
}  // namespace test
