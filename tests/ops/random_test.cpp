// Random numbers: Philox's published vectors, the distributions, state, and draws in kernels.
#include <cmath>
#include <numbers>
#include <set>
#include <thread>

#include "support.hpp"

namespace test {
namespace {

using random::Generator;
using Index = Val<std::int64_t>;

/// Kolmogorov and Smirnov's statistic, scaled so that a right distribution exceeds 2.3 once in
/// 20,000.
template <class T>
double misfit(const Array<T>& draws, double (*distribution)(double)) {
  std::vector<double> values = cast<double>(draws).to_vector();
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double worst = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    worst = std::max(worst, std::abs(distribution(values[i]) - static_cast<double>(i) / count));
  return worst * std::sqrt(count);
}
double flat(double x) { return x; }
double bell(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

template <class T>
std::size_t distinct(const Array<T>& draws) {
  const std::vector<T> values = draws.to_vector();
  return std::set(values.begin(), values.end()).size();
}

/// Four threads draw from one Generator, and must get just what one thread would, in any order.
template <class Draw>
void expect_shared_draws(const Draw& draw) {
  constexpr int threads = 4, rounds = 100;
  Generator shared(7), alone(7);
  std::vector<std::vector<std::uint64_t>> drawn(threads * rounds), expected(threads * rounds);
  for (auto& one : expected) one = draw(alone).to_vector();
  {
    std::vector<std::jthread> all(threads);
    for (int own = 0; own < threads; ++own) {
      all[own] = std::jthread([&, own] {
        for (int i = own; i < threads * rounds; i += threads) drawn[i] = draw(shared).to_vector();
      });
    }
  }
  EXPECT_EQ(shared.state(), alone.state());
  std::ranges::sort(drawn);
  std::ranges::sort(expected);
  EXPECT_TRUE(drawn == expected);
}

TEST(Random, ThreadsShareAGenerator) {
  expect_shared_draws([](Generator& g) { return g.bits({1000}); });
  expect_shared_draws([](Generator& g) { return eval(cast<std::uint64_t>(g.permutation(50))); });
  expect_shared_draws([](Generator& g) {
    Array<std::uint64_t> x = empty<std::uint64_t>({8});
    kernel([](Item it, Ref<std::uint64_t> y, random::Source r) {
      y(it.index(0)) = r.bits();
    }).launch({8}, x, g);
    return x;
  });
}

TEST(Random, ThreadsShareAGeneratorInTracedFunctions) {
  const auto draw = jit([](Generator& g) { return g.bits({1000}); });
  expect_shared_draws([&](Generator& g) { return draw(g); });
  expect_shared_draws([](Generator& g) { return jit([&] { return g.bits({10}); })(); });
}

// From `kat_vectors` of D. E. Shaw Research's Random123.
TEST(Random, PhiloxGivesItsPublishedVectors) {
  const auto block = [](random::State state) {
    return reinterpret<std::uint32_t>(Generator(state).bits({2}));
  };
  EXPECT_ELEMENTS(block({0, 0, 0}), 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8);
  EXPECT_ELEMENTS(block({UINT64_MAX, UINT64_MAX, UINT64_MAX}), 0x408f276d, 0x41c83b0e, 0xa20bc7c6,
                  0x6d5451fd);
  EXPECT_ELEMENTS(block({0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88}), 0xd16cfe09,
                  0x94fdcceb, 0x5001e420, 0x24126ea1);
}

TEST(Random, DrawsFollowFromTheBitsAsTheManualSays) {
  constexpr int count = 4001;
  const Array<std::uint64_t> raw = Generator(7, 3).bits({2 * count});
  const std::vector<std::uint64_t> bits = raw.to_vector();
  const std::vector<std::uint32_t> words = reinterpret<std::uint32_t>(raw).to_vector();
  const auto singles = Generator(7, 3).uniform<float>({count}).to_vector();
  const auto doubles = Generator(7, 3).uniform({count}).to_vector();
  const auto coins = Generator(7, 3).bernoulli(0.3, {count}).to_vector();
  const auto normals = Generator(7, 3).normal<float>({count}).to_vector();
  constexpr std::uint64_t span = 0xc000000000000001;
  const auto integers = Generator(7, 3).integers<std::uint64_t>(5, span + 5, {count}).to_vector();
  __extension__ using Wide = unsigned __int128;
  for (std::size_t i = 0; i < count; ++i) {
    ASSERT_EQ(singles[i], std::ldexp(words[i] >> 8, -24));
    ASSERT_EQ(doubles[i], std::ldexp(bits[i] >> 11, -53));
    ASSERT_EQ(coins[i], doubles[i] < 0.3);
    ASSERT_TRUE(integers[i] ==
                5 + ((Wide{bits[2 * i + 1]} * span + (Wide{bits[2 * i]} * span >> 64)) >> 64));
    if (i % 2 == 0) continue;
    const double unit = std::fma(static_cast<float>(words[i - 1]), 0x1.fffffep-33F, 0x1p-33F);
    ASSERT_NEAR(std::hypot(normals[i - 1], normals[i]) / std::sqrt(-2 * std::log(unit)), 1, 4e-7);
  }
}

TEST(Random, DistributionsFit) {
  constexpr int count = 100000;
  Generator generator(11);
  EXPECT_LT(misfit(generator.uniform<float>({count}), flat), 2.3);
  EXPECT_LT(misfit(generator.uniform<float16>({count}), flat), 2.3);
  EXPECT_LT(misfit(generator.uniform(-1, 3, {count}), [](double x) { return (x + 1) / 4; }), 2.3);
  EXPECT_LT(misfit(generator.normal(5, 2, {count}), [](double x) { return bell((x - 5) / 2); }),
            2.3);
  const Array<float> pairs = generator.normal<float>({count, 2});
  for (const int side : {0, 1}) EXPECT_LT(misfit(eval(pairs(all(), side)), bell), 2.3);
  EXPECT_LT(misfit(eval(sum(pairs, 1) / std::numbers::sqrt2), bell), 2.3);
  for (const std::int64_t hits :
       bincount(generator.integers<std::int8_t>(-2, 3, {count}) + 2).to_vector())
    EXPECT_NEAR(hits, count / 5.0, 600);
}

TEST(Random, NoDrawReachesTheUpperEnd) {
  Generator generator(1);
  const Array<bfloat16> coarse = generator.uniform<bfloat16>({20000});
  EXPECT_LT(max(coarse).item(), 1);
  EXPECT_GT(min(coarse).item(), 0);
  EXPECT_ELEMENTS(unique(generator.uniform<bfloat16>(-1.02, -1, {1000})), -1.015625, -1.0078125);
  EXPECT_GE(min(cast<double>(generator.uniform<float>(0.7, 0.7000002, {1000}))).item(), 0.7);
  EXPECT_TRUE(all_equal(generator.uniform<float>(1, 1 + 0x1p-23, {1000}), 1));
  EXPECT_EQ(distinct(generator.integers<std::uint8_t>(0, 256, {9000})), 256);
  EXPECT_FALSE(any(generator.bernoulli(0, {1000})).item());
  EXPECT_TRUE(all(generator.bernoulli(1, {1000})).item());
}

// Running Philox backwards gives these states, whose next blocks are all zeros and all ones.
TEST(Random, ExtremeWordsGiveOrdinaryDraws) {
  const random::State zero{0, 0xd9f19ce4d942a9da, 0x58dd724a86d9ccce};
  const random::State ones{0, 0x97e2d350ba2ca899, 0x4f07c0052c4aee5d};
  EXPECT_ELEMENTS(Generator(zero).bits({2}), 0, 0);
  EXPECT_ELEMENTS(Generator(ones).bits({2}), UINT64_MAX, UINT64_MAX);
  EXPECT_EQ(Generator(ones).uniform({}).item(), 1 - 0x1p-53);
  EXPECT_EQ(Generator(ones).integers(10, {}).item(), 9);
  for (const random::State& state : {zero, ones})
    EXPECT_LT(norm(Generator(state).normal({2})).item(), 8.6);
  EXPECT_EQ(Generator(ones).uniform<float>({}).item(), 1 - 0x1p-24);
  EXPECT_NEAR(norm(Generator(zero).normal<float>({2})).item(), std::sqrt(66 * std::numbers::ln2),
              1e-5);
  EXPECT_NEAR(norm(Generator(ones).normal<float>({2})).item(), std::sqrt(0x1p-23), 1e-9);
}

TEST(Random, StateIsSavedAndStreamsDiffer) {
  Generator generator(42);
  const std::vector<double> first = generator.normal({5}).to_vector();
  const random::State saved = generator.state();
  const std::vector<double> second = generator.normal({5}).to_vector();
  EXPECT_NE(first, second);
  EXPECT_EQ(Generator(saved).normal({5}).to_vector(), second);
  generator.set_state({42});
  EXPECT_EQ(generator.normal({5}).to_vector(), first);
  EXPECT_EQ(
      distinct(eval(concatenate(std::vector{Generator(1, 0).bits({99}), Generator(1, 1).bits({99}),
                                            Generator(2, 0).bits({99})}))),
      297);
  EXPECT_EQ(Generator(1).normal<float>({99999}).to_vector(),
            Generator(1, cpu()).normal<float>({99999}).to_vector());
}

TEST(Random, BadArgumentsDrawNothing) {
  Generator generator(1);
  EXPECT_REFUSED(generator.integers(3, 3, {1}), Error, "at least one number");
  EXPECT_REFUSED(generator.integers<std::uint8_t>(0, 257, {1}), Error, "range of uint8");
  EXPECT_REFUSED(generator.uniform(1, 0, {1}), Error, "must ascend");
  EXPECT_REFUSED(generator.uniform<float16>(0, 1e6, {1}), Error, "finite in float16");
  EXPECT_REFUSED(generator.normal(0, -1, {1}), Error, "deviation");
  EXPECT_REFUSED(generator.bernoulli(NAN, {1}), Error, "probability");
  EXPECT_REFUSED(generator.permutation(-1), ShapeError, "-1");
  EXPECT_REFUSED(generator.shuffle(broadcast_to(ones({1}), {4})), ShapeError, "shuffle");
  EXPECT_EQ(generator.normal({0, 3}).shape(), (Shape{0, 3}));
  EXPECT_EQ(generator.state(), random::State{1});
  const auto wraps = kernel([](Item, random::Source r) { r.integers<std::uint8_t>(250, 300); });
  EXPECT_REFUSED(wraps.launch({1}, generator), TraceError, "299 is outside");
}

TEST(Random, EveryOrderIsAsLikely) {
  Generator generator(9);
  std::map<std::vector<std::int64_t>, int> seen;
  for (int i = 0; i < 600; ++i) ++seen[generator.permutation(3).to_vector()];
  EXPECT_EQ(seen.size(), 6);
  for (const auto& entry : seen) EXPECT_NEAR(entry.second, 100, 40);

  Array<int> rows = counted<int>({300, 2});
  generator.shuffle(rows);
  EXPECT_FALSE(std::ranges::is_sorted(rows.to_vector()));
  EXPECT_TRUE(all_equal(diff(rows), 1));
  EXPECT_EQ(sort(rows, none).to_vector(), counted<int>({600}).to_vector());
}

TEST(Random, LaunchesDrawAfreshAndReseedingRepeatsThem) {
  const auto draw = kernel(
      [](Item it, Ref<double> out, random::Source r) { out(it.index(0)) = r.uniform<double>(); });
  const auto ten_launches = [&](Device where) {
    Generator generator(4, where);
    Array<double> out = zeros({10, 1000}, where);
    for (int i = 0; i < 10; ++i) {
      draw.launch({1000}, out(i), generator);
      out(i) *= 1;
    }
    return out;
  };
  const Array<double> draws = ten_launches(default_device());
  EXPECT_EQ(distinct(draws), 10000);
  EXPECT_LT(misfit(draws, flat), 2.3);
  EXPECT_EQ(ten_launches(default_device()).to_vector(), draws.to_vector());
  EXPECT_EQ(ten_launches(cpu()).to_vector(), draws.to_vector());
}

TEST(Random, EachCallInAKernelIsANewDraw) {
  const auto helper = [](random::Source copy) { return copy.bits(); };
  const auto draw = kernel([&](auto it, auto out, auto r) {
    loop(0, 4, [&](Index k) { out(it.index(0), it.index(1), k) = helper(r); });
  });
  Generator generator(8);
  Array<std::uint64_t> out = empty<std::uint64_t>({2, 16, 48, 4});
  EXPECT_THAT(draw.source("sm_90", out(0), generator), ::testing::HasSubstr("0xd2511f53"));
  EXPECT_EQ(generator.state().position, 0);
  draw.launch({16, 48}, out(0), generator);
  draw.launch({16, 48}, {4, 8}, out(1), generator);
  EXPECT_EQ(distinct(out), out.size());
}

TEST(Random, KernelsHaveEachDistribution) {
  constexpr int count = 20000;
  Array<float> out = empty<float>({5, count});
  Generator generator(6);
  kernel([](Item it, Ref<float> x, random::Source r, Val<int> top) {
    const Index i = it.index(0);
    x(0, i) = r.normal<float>();
    x(1, i) = cast<float>(r.normal());
    x(2, i) = r.uniform<float16>();
    x(3, i) = cast<float>(r.integers(-1, top));
    x(4, i) = r.bernoulli(0.25);
  }).launch({count}, out, generator, 2);
  for (const int row : {0, 1}) EXPECT_LT(misfit(eval(out(row)), bell), 2.3);
  EXPECT_LT(misfit(eval(out(2)), flat), 2.3);
  EXPECT_ELEMENTS(unique(out(3)), -1, 0, 1);
  EXPECT_NEAR(mean(out(4)).item(), 0.25, 0.015);
}

}  // namespace
}  // namespace test
