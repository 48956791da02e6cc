// Sorting and searching through the typed interface.
#include <cmath>
#include <cstring>
#include <random>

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

/// Rows of several kinds: random bits, a few values with both zeros and several NaNs, ascending,
/// descending, constant, and values that differ only in their lowest bits.
template <class T>
std::vector<T> awkward_rows(std::int64_t rows, std::int64_t length, std::mt19937_64& engine) {
  const T few[] = {T(0),
                   T(-0.0),
                   T(1),
                   T(-1),
                   std::numeric_limits<T>::max(),
                   std::numeric_limits<T>::lowest(),
                   std::numeric_limits<T>::quiet_NaN(),
                   T(-std::numeric_limits<T>::quiet_NaN()),
                   std::numeric_limits<T>::infinity()};
  std::vector<T> keys;
  for (std::uint64_t row = 0, kind = engine(); std::cmp_less(row, rows); ++row, ++kind) {
    for (std::int64_t i = 0; i < length; ++i) {
      const std::uint64_t bits = kind % 6 == 5 ? engine() % 300 : engine();
      T drawn{};
      std::memcpy(&drawn, &bits, sizeof drawn);
      const T kinds[] = {drawn, few[bits % 9], T(i), T(-i), few[row % 9], drawn};
      keys.push_back(kinds[kind % 6]);
    }
  }
  return keys;
}

/// Compares `sort` and `argsort`, or `top_k` for each count, with `std::stable_sort`.
template <class T>
void expect_stable_order(std::int64_t rows, std::int64_t length, Order order,
                         std::initializer_list<std::int64_t> counts = {}) {
  SCOPED_TRACE(testing::Message() << rows << " rows of " << length << ", " << sizeof(T)
                                  << " bytes");
  std::mt19937_64 engine(rows * length);
  const std::vector<T> host = awkward_rows<T>(rows, length, engine);
  const Array<T> keys = reshape(array(host), {rows, length});
  std::vector<std::int64_t> sorted(host.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  for (auto row = sorted.begin(); row != sorted.end(); row += length) {
    std::stable_sort(row, row + length, [&, at = host.data()](std::int64_t a, std::int64_t b) {
      if (order == descending) std::swap(a, b);
      return at[a] < at[b] || (std::isnan(at[b]) && !std::isnan(at[a]));
    });
  }
  const auto expect_first = [&](std::int64_t count, const Array<T>& values,
                                const Array<std::int64_t>& positions) {
    std::vector<std::int64_t> right_positions;
    std::vector<T> right_values;
    for (std::int64_t i = 0; i < rows * count; ++i) {
      const std::int64_t from = sorted[i / count * length + i % count];
      right_positions.push_back(from % length);
      right_values.push_back(host[from]);
    }
    EXPECT_TRUE(positions.to_vector() == right_positions) << count;
    const std::vector<T> found = values.to_vector();
    EXPECT_TRUE(
        std::ranges::equal(std::as_bytes(std::span(found)), std::as_bytes(std::span(right_values))))
        << count;
  };
  if (counts.size() == 0) expect_first(length, sort(keys, order), argsort(keys, order));
  for (const std::int64_t count : counts) {
    const auto [values, positions] = top_k(keys, count, order);
    expect_first(count, values, positions);
  }
}

TEST(Sort, RowsOfAnyLengthAreStable) {
  for (const int length : {1, 2, 3, 8, 9, 17, 100, 513, 1024, 8192, 8193, 20000})
    expect_stable_order<float>(length < 200 ? 301 : 6, length, ascending);
  for (const int length : {700, 13000}) {
    expect_stable_order<float>(6, length, descending);
    expect_stable_order<double>(6, length, length < 1000 ? descending : ascending);
  }
  expect_stable_order<std::int32_t>(6, 700, descending);
}

// From about a million elements on, a GPU's items hold more of them each.
TEST(Sort, ManyShortRows) {
  for (const int length : {3, 40}) {
    // Each row is a rotation of 0, 1, 2, ...
    const auto turns = arange<int>((1 << 20) / length + 1)(all(), newaxis);
    const Array<float> x = cast<float>((arange<int>(length) + turns) % length);
    EXPECT_TRUE(all(sort(x) == arange<float>(length)).item()) << length;
  }
}

TEST(Sort, TopKIsTheStartOfAStableSort) {
  expect_stable_order<float>(301, 100, descending, {1, 16, 17, 50, 51, 100});
  expect_stable_order<float>(12, 1000, descending, {1, 16, 500});
  expect_stable_order<float>(6, 33000, descending, {1, 16, 1024, 2049, 16500});
  expect_stable_order<double>(6, 9000, ascending, {40, 2100});
  expect_stable_order<std::int8_t>(6, 9000, descending, {40, 2100});
}

TEST(Sort, TopKRunsInLoopsBatchesAndGradients) {
  // Each row is a rotation of 0, 1, ..., 299.
  const Array<float> x = cast<float>((arange(300) + 7 * arange(3)(all(), newaxis)) % 300);
  const auto weighted = [](const Array<float>& row) {
    return sum(top_k(row, 2).values * array<float>({10, 1}));
  };
  const Array<float> slopes = vmap(grad(weighted))(x);
  EXPECT_ELEMENTS(sum(slopes * x, 1), 3288, 3288, 3288);
  EXPECT_ELEMENTS(argmax(slopes, 1), 299, 292, 285);

  const auto peel = jit([](Array<float>& row) {
    for_n(20, [&](auto /*step*/) { row = where(row < top_k(row, 3).values(2), row, -1.0F); });
    return sort(row, descending)(0);
  });
  Array<float> row = x(1) + 0;
  EXPECT_EQ(peel(row).item(), 239);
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
