// Gathers, scatters and masks: structs, fusion, overlap and bad input.
#include <thread>

#include "support.hpp"

namespace test {
namespace {

struct Grain {
  double mass;
  std::int16_t kind;
};

/// Runs the statement, and waits.
#define EXPECT_BAD_INDEX(statement, text) \
  EXPECT_REFUSED((static_cast<void>(statement), synchronize()), IndexError, text)

TEST(Indexing, GathersFuseIntoOneLaunch) {
  const Array<float> x = counted<float>({10});
  const auto at = array<int>({-1, 0, 3, 3});
  Array<float> r = empty<float>({4});
  EXPECT_EQ(added(&Counters::launches, [&] { r = 2 * take(x + 1, take(at, 3 - abs(at))) + 1; }), 1);
  EXPECT_ELEMENTS(r, 9, 9, 21, 21);
  EXPECT_EQ(sum(take(x, at)).item(), 15);
}

TEST(Indexing, OnlyTakeCountsFromTheEnd) {
  Array<int> x = counted<int>({3}, {default_device(), Memory::pinned});
  const std::span<const int> elements(x.data(), 3);  // which no mark hides
  const auto last = array<int>({-1});
  EXPECT_ELEMENTS(take(x, last), 2);
  EXPECT_BAD_INDEX(eval(take_along_axis(x, last)), "take_along_axis: index -1 is outside axis 0");
  EXPECT_BAD_INDEX(scatter(x, last, 7), "Only take");
  EXPECT_BAD_INDEX(scatter_add(x, last, 7, 0), "scatter_add: index -1");
  EXPECT_THAT(std::vector(elements.begin(), elements.end()), testing::ElementsAre(0, 1, 2));
}

TEST(Indexing, AnIndexIsCheckedEvenIfNoMemoryIsRead) {
  const auto beyond = array<std::uint64_t>({UINT64_MAX});
  EXPECT_BAD_INDEX(eval(take(broadcast_to(ones<float>({1}), {5}), beyond)), "or beyond");
  EXPECT_BAD_INDEX(sum(take(ones<float>({1}), array<int>({1}))), "index 1 is outside");
  EXPECT_REFUSED(take(zeros<float>({0}), beyond), IndexError, "is empty");
  EXPECT_EQ(sum(ones<float>({3})).item(), 3);
}

TEST(Indexing, TheLastValueForAnElementStays) {
  constexpr int count = 20000;
  Array<Grain> cells = zeros<Grain>({3});
  Array<Grain> values = empty<Grain>({count});
  field(values, &Grain::mass) = counted<double>({count});
  field(values, &Grain::kind) = counted<std::int16_t>({count});
  scatter(cells, counted<int>({count}) % 2, values, 0);
  EXPECT_ELEMENTS(field(cells, &Grain::mass), count - 2, count - 1, 0);
  EXPECT_ELEMENTS(field(cells, &Grain::kind), count - 2, count - 1, 0);
}

TEST(Indexing, OperandsMayOverlapTheDestination) {
  constexpr int count = 5000;
  const Array<int> backward = flip(counted<int>({count}));
  Array<int> x = backward;
  scatter(x, x, x);
  EXPECT_EQ(x.to_vector(), counted<int>({count}).to_vector());
  scatter_add(x, backward, x);
  EXPECT_TRUE(all_equal(x, count - 1));
  x = backward;
  x = take(x, x);
  EXPECT_EQ(x.to_vector(), counted<int>({count}).to_vector());
}

TEST(Indexing, ManyAdditionsToFewElements) {
  const Array<int> bins = counted<int>({60000}) % 3;
  Array<float> sums = ones<float>({3});
  scatter_add(sums, bins, 0.5);
  EXPECT_TRUE(all_equal(sums, 10001));
  Array<std::uint8_t> bytes = zeros<std::uint8_t>({7});
  scatter_add(bytes(range(1, none, 2)), bins(range(900)), 1);
  EXPECT_ELEMENTS(bytes, 0, 44, 0, 44, 0, 44, 0);
}

TEST(Indexing, ValuesThatTieForAnExtremumShareItsDerivative) {
  const auto at = array<int>({0, 0, 1, 1, 2});
  const auto total = [&](const Array<double>& values) {
    Array<double> best = ones({4});
    repeat_n(2, [&] { scatter_max(best, at, sqrt(values)); });
    return sum(best);
  };
  // The second pass ties with the first. The infinite slope at 0 belongs to a value that lost.
  EXPECT_THAT(grad(total)(array({4.0, 4.0, 16.0, 4.0, 0.0})).to_vector(),
              ::testing::Pointwise(::testing::DoubleEq(), {0.125, 0.125, 0.125, 0.0, 0.0}));
}

TEST(Indexing, ALoopKeepsTheExtremaOfItsHistory) {
  const auto run = jit([](Array<float>& u, Array<float>& lowest) {
    for_n(40, [&](auto k) {
      u = roll(u, 1, 0) + 1;
      scatter_min(lowest, eval(k % 2), u, 0);
    });
  });
  Array<float> u = zeros<float>({4096}), lowest = full<float>({2, 4096}, 100);
  run(u, lowest);
  EXPECT_TRUE(all_equal(lowest(0), 1));
  EXPECT_TRUE(all_equal(lowest(1), 2));
  EXPECT_REFUSED((scatter_max(u, {4096}, 1), u.to_vector()), IndexError, "scatter_max: index 4096");
}

TEST(Indexing, Masks) {
  Array<int> x = counted<int>({2, 3});
  EXPECT_ELEMENTS(extract(x % 2, 10 * x), 10, 30, 50);
  const std::vector<Array<std::int64_t>> at = nonzero(x > 1);
  ASSERT_EQ(at.size(), 2);
  EXPECT_ELEMENTS(at[0], 0, 1, 1, 1);
  EXPECT_ELEMENTS(at[1], 2, 0, 1, 2);
  EXPECT_ELEMENTS(argwhere(x == 4), 1, 1);
  EXPECT_ELEMENTS(flatnonzero(x % 4 == 0), 0, 4);
  EXPECT_ELEMENTS(compress(array<bool>({true, false, true}), x, 1), 0, 2, 3, 5);
  putmask(x, x > 3, -1);
  place(x, x < 1, flip(x(0)));
  EXPECT_ELEMENTS(x, 2, 1, 2, 3, 1, 0);
  put_along_axis(x, argmax(x, 1, keepdims), 9);
  add_along_axis(x, argmin(x, 0, keepdims), 10, 0);
  EXPECT_ELEMENTS(x, 19, 11, 2, 9, 1, 10);
}

TEST(Indexing, AMaskOfALowerRankIsRefused) {
  Array<int> x = counted<int>({3, 3});
  const auto rows = array<bool>({true, false, false});
  EXPECT_REFUSED(extract(rows, x), ShapeError, "compress(mask, x, 0)");
  EXPECT_REFUSED(place(x, rows, -1), ShapeError, "needs the rank");
  EXPECT_REFUSED(putmask(x, rows, -1), ShapeError, "needs the rank");
  EXPECT_ELEMENTS(extract(rows(all(), newaxis), x), 0, 1, 2);
  EXPECT_ELEMENTS(extract(ravel(x) > 6, x), 7, 8);
}

TEST(Indexing, ListsIntegersAndFlatPositionsInAnyView) {
  Array<int> x = zeros<int>({2, 3});
  scatter(transpose(x), {1, 4}, array<int>({5, 6}));
  scatter_add(x(all(), range(2)), 3, 7);
  EXPECT_ELEMENTS(x, 0, 0, 6, 5, 7, 0);
  EXPECT_ELEMENTS(take(x, {2, -2}), 6, 7);
  EXPECT_EQ(take(x, 1, 1).shape(), Shape{2});
  EXPECT_BAD_INDEX(eval(take(x, 6)), "index 6");
}

TEST(Indexing, OnTheCpuEachThreadHearsOfItsOwnFaults) {
  const auto faults_with = [](int index) {
    const Array<float> x = ones<float>({4}, cpu());
    const Array<int> at = full({20000}, index, cpu());
    int faults = 0;
    for (int i = 0; i < 1000; ++i) {
      try {
        static_cast<void>(eval(take(x, at)));
      } catch (const IndexError&) {
        ++faults;
      }
    }
    return faults;
  };
  std::thread innocent([&] { EXPECT_EQ(faults_with(3), 0); });
  EXPECT_EQ(faults_with(4), 1000);
  innocent.join();
}

TEST(Indexing, MasksTakeStructs) {
  Array<Grain> all = array<Grain>({{1, 0}, {2, 1}, {3, 1}});
  EXPECT_ELEMENTS(field(extract(field(all, &Grain::kind), all), &Grain::mass), 2, 3);
  putmask(all, field(all, &Grain::mass) > 2, Grain{7, 7});
  EXPECT_ELEMENTS(field(take(all, array<int>({2, 0})), &Grain::kind), 7, 0);
  EXPECT_ELEMENTS(field(append(repeat(all, array<int>({0, 2, 0})), Grain{5, 5}), &Grain::mass), 2,
                  2, 5);
}

TEST(Indexing, BadShapesAndPlacesChangeNothing) {
  Array<int> x = counted<int>({2, 3});
  const auto at = array<int>({0, 1});
  EXPECT_REFUSED(scatter(x, at, ones<int>({3}), 1), ShapeError, "scatter");
  EXPECT_REFUSED(scatter(x, at, 1, 2), ShapeError, "scatter");
  EXPECT_REFUSED(scatter(broadcast_to(x, {2, 2, 3}), at, 1, 0), ShapeError, "may share memory");
  EXPECT_REFUSED(scatter(x, at.to(other_device()), 1, 0), PlaceError, "scatter");
  EXPECT_REFUSED(put_along_axis(x, at, 1), ShapeError, "Did you mean scatter?");
  EXPECT_REFUSED(take_along_axis(x, at), ShapeError, "Did you mean take?");
  EXPECT_REFUSED(place(x, x > 2, at), ShapeError, "chooses 3 elements, and there are 2");
  EXPECT_REFUSED(extract(at, x), ShapeError, "extract");
  EXPECT_REFUSED(compress(at, x, 1), ShapeError, "as long as axis 1");
  EXPECT_REFUSED(nonzero(x(0, 0)), ShapeError, "0-d");
  EXPECT_ELEMENTS(x, 0, 1, 2, 3, 4, 5);
}

}  // namespace
}  // namespace test
