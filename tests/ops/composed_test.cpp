// Statistics, assembled arrays and measures through the typed interface; and where results go.
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

using ::testing::IsNan;

TEST(Statistics, Quantiles) {
  const auto x = array<int>({{1, 9, 3}, {4, 2, 7}});
  EXPECT_EQ(median(x).item(), 3.5);
  EXPECT_EQ(median(x, 1, keepdims).shape(), (Shape{2, 1}));
  EXPECT_ELEMENTS(quantile(x, {0, 0.75}, 1), 1, 2, 6, 5.5);
  EXPECT_EQ(percentile(x, 100).item(), 9);
  EXPECT_EQ(median(x, none, keepdims).shape(), sum(x, none, keepdims).shape());
  Shape deep{2, 3};
  deep.resize(max_rank, 1);
  EXPECT_ELEMENTS(median(reshape(x, deep), 1), 3, 4);
  EXPECT_THAT(median(array<float>({1, NAN, 2})).item(), IsNan());
  EXPECT_EQ(nanmedian(array<float>({1, NAN, 2})).item(), 1.5);
  EXPECT_ELEMENTS(quantile(array<double>({-INFINITY, 1, INFINITY}), {0, 0.1, 0.5, 0.6}), -INFINITY,
                  -INFINITY, 1, INFINITY);
  EXPECT_EQ(median(array<double>({1.5e308, 1.7e308})).item(), 1.6e308);
  EXPECT_REFUSED(quantile(x, 1.5), Error, "from 0 to 1");
}

TEST(Statistics, ReductionsWithoutNan) {
  const auto x = array<float>({{NAN, INFINITY, NAN}, {1, NAN, 3}});
  EXPECT_ELEMENTS(nansum(x, 0), 1, INFINITY, 3);
  EXPECT_ELEMENTS(nanargmin(x, 1), 1, 0);
  EXPECT_EQ(nanstd(x(1)).item(), 1);
  EXPECT_EQ(nanvar(x(1), ddof(1)).item(), 2);
  EXPECT_THAT(nanmax(x(0, range(1))).item(), IsNan());
  EXPECT_REFUSED(nanargmax(x(0, range(1))).item(), IndexError, "are NaN");
}

TEST(Statistics, Bins) {
  const auto bins = array<int>({2, 0, 2});
  EXPECT_ELEMENTS(bincount(bins, 4), 1, 0, 2, 0);
  EXPECT_ELEMENTS(bincount(bins, array<float>({0.5, 1, 2})), 1, 0, 2.5);
  EXPECT_ELEMENTS(segment_sum(counted<float>({3, 2}), bins, 3), 2, 3, 0, 0, 4, 6);
  EXPECT_REFUSED(bincount(bins - 1), IndexError, "no bin -1");
  EXPECT_REFUSED(segment_sum(ones<float>({3}), bins, 2).to_vector(), IndexError, "no segment 2");

  const auto [counts, edges] = histogram(bins, 2);
  EXPECT_ELEMENTS(counts, 1, 2);
  EXPECT_ELEMENTS(edges, 0, 1, 2);
  EXPECT_ELEMENTS(histogram(bins, 2, {1, 5}, array<float>({1, 2, 4})).counts, 5, 0);
  EXPECT_ELEMENTS(histogram(bins, {-1, 0, 9}).counts, 0, 3);
  EXPECT_REFUSED(histogram(array<float>({1, NAN})), Error, "not finite");
  EXPECT_REFUSED(histogram(bins, bins), Error, "must ascend");
}

TEST(Statistics, FloatingSumsInBinsComeOutTheSameEachTime) {
  random::Generator generator(5);
  const Array<double> values = generator.normal({50000});
  const Array<int> bins = generator.integers<int>(0, 7, {50000});
  const std::vector<double> once = segment_sum(values, bins, 7).to_vector();
  for (int run = 0; run < 3; ++run) EXPECT_EQ(bincount(bins, values).to_vector(), once);
}

TEST(Assemble, TypesAndDefaults) {
  const auto v = array<int>({1, 4});
  EXPECT_ELEMENTS(tile(v, 2), 1, 4, 1, 4);
  EXPECT_EQ(tile(v, {3, 2}).shape(), (Shape{3, 4}));
  EXPECT_ELEMENTS(repeat(v, 2), 1, 1, 4, 4);
  const auto [x, y] = meshgrid(v, array<float>({7, 8, 9}));
  EXPECT_ELEMENTS(x, 1, 4, 1, 4, 1, 4);
  EXPECT_ELEMENTS(y, 7, 7, 8, 8, 9, 9);
  EXPECT_EQ(std::get<0>(meshgrid(Indexing::ij, v, y)).shape(), (Shape{2, 6}));
  EXPECT_ELEMENTS(triu(x), 1, 4, 0, 4, 0, 0);
  EXPECT_ELEMENTS(tril(x, -1), 0, 0, 1, 0, 1, 4);
  EXPECT_ELEMENTS(diff(v), 3);
  EXPECT_ELEMENTS(append(v, 0.5), 1, 4, 0.5);
  EXPECT_ELEMENTS(append(v, {5, 6}), 1, 4, 5, 6);
  EXPECT_ELEMENTS(append(Array<int>(), v), 1, 4);
  EXPECT_REFUSED(repeat(v, -1), ShapeError, "the count -1");
  EXPECT_REFUSED(repeat(v, v - 2), ShapeError, "negative");
}

TEST(Assemble, SlicesAndBroadcastsOfAnArrayAreViews) {
  Array<int> x = counted<int>({2, 3});
  unstack(x, -1)[1] = 9;
  matrix_transpose(x)(2, 0) = 7;
  EXPECT_ELEMENTS(x, 0, 9, 7, 3, 9, 5);
  EXPECT_ELEMENTS(stack(unstack(x + 1, 1)), 1, 4, 10, 10, 8, 6);
  EXPECT_EQ(unstack(x(0))[2].item(), 7);
  const auto [rows, columns] = broadcast_arrays(x(all(), range(1)), arange<float>(2) + 1);
  EXPECT_ELEMENTS(rows, 0, 0, 3, 3);
  EXPECT_ELEMENTS(columns, 1, 2, 1, 2);
  EXPECT_EQ(broadcast_shapes({4, 1, 1}, {3}, {}, x.shape()), (Shape{4, 2, 3}));
  EXPECT_REFUSED(broadcast_shapes({2}, {3}), ShapeError, "broadcast_shapes");
  EXPECT_REFUSED(matrix_transpose(x(0)), ShapeError, "fewer than two axes");
  EXPECT_REFUSED(diag(x(newaxis)), ShapeError, "a vector or a matrix");
  EXPECT_REFUSED(diag(x(0), INT64_MIN), ShapeError, "diag");
}

TEST(Measures, VectorsSetsAndLogarithms) {
  const auto x = array<int>({{1, 0, 0}, {0, 1, 2}});
  EXPECT_ELEMENTS(linalg::cross(x, x(0)), 0, 0, 0, 0, 2, -1);
  EXPECT_ELEMENTS(vecdot(x, x, 0), 1, 1, 4);
  EXPECT_REFUSED(cross(x, x, 0), ShapeError, "need 3 elements");
  EXPECT_REFUSED(vecdot(x, x(all(), range(1))), ShapeError, "differ along axis -1");
  EXPECT_ELEMENTS(isin(x(1), {2, 0}), true, false, true);
  EXPECT_ELEMENTS(isin(x(1), 1), false, true, false);
  EXPECT_TRUE(isin(2, x).item());
  EXPECT_FALSE(isin(array<std::int64_t>({(1 << 24) + 1}), array<float>({1 << 24})).item());
  EXPECT_EQ(logsumexp(x, 1, keepdims).shape(), (Shape{2, 1}));
  EXPECT_DOUBLE_EQ(logsumexp(x(0)).item(), std::log(std::exp(1.0) + 2));
  const auto slope = grad([](const Array<double>& a) { return sum(logsumexp(a, -1)); });
  EXPECT_ELEMENTS(slope(array<double>({{1e300, -INFINITY}, {INFINITY, INFINITY}})), 1, 0, 0.5, 0.5);
}

TEST(Measures, ProductsNormsAndComparisons) {
  const auto v = array<float>({3, -4});
  EXPECT_EQ(dot(v, v + 1).item(), 24);
  EXPECT_EQ(vdot(make_complex(v, v), make_complex(v, v)).item(), std::complex<float>(50));
  EXPECT_EQ(norm(v).item(), 5);
  EXPECT_EQ(norm(v, INFINITY).item(), 4);
  EXPECT_EQ(norm(cast<double>(v) * 0x1p1000).item(), 5 * 0x1p1000);
  EXPECT_EQ(norm(cast<double>(v) * 0x1p-1070).item(), 5 * 0x1p-1070);
  EXPECT_TRUE(allclose(v, v * 1.000001).item());
  EXPECT_FALSE(allclose(sqrt(v), sqrt(v)).item());
  EXPECT_TRUE(allclose(sqrt(v), sqrt(v), equal_nan).item());
  EXPECT_TRUE(array_equal(sqrt(v), sqrt(v), equal_nan).item());
  EXPECT_FALSE(array_equal(v, v(newaxis)).item());
  EXPECT_FALSE(array_equal(array<int>({16777217}), array<float>({16777216.0F})).item());
  EXPECT_REFUSED(dot(v(newaxis), v), ShapeError, "two vectors");
}

TEST(Toolbox, EveryResultHasItsOperandsPlace) {
  for (const Place where :
       {Place(default_device(), Memory::pinned), Place(other_device(), Memory::unified)}) {
    for (const int count : {0, 3}) {
      const Array<int> x = counted<int>({count}, where);
      const auto parts = unique_all(x);
      const auto bins = histogram(x);
      const Place places[] = {cumsum(x).place(),
                              sort(x).place(),
                              argsort(x).place(),
                              sort_by_key(x, x).values.place(),
                              top_k(x, 0).values.place(),
                              searchsorted(x, 1).place(),
                              parts.values.place(),
                              parts.inverse_indices.place(),
                              parts.counts.place(),
                              take(x, x).place(),
                              extract(x, x).place(),
                              compress(x, x).place(),
                              nonzero(x)[0].place(),
                              argwhere(x).place(),
                              quantile(x, {0.5}).place(),
                              bincount(x).place(),
                              segment_sum(0.5 * x, x, 3).place(),
                              bins.counts.place(),
                              bins.edges.place(),
                              tile(x, 2).place(),
                              repeat(x, x).place(),
                              std::get<0>(meshgrid(x, x)).place(),
                              triu(x).place(),
                              diff(x).place(),
                              append(x, 1).place(),
                              dot(x, x).place(),
                              norm(x).place(),
                              array_equal(x, x(newaxis)).place(),
                              random::Generator(1).permutation(x).place(),
                              random::Generator(1, where).permutation(count).place()};
      EXPECT_THAT(places, ::testing::Each(where));
    }
  }
}

}  // namespace
}  // namespace test
