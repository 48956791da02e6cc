// Shapes large enough to cross the edges of the blocks, tiles and batches that the CPU works in.
#include <cmath>

#include "support.hpp"

namespace {

using namespace weft;
using Position = std::int64_t;

/// Small integers, whose sums are exact in any order.
float whole(Position i) { return static_cast<float>(i * i % 1009 % 7 - 3); }

template <class T = float>
Array<T> wholes(const Shape& shape) {
  Array<T> result = empty<T>(shape);
  std::vector<T> values(result.size());
  for (Position i = 0; i < result.size(); ++i) values[i] = static_cast<T>(whole(i));
  ravel(result) = array(values);
  return result;
}

template <class T, class Expected>
void expect_each(const Array<T>& result, const Expected& expected) {
  const std::vector<T> values = result.to_vector();
  for (Position i = 0; i < result.size(); ++i) ASSERT_EQ(values[i], expected(i)) << "at " << i;
}

TEST(Blocking, TransposesWithARoundStride) {
  const Array<float> a = wholes({2, 150, 256});
  const auto turned = [](Position i) {
    return whole(i / (150 * 250) * 150 * 256 + i % 150 * 256 + i / 150 % 250);
  };
  const auto view = permute(a(all(), all(), range(250)), {0, 2, 1});
  expect_each(eval(view), turned);
  expect_each(eval(view + wholes({2, 250, 150})), [&](Position i) { return turned(i) + whole(i); });
}

TEST(Blocking, InterleavesShortRows) {
  for (const Position width : {2, 3, 4, 7}) {
    const Array<float> a = wholes({width, 301});
    const auto turned = [&](Position i) { return whole(i % width * 301 + i / width); };
    expect_each(eval(transpose(a)), turned);
    expect_each(eval(2 * transpose(a)), [&](Position i) { return 2 * turned(i); });
  }
}

TEST(Blocking, SumsTakeEachTermOnce) {
  for (const auto& [rows, columns] : {std::pair{3, 4999}, {611, 7}, {45, 530}}) {
    const Array<float> a = wholes({rows, columns});
    std::vector<float> down(columns), across(rows);
    for (Position i = 0; i < a.size(); ++i) {
      down[i % columns] += whole(i);
      across[i / columns] += whole(i);
    }
    EXPECT_EQ(sum(a, 0).to_vector(), down);
    EXPECT_EQ(sum(a, 1).to_vector(), across);
  }
}

TEST(Blocking, ConvolvesManyChannels) {
  constexpr Position channels = 13, outputs = 70, edge = 11, side = 6, area = side * side;
  const Array<float> y =
      nn::conv(wholes({3, 2 * channels, edge, edge}), wholes({2 * outputs, channels, 3, 3}),
               {.stride = 2, .padding = 1, .groups = 2});
  std::vector<float> expected(y.size());
  for (Position i = 0; i < y.size(); ++i) {
    for (Position tap = 0; tap < channels * 9; ++tap) {
      const Position row = i % area / side * 2 + tap % 9 / 3 - 1,
                     column = i % side * 2 + tap % 3 - 1;
      if (std::min(row, column) < 0 || std::max(row, column) >= edge) continue;
      expected[i] +=
          whole(((i / area / outputs * channels + tap / 9) * edge + row) * edge + column) *
          whole(i / area % (2 * outputs) * channels * 9 + tap);
    }
  }
  EXPECT_THAT(y.to_vector(), testing::Pointwise(testing::FloatNear(0.01F), expected));
}

template <class T>
void expect_lu(const Shape& shape, double tolerance) {
  const Array<T> a = weft::random::Generator(1).normal<T>(shape);
  const auto [p, l, u] = linalg::lu(a);
  EXPECT_LE(max(abs(l)).item(), 1);
  EXPECT_LT(max(abs(matmul(p, matmul(l, u)) - a)).item(), tolerance);
}

TEST(Blocking, FactorsLargeMatrices) {
  expect_lu<float>({241, 241}, 1e-3);
  expect_lu<double>({3, 205, 205}, 1e-11);
}

TEST(Blocking, TheCpuDividesByASubnormalPivot) {
  Array<float> a = eye<float>(200).to(cpu());
  a(5, 5) = 0x1p-130F;
  EXPECT_NEAR(linalg::slogdet(a).logabsdet.item(), -130 * std::log(2), 1e-4);
}

TEST(Blocking, FindsALargeMatrixSingular) {
  Array<float> a = weft::random::Generator(1).normal<float>({205, 205});
  a(all(), 130) = 0;
  EXPECT_EQ(linalg::slogdet(a).sign.item(), 0);
  EXPECT_THROW(static_cast<void>(linalg::solve(a, ones<float>({205})).to_vector()), LinalgError);
}

}  // namespace
