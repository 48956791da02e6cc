// More than 2^32 elements, and small views with offsets beyond 2^32. For a card of 80 GB.
#include <cmath>

#include "../ops/fft_support.hpp"
#include "toolchain/process.hpp"

namespace test {
namespace {

using Byte = std::uint8_t;
constexpr std::int64_t two32 = std::int64_t{1} << 32;
constexpr std::int64_t huge = two32 + 1001;

class Large : public ::testing::Test {
  void TearDown() override { reclaim(); }
};

template <class A>
auto at(const A& a, std::initializer_list<std::int64_t> indices) {
  std::vector<typename A::value_type> values;
  for (const std::int64_t index : indices) values.push_back(a(index).item());
  return values;
}
using ::testing::ElementsAre;

/// Element `i` is `i % 256`.
Array<Byte> ramp(std::int64_t count) { return cumsum<Byte>(ones<Byte>({count}), exclusive); }

TEST_F(Large, ScansCountBeyond32Bits) {
  Array<Byte> a = zeros<Byte>({two32 + 1});
  a(1) = 1;
  a(-1) = 1;
  EXPECT_THAT(at(cumsum<Byte>(a), {0, 2, two32 / 2, -2, -1}), ElementsAre(0, 1, 1, 1, 2));
  a = 1;
  EXPECT_THAT(at(cumsum(a), {0, two32 / 2, -1}), ElementsAre(1, two32 / 2 + 1, two32 + 1));
  const View<Byte> matrix = reshape(a(range(two32)), {1 << 16, 1 << 16});
  for (const int axis : {0, 1})
    EXPECT_EQ(cumsum<std::uint16_t>(matrix, axis)(-2, -2).item(), 65535);
}

TEST_F(Large, FormulasAndReductions) {
  Array<Byte> a = ramp(huge) % 100;
  a(two32 + 7) = 200;
  EXPECT_EQ(argmax(a).item(), two32 + 7);
  EXPECT_EQ(count_nonzero(a < 255).item(), huge);
  EXPECT_THAT(at(eval(flip(a) + 1), {0, 993, -1}), ElementsAre(33, 201, 1));
}

TEST_F(Large, GathersScattersAndMasks) {
  Array<Byte> a = zeros<Byte>({huge});
  const auto far = array<std::int64_t>({two32 + 5, 5, two32 + 5, huge - 1});
  scatter(a, far, array<Byte>({1, 2, 3, 4}));
  scatter_add(a, far, 10);
  EXPECT_ELEMENTS(take(a, far), 23, 12, 23, 14);
  EXPECT_ELEMENTS(flatnonzero(a), 5, two32 + 5, huge - 1);
  reclaim();
  EXPECT_REFUSED(take(a, far + 1).to_vector(), IndexError, std::to_string(huge));
  EXPECT_THAT(bincount(a)(range(1)).to_vector(), ElementsAre(huge - 3));
}

TEST_F(Large, MoreThan32BitsOfElementsAreChosen) {
  const Array<Byte> a = ramp(huge + (1 << 25));
  const Array<Byte> chosen = extract(a, a);
  ASSERT_EQ(chosen.size(), a.size() - (a.size() + 255) / 256);
  EXPECT_THAT(at(chosen, {0, two32, -1}), ElementsAre(1, two32 % 255 + 1, a(-1).item()));
}

TEST_F(Large, Sorts) {
  const Array<Byte> a = ramp(huge);
  constexpr std::int64_t each = two32 / 256 + 4;  // of the values up to 232
  {
    const Array<Byte> in_order = sort(a);
    EXPECT_TRUE(all(in_order(range(1, none)) >= in_order(range(-1))).item());
    EXPECT_ELEMENTS(searchsorted(in_order, array<Byte>({0, 200, 255}), Side::right), each,
                    201 * each, huge);
  }
  EXPECT_THAT(at(argsort(a), {0, each - 1, each, -1}), ElementsAre(0, two32 + 768, 1, two32 + 767));
}

TEST_F(Large, SmallViewsWithLargeOffsets) {
  Array<Byte> whole = zeros<Byte>({3, two32 / 2 + 64});
  const View<Byte> corner = whole(range(none, none, -1), range(-4, none));
  corner = array<Byte>({{9, 1, 8, 2}, {7, 3, 6, 4}, {0, 5, 5, 1}});
  EXPECT_EQ(ravel(whole)(-1).item(), 2);
  EXPECT_ELEMENTS(cumsum(corner, 0)(-1), 16, 9, 19, 7);
  EXPECT_ELEMENTS(cummax(corner, 1)(2), 0, 5, 5, 5);
  EXPECT_ELEMENTS(sort(corner, 0)(0), 0, 1, 5, 1);
  EXPECT_ELEMENTS(take(corner, array<int>({2, 0}), 0)(all(), 0), 0, 9);
  EXPECT_ELEMENTS(searchsorted(corner(all(), 1), corner(1)), 3, 1, 3, 2);
  scatter(corner, array<int>({2, 0}), corner(1), 0);
  scatter_add(corner, array<int>({2, 2}), 1, 0);
  EXPECT_ELEMENTS(extract(corner > 6, corner), 7, 7, 9, 8);
  EXPECT_EQ(count_nonzero(whole).item(), 12);
}

TEST_F(Large, TransformsOfManyLinesAndOfOneLongLine) {
  for (const char* path : {"own", "vendor"}) {
    const ScopedSetting choice("WEFT_FFT", path);
    for (const Shape& shape : {Shape(two32 / 16 + 3, 16), Shape(1, 1 << 30)}) {
      Array<float> x = zeros<float>(shape);
      x(-1, -1) = 1;
      const Array<std::complex<float>> bins = fft::rfft(x);
      EXPECT_EQ(count_nonzero(abs(abs(bins) - 1) < 1e-5).item(), bins.shape(1)) << path;
      EXPECT_NEAR(bins(-1, shape[1] / 4).item().imag(), 1, 1e-5) << path;
      x = Array<float>().to(x.place());
      if (shape[0] == 1) {
        EXPECT_NEAR(fft::irfft(bins, shape[1])(-1, -1).item(), 1, 1e-5) << path;
      }
    }
  }
}

TEST_F(Large, DrawsKeepToTheirRanges) {
  random::Generator generator(1);
  const Array<float> unit = generator.uniform<float>({1 << 27});
  EXPECT_GE(min(unit).item(), 0);
  EXPECT_LT(max(unit).item(), 1);
  const Array<float> bell = generator.normal<float>({huge});
  EXPECT_LT(max(abs(bell)).item(), 7);
  EXPECT_NEAR(var(bell).item(), 1, 2e-4);
  EXPECT_NEAR(mean(abs(bell) > 4).item(), std::erfc(4 / std::sqrt(2.0)), 8e-7);
  EXPECT_FALSE(array_equal(bell(range(1000)), bell(range(two32, two32 + 1000))).item());
}

TEST_F(Large, ArchivesPassTheLimitsOfPlainZip) {
  const detail::TemporaryFolder folder;
  const std::string path = folder.path() + "/large.npz";
  const Array<Byte> a = ramp(huge);
  std::vector<detail::Entry> entries{
      detail::array_entry("large", detail::formula_of(a), detail::dtype_of<Byte>())};
  constexpr int texts = 70000;
  for (int i = 0; i < texts; ++i)
    entries.push_back({std::to_string(i), nullptr, {}, std::to_string(-i)});
  detail::save_entries(path, entries);
  EXPECT_TRUE(array_equal(load<Byte>(path, "large"), a).item());
  const auto file = detail::open_entries(path);
  EXPECT_EQ(file->names().size(), texts + 1);
  EXPECT_EQ(file->text("69999"), "-69999");
}

}  // namespace
}  // namespace test
