// A sum of 16-bit floats must not stall, as bfloat16 does at 256 and float16 at 2048. Each test
// adds 3,072 ones, a total that both types hold exactly.
#include "support.hpp"

namespace test::half_sums {
namespace {

constexpr int count = 3072;

template <class A>
std::vector<float> floats_of(const A& a) {
  return eval(cast<float>(a)).to_vector();
}
#define EXPECT_TOTALS(a, ...) EXPECT_THAT(floats_of(a), testing::ElementsAre(__VA_ARGS__))

using Halves = Array<bfloat16>;

template <class T>
void check_scatter_add() {
  const Array<int> first = zeros<int>({count});
  const Array<T> terms = ones<T>({count});
  const auto add = [&](Array<T>& sums) { scatter_add(sums, first, terms, 0); };
  // A destination that is far larger than the values takes another way.
  for (const int size : {2, 20 * count}) {
    Array<T> sums = full({size}, T(1024)), traced = sums;
    add(sums);
    jit(add)(traced);
    EXPECT_TOTALS(sums(range(0, 2)), 1024 + count, 1024);
    EXPECT_EQ(floats_of(traced), floats_of(sums));
  }
}

TEST(HalfSums, OfScatters) {
  check_scatter_add<bfloat16>();
  check_scatter_add<float16>();
}

TEST(HalfSums, OfBinsScansAndProducts) {
  const Halves terms = ones<bfloat16>({count});
  const Array<int> first = zeros<int>({count});
  EXPECT_TOTALS(bincount(first, terms), count);
  EXPECT_TOTALS(segment_sum(terms, first, 1), count);
  EXPECT_TOTALS(cumsum(terms)(-1), count);
  EXPECT_TOTALS(sparse::Csr<bfloat16>(terms, first, first, {1, 1}).data(), count);
  const sparse::Csr<bfloat16> column(reshape(terms, {count, 1}));
  EXPECT_TOTALS(matmul(terms, column), count);
  EXPECT_TOTALS(sum(column, 0), count);
  EXPECT_TOTALS(grad([&](const Halves& v) { return sum(matmul(column, v)); })(ones<bfloat16>({1})),
                count);
}

TEST(HalfSums, OfGradientsThroughCopies) {
  const auto slope = [](const auto& copies) {
    return grad([&](const Halves& v) { return sum(copies(v)); })(ones<bfloat16>({1}));
  };
  const Halves terms = ones<bfloat16>({count});
  EXPECT_TOTALS(slope([](const Halves& v) { return take(v, zeros<int>({count})); }), count);
  EXPECT_TOTALS(slope([&](const Halves& v) { return v * terms; }), count);
  EXPECT_TOTALS(slope([](const Halves& v) {
                  return pad(v, {0, count - 1}, PadMode::edge);
                }),
                count);
  EXPECT_TOTALS(slope([](const Halves& v) { return cummax(pad(v, {0, count - 1})); }), count);
  EXPECT_TOTALS(slope([](const Halves& v) { return cumsum(pad(v, {0, count - 1})); }), count);
  EXPECT_TOTALS(slope([&](const Halves& v) {
                  return nn::conv(reshape(terms, {1, 1, count}), reshape(v, {1, 1, 1}));
                }),
                count);
  // The middle element is the largest of 384 overlapping windows.
  EXPECT_TOTALS(slope([](const Halves& v) {
                  return nn::max_pool(reshape(pad(v, {383, 383}), {1, 1, -1}), 384, {.stride = 1});
                }),
                384);
}

template <class T>
struct Layer {
  T weight, bias;
};

TEST(HalfSums, OfGradientsByAWeightThatIsUsedOften) {
  const auto in_loop = [](const Halves& w) {
    Array<float> total = zeros<float>({1});
    repeat_n(count, [&] { total += w; });
    return sum(total);
  };
  EXPECT_TOTALS(grad(in_loop)(ones<bfloat16>({1})), count);
  const auto written_out = [](const Halves& w) {
    Array<float> total = zeros<float>({1});
    for (int i = 0; i < 320; ++i) total += w;
    return sum(total);
  };
  EXPECT_TOTALS(grad(written_out)(ones<bfloat16>({1})), 320);
  const auto updated = [](Halves w) {
    Array<float> total = zeros<float>({1});
    repeat_n(count, [&] { total += w(0), w(1) = 0, w *= 1; });
    return sum(total);
  };
  EXPECT_TOTALS(grad(updated)(ones<bfloat16>({2})), count, 0);
  const auto of_fields = [](const Array<Layer<bfloat16>>& layer) {
    Array<float> total = zeros<float>({1});
    repeat_n(count, [&] { total += field(layer, &Layer<bfloat16>::bias); });
    return sum(total);
  };
  const Array<Layer<bfloat16>> layer = reinterpret<Layer<bfloat16>>(ones<bfloat16>({2}));
  EXPECT_TOTALS(reinterpret<bfloat16>(grad(of_fields)(layer)), 0, count);
}

#undef EXPECT_TOTALS

}  // namespace
}  // namespace test::half_sums
