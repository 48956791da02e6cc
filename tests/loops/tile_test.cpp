// Arrays so large, and laid out so awkwardly, that a GPU takes them in tiles. No extent is a
// multiple of a tile's, so the last tiles are shifted back and overlap their neighbours.
#include "support.hpp"

namespace test {
namespace {

constexpr int height = 531, width = 517, size = height * width;

int scrambled(int i) { return static_cast<int>(i * 2654435761U >> 12U) % 1000; }

Array<int> scrambled_array(const Shape& shape) {
  return array(listed(detail::count_of(shape), scrambled), shape);
}

int transposed(int i) { return i % width * height + i / width; }

TEST(Tiles, AnUpdateInPlaceTouchesEachPointOnce) {
  Array<int> a = counted<int>({height, width});
  a += transpose(scrambled_array({width, height}));
  EXPECT_EQ(a.to_vector(), listed(size, [](int i) { return i + scrambled(transposed(i)); }));

  Array<std::uint8_t> bytes = counted<std::uint8_t>({height, width + 2});
  bytes(all(), range(1, -1)) += 3;
  EXPECT_EQ(bytes.to_vector(), listed(bytes.size(), [](int i) {
              return static_cast<std::uint8_t>(i + ((i + 1) % (width + 2) > 1 ? 3 : 0));
            }));
}

TEST(Tiles, IndicesThatAreOverwrittenAreNotCheckedAgain) {
  Array<int> a = scrambled_array({height, width});
  a = take(counted<int>({1000}), a) + 5000 + transpose(zeros<int>({width, height}));
  EXPECT_EQ(a.to_vector(), listed(size, [](int i) { return scrambled(i) + 5000; }));
}

TEST(Tiles, ShortRunsLeaveTheirGaps) {
  Array<int> a = counted<int>({size / 3, 13});
  a(all(), range(2, 5)) = -1;
  EXPECT_EQ(a.to_vector(),
            listed(a.size(), [](int i) { return i % 13 >= 2 && i % 13 < 5 ? -1 : i; }));
}

TEST(Tiles, ALargeOperandIsRepeatedForEveryRow) {
  constexpr int length = (2 << 20) + 77;
  const Array<int> sums = counted<int>({length}) + counted<int>({3, 1});
  EXPECT_EQ(sums.to_vector(), listed(sums.size(), [](int i) { return i % length + i / length; }));
}

TEST(Tiles, ReductionsCountEachTermOnce) {
  const Array<int> a = scrambled_array({height, width}), b = counted<int>({width, height});
  std::vector<std::int64_t> rows(height), columns(width);
  for (int i = 0; i < size; ++i) {
    rows[i / width] += std::int64_t{scrambled(i)} * (transposed(i) % 7);
    columns[i % width] += static_cast<std::uint8_t>(scrambled(i));
  }
  EXPECT_EQ(sum(a * (transpose(b) % 7), 1).to_vector(), rows);
  EXPECT_EQ(cast<std::int64_t>(sum(eval(cast<std::uint8_t>(a)), 0)).to_vector(), columns);
}

TEST(Tiles, TilesAndTotalsFitInLocalMemoryTogether) {
  const Array<double> a = counted<double>({2, 512, 512}), b = ones_like(a), c = 2 * b, d = 3 * b;
  const auto turned = [](const Array<double>& x) { return permute(x, {0, 2, 1}); };
  EXPECT_EQ(sum(a * turned(b) * turned(c) * turned(d), 0).to_vector(),
            listed(1 << 18, [](int i) { return 6.0 * (2 * i + (1 << 18)); }));
}

TEST(Tiles, TheFirstOfEqualExtremesWins) {
  const auto value = [](int i) { return static_cast<std::int8_t>(scrambled(i) % 100); };
  const std::vector<std::int8_t> values = listed(size, value);
  const auto first_in_row = [&](int row) {
    const auto begin = values.begin() + std::int64_t{row} * width;
    return std::max_element(begin, begin + width) - begin;
  };
  EXPECT_EQ(argmax(array(values, {height, width}), {1}).to_vector(), listed(height, first_in_row));
}

/// Enough rows of 131 that an NVIDIA GPU or the simulator takes repeated work out of a nest.
int many_rows() { return default_device().backend() == Backend::cuda ? 33'000 : 270; }

TEST(Tiles, ABroadcastOperandIsTransposedOnce) {
  const int rows = many_rows() / 3;
  const auto byte = [](int i) { return static_cast<std::uint8_t>(scrambled(i)); };
  const Array<std::uint8_t> turned = array(listed(131 * rows, byte), {131, rows});
  const Array<std::uint8_t> a = counted<std::uint8_t>({3, rows, 131});
  const auto term = [&](int i) {
    return static_cast<std::uint8_t>(i + byte(i % 131 * rows + i / 131 % rows));
  };
  EXPECT_TRUE(eval(a + transpose(turned)).to_vector() == listed(a.size(), term));
  std::uint64_t total = 0;
  for (int i = 0; i < a.size(); ++i) total += term(i);
  EXPECT_EQ(sum(a + transpose(turned)).item(), total);
}

TEST(Tiles, ScansOfBroadcastsAndOfTransposedBytes) {
  const int rows = many_rows(), count = rows * 131;
  const auto check = [&](const auto& terms, int axis, const auto& term) {
    std::vector<std::int64_t> totals(count);
    for (int i = 0; i < count; ++i) {
      const bool is_first = axis == 0 ? i < 131 : i % 131 == 0;
      totals[i] = term(i) + (is_first ? 0 : totals[i - (axis == 0 ? 131 : 1)]);
    }
    EXPECT_TRUE(cumsum(terms, axis).to_vector() == totals) << axis;
  };
  const Array<int> column = scrambled_array({rows, 1});
  for (const int axis : {0, 1})
    check(broadcast_to(column, {rows, 131}), axis, [](int i) { return scrambled(i / 131); });
  const Array<std::int8_t> bytes = cast<std::int8_t>(scrambled_array({131, rows}) % 100);
  check(transpose(bytes), 1, [&](int i) { return scrambled(i % 131 * rows + i / 131) % 100; });

  const std::complex<double> endless(INFINITY, 0.5);
  EXPECT_EQ(cumsum(broadcast_to(array({endless}), {count}))(-1).item(),
            std::complex<double>(INFINITY, 0.5 * count));
}

template <class T>
struct Affine {
  T scale, shift;
};

TEST(Tiles, ScansKeepTheirOrder) {
  using Map = Affine<std::uint32_t>;
  const auto then = [](auto a, auto b) {
    return decltype(a){a.scale * b.scale, a.shift * b.scale + b.shift};
  };
  const auto map_at = [](std::int64_t i) {
    return Map{2U * scrambled(static_cast<int>(i)) + 1, static_cast<std::uint32_t>(i)};
  };
  const auto check = [&](int rows, int columns, int axis, bool is_transposed) {
    const Array<Map> maps = array(listed(std::int64_t{rows} * columns, map_at),
                                  is_transposed ? Shape(columns, rows) : Shape(rows, columns));
    const std::vector<Map> found =
        scan(is_transposed ? transpose(maps) : maps(), Map{3, 5}, then, axis, exclusive)
            .to_vector();
    std::vector<Map> totals(axis == 0 ? columns : rows, {3, 5});
    int wrong = 0;
    for (int i = 0; i < rows * columns; ++i) {
      Map& total = totals[axis == 0 ? i % columns : i / columns];
      wrong += found[i].scale != total.scale || found[i].shift != total.shift ? 1 : 0;
      total = then(total, map_at(is_transposed ? i % columns * rows + i / columns : i));
    }
    EXPECT_EQ(wrong, 0) << rows << " by " << columns << ", along " << axis;
  };
  check(size / 3, 3, 0, false);    // few long rows
  check(size / 37, 37, 1, false);  // short ones, whole
  check(height, width, 1, true);   // read across the write
  check(size / 19, 19, 0, false);  // a tree of several levels
}

}  // namespace
}  // namespace test
