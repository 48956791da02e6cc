// Sorting and searching through the typed interface.
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

using ::testing::IsNan;

TEST(Sort, NanOfEitherSignIsLastAndTheZerosAreEqual) {
  EXPECT_ELEMENTS(sort(array<float>({2, -NAN, -INFINITY, NAN})), -INFINITY, 2, IsNan(), IsNan());
  EXPECT_ELEMENTS(argsort(array<double>({0.0, -0.0})), 0, 1);
  EXPECT_ELEMENTS(argsort(array<float>({1, NAN, 1, 2}), descending), 1, 3, 0, 2);
}

TEST(Sort, Axes) {
  const auto x = array<int>({{3, 1, 2}, {0, 5, 4}});
  EXPECT_ELEMENTS(sort(x), 1, 2, 3, 0, 4, 5);
  EXPECT_ELEMENTS(sort(x, 0, descending), 3, 5, 4, 0, 1, 2);
  EXPECT_ELEMENTS(sort(-x, none), -5, -4, -3, -2, -1, 0);
  EXPECT_ELEMENTS(take_along_axis(x, argsort(x)), 1, 2, 3, 0, 4, 5);
  EXPECT_ELEMENTS(x, 3, 1, 2, 0, 5, 4);
  EXPECT_REFUSED(sort(x(0, 0)), ShapeError, "sort");
}

TEST(Sort, StructsGoByAKey) {
  struct Term {
    std::uint64_t key;
    float weight;
  };
  const auto terms = array<Term>({{9, 1}, {2, 2}, {9, 3}, {1, 4}});
  const auto [keys, values] = sort_by_key(field(terms, &Term::key), terms);
  EXPECT_ELEMENTS(keys, 1, 2, 9, 9);
  EXPECT_ELEMENTS(field(values, &Term::weight), 4, 2, 1, 3);
  EXPECT_REFUSED(sort_by_key(arange(3), terms), ShapeError, "the keys (3,)");
}

TEST(Sort, LongRowsMatchTheStandardLibrary) {
  const Array<std::int16_t> keys = random::Generator(3).integers<std::int16_t>(-999, 999, {20000});
  const std::vector<std::int16_t> host = keys.to_vector();
  std::vector<std::int64_t> order(host.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t i) { return host[i]; });
  EXPECT_TRUE(argsort(keys).to_vector() == order);
  EXPECT_TRUE(std::ranges::is_sorted(sort(keys).to_vector()));
}

TEST(Sort, TopK) {
  const auto x = array<float>({4, 7, 1, 7});
  const auto [values, indices] = top_k(x, 3);
  EXPECT_ELEMENTS(values, 7, 7, 4);
  EXPECT_ELEMENTS(indices, 1, 3, 0);
  EXPECT_ELEMENTS(top_k(x, 1, ascending).indices, 2);
  EXPECT_REFUSED(top_k(x, 5), ShapeError, "k is 5");
}

TEST(Sort, SearchesRoundNothing) {
  const auto table = array<int>({1, 16777217, 16777217, 16777219});
  EXPECT_EQ(searchsorted(table, 16777217, Side::right).item(), 3);
  EXPECT_EQ(searchsorted(table, 1.5).item(), 1);
  EXPECT_ELEMENTS(searchsorted(table, array<float>({16777216.0F}), Side::right), 1);
  constexpr std::int64_t far = std::int64_t{1} << 60;
  const auto keys = array<std::uint64_t>({far, far + 1, far + 2, UINT64_MAX});
  EXPECT_ELEMENTS(searchsorted(keys, array<std::int64_t>({-1, far + 2})), 0, 2);
  EXPECT_ELEMENTS(searchsorted(array<std::int64_t>({-1, far + 1}), keys), 1, 1, 2, 2);
  EXPECT_REFUSED(searchsorted(reshape(table, {2, 2}), 1), ShapeError, "a vector");
}

TEST(Sort, Unique) {
  const auto x = array<float>({{3, NAN}, {1, 3}, {NAN, 3}});
  EXPECT_ELEMENTS(unique(x), 1, 3, IsNan());
  EXPECT_ELEMENTS(unique_counts(x).counts, 1, 3, 2);
  EXPECT_EQ(unique_inverse(x).inverse_indices.shape(), x.shape());
  const auto parts = unique_all(x);
  EXPECT_ELEMENTS(parts.indices, 2, 0, 1);
  EXPECT_ELEMENTS(parts.inverse_indices, 1, 2, 0, 1, 2, 1);
}

TEST(Sort, RunningOutOfMemoryLosesNothing) {
  Array<int> x = flip(counted<int>({1 << 20}));
  {
    const MemoryLimit limit(5 << 20);
    EXPECT_THROW(x = sort(x), OutOfMemory);
  }
  EXPECT_EQ(x(0).item(), (1 << 20) - 1);
}

}  // namespace
}  // namespace test
