// Sums in bins at the sizes where each device changes its method, and traced histograms.
#include <cmath>
#include <random>

#include "support.hpp"

namespace {

using namespace test;

TEST(Bins, SumsMatchAPlainLoop) {
  std::mt19937 random(3);
  // Rows, their width, and bins. The sums are whole numbers, so they are exact in any order.
  for (const auto& [rows, width, bins] : std::vector<std::array<int, 3>>{
           {70001, 1, 1000}, {5000, 1, 2049}, {9001, 11, 150}, {300, 1, 8193}, {1, 3, 1}}) {
    const auto segments = listed(rows, [&, last = bins](int) { return int(random() % last); });
    const auto values =
        listed(std::int64_t{rows} * width, [&](int) { return double(random() % 999) - 499; });
    std::vector<double> expected(static_cast<std::size_t>(bins) * width);
    for (int i = 0; i < rows * width; ++i)
      expected[segments[i / width] * width + i % width] += values[i];
    EXPECT_EQ(segment_sum(array(values, {rows, width}), array(segments), bins).to_vector(),
              expected)
        << rows << " rows of " << width;
  }
}

TEST(Bins, KeepTheirOwnScaleAndTheirOwnInfinities) {
  constexpr int count = 6000;
  const double inf = INFINITY, terms[] = {0x1p-1070, 0x1p1000, 0.1, 1, 1, 1};
  auto values = listed(count, [&](int i) { return terms[i % 6]; });
  values[3] = values[4] = inf;
  values[count - 2] = -inf;
  values[5] = NAN;
  const auto sums = segment_sum(array(values), arange<int>(count) % 6, 6).to_vector();
  EXPECT_THAT(
      sums, testing::ElementsAre(1000 * terms[0], 1000 * terms[1], testing::DoubleNear(100, 2e-12),
                                 inf, testing::IsNan(), testing::IsNan()));
  // A plain loop, as the CPU has, is 100 roundings off.
  if (!default_device().is_cpu()) {
    EXPECT_DOUBLE_EQ(sums[2], 100);
  }
}

TEST(Bins, AHistogramFindsItsRangeInATrace) {
  constexpr int count = 300, bins = 37;
  const auto both = [](const Array<double>& x) {
    auto [counts, edges] = histogram(x, bins);
    return std::pair(std::move(counts), std::move(edges));
  };
  const auto traced = jit(both);
  // The values are `first + i * step`: in wide bins, in bins that are narrower than the gaps
  // between doubles, with a subnormal width, and all equal.
  for (const auto& [first, step] : std::vector<std::pair<double, double>>{
           {-3.7, 0.1}, {1, 0x1p-57}, {-1, 0x1p-54}, {0, 0x1p-1074}, {2, 0}, {1e300, 0}}) {
    const auto values = listed(count, [a = first, b = step](int i) { return a + i * b; });
    const auto [counts, edges] = traced(array(values));
    const std::vector<double> found = edges.to_vector();
    std::vector<std::int64_t> expected(bins);
    for (const double x : values)
      ++expected.at(std::upper_bound(found.begin(), found.end() - 1, x) - found.begin() - 1);
    EXPECT_EQ(counts.to_vector(), expected) << "from " << first;
    const auto untraced = both(array(values));
    EXPECT_EQ(untraced.first.to_vector(), expected) << "from " << first;
    EXPECT_EQ(untraced.second.to_vector(), found) << "from " << first;
  }
  for (const double bad : {NAN, INFINITY}) {
    Array<double> x = zeros({count});
    x(7) = bad;
    EXPECT_REFUSED(traced(x).first.to_vector(), IndexError, "the range is not finite");
    EXPECT_REFUSED(traced(x).second.to_vector(), IndexError, "the range is not finite");
  }
}

TEST(Bins, AHistogramHasSlopesByItsWeights) {
  const Array<double> x = array<double>({0, 3, 1, 4});
  const auto loss = [&](const Array<double>& w) { return sum(square(histogram(x, 2, w).counts)); };
  EXPECT_ELEMENTS(grad(loss)(array<double>({1, 2, 3, 4})), 8, 12, 8, 12);
}

}  // namespace
