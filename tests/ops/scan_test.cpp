// Scans: types, the user's own operations, and the same bits at each run.
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

/// x -> scale * x + shift, in wrapping integers. Composing these does not commute.
template <class T>
struct Affine {
  T scale, shift;
  bool operator==(const Affine&) const = default;
};
const auto compose = [](auto f, auto g) {
  return decltype(f){f.scale * g.scale, f.shift * g.scale + g.shift};
};

TEST(Scan, BoolAndNarrowIntegersSumIn64Bits) {
  const Array<std::int64_t> counts = cumsum(array<bool>({true, true, false, true}));
  EXPECT_ELEMENTS(counts, 1, 2, 2, 3);
  const auto bytes = array<std::uint8_t>({200, 100, 1});
  static_assert(std::is_same_v<decltype(cumsum(bytes)), Array<std::uint64_t>>);
  EXPECT_ELEMENTS(cumsum(bytes), 200, 300, 301);
  EXPECT_ELEMENTS(cumsum<std::uint8_t>(bytes), 200, 44, 45);
}

TEST(Scan, AxesAndExclusiveForms) {
  const auto x = array<int>({{3, 1, 2}, {0, 5, 4}});
  EXPECT_EQ(cumsum(x).shape(), Shape{6});
  EXPECT_ELEMENTS(cumsum(x, 0), 3, 1, 2, 3, 6, 6);
  EXPECT_ELEMENTS(cumsum(x, exclusive), 0, 3, 4, 6, 6, 11);
  EXPECT_ELEMENTS(cumprod(x, -1, exclusive), 1, 3, 3, 1, 0, 0);
  EXPECT_ELEMENTS(cummin(x, 1), 3, 1, 1, 0, 0, 0);
  EXPECT_ELEMENTS(cummax(x, 1, exclusive), INT32_MIN, 3, 3, INT32_MIN, 0, 5);
  EXPECT_ELEMENTS(nancumsum<double>(array<float>({1, NAN, 2})), 1, 1, 3);
  EXPECT_ELEMENTS(nancumprod(array<float>({NAN, 2, 3}), 0, exclusive), 1, 1, 2);
  EXPECT_REFUSED(cumsum(x, 2), ShapeError, "cumsum");
}

TEST(Scan, FloatsAreRoundedOnceAndComeOutTheSameEachTime) {
  constexpr int count = 300000;
  const Array<float> terms = random::Generator(1).uniform<float>({count});
  const std::vector<float> first = cumsum(terms).to_vector();
  std::vector<float> exact = terms.to_vector();
  double total = 0;  // exact, as the terms have 24 bits
  for (float& term : exact) term = static_cast<float>(total += term);
  EXPECT_TRUE(first == exact);

  const Array<double> wide = random::Generator(2).normal({count});
  const std::vector<double> once = cumsum(wide).to_vector();
  for (int run = 0; run < 5; ++run) EXPECT_TRUE(cumsum(wide).to_vector() == once);
}

TEST(Scan, KeepsTheOrderOfAnOperationThatDoesNotCommute) {
  using Map = Affine<std::uint32_t>;
  const Map start{3, 7};
  for (const Shape& shape : {Shape{1, 300000}, Shape{700, 40}, Shape{5000, 3}}) {
    std::vector<Map> maps(detail::count_of(shape));
    for (std::uint32_t i = 0; i < maps.size(); ++i) maps[i] = {2 * i + 1, i * i};
    for (const int axis : {0, 1}) {
      std::vector<Map> before = maps, through = maps;
      const std::int64_t gap = axis == 0 ? shape[1] : 1;
      for (std::int64_t i = 0; i < std::ssize(maps); ++i) {
        before[i] = i / gap % shape[axis] == 0 ? start : through[i - gap];
        through[i] = compose(before[i], maps[i]);
      }
      EXPECT_TRUE(scan(array(maps, shape), start, compose, axis).to_vector() == through) << shape;
      EXPECT_TRUE(scan(array(maps, shape), start, compose, axis, exclusive).to_vector() == before)
          << shape;
    }
  }
}

TEST(Scan, TakesMixedAndLargeStructs) {
  struct Best {
    float value;
    std::int8_t tag;
  };
  const auto better = [](const Val<Best>& a, const Val<Best>& b) {
    return where(field(b, &Best::value) > field(a, &Best::value), b, a);
  };
  EXPECT_ELEMENTS(
      field(scan(array<Best>({{1, 1}, {3, 2}, {3, 3}, {4, 4}}), Best{2, 0}, better), &Best::tag), 0,
      2, 2, 4);

  using Wide = std::array<double, 20>;
  const auto add = [](Val<Wide> a, const Val<Wide>& b) {
    for (int i = 0; i < 20; ++i) field(a, i) += field(b, i);
    return a;
  };
  const Array<Wide> totals = scan(reinterpret<Wide>(ones<double>({20 * 3000})), Wide{}, add);
  EXPECT_EQ(field(totals, 19).to_vector(), (counted<double>({3000}) + 1).to_vector());
}

TEST(Scan, AShortRowIsTakenInOrder) {
  EXPECT_ELEMENTS(cumprod(array<double>({0, 1e200, 1e200, 1, 1})), 0, 0, 0, 0, 0);
  EXPECT_ELEMENTS(cumsum(array<double>({-1e308, 1e308, 1e308, 0, 0})), -1e308, 0, 1e308, 1e308,
                  1e308);
}

TEST(Scan, AFormulaIsFusedAndAScalarCompilesNothing) {
  const Array<float> x = counted<float>({100});
  const auto discounted = [&](float start) { return scan(2 * x + 1, start, std::plus()); };
  EXPECT_EQ(added(&Counters::launches, [&] { EXPECT_EQ(discounted(0)(-1).item(), 10000); }), 1);
  EXPECT_EQ(added(&Counters::compiles, [&] { EXPECT_EQ(discounted(5)(-1).item(), 10005); }), 0);
}

}  // namespace
}  // namespace test
