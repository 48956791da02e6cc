// The typed interface of ndimage, interp and sliding windows. test_ndimage.py compares their values
// with SciPy's.
#include <weft/ndimage.hpp>

#include "support.hpp"

namespace test {
namespace {

using ndimage::Mode;
using ::testing::DoubleNear;
using ::testing::Pointwise;

TEST(Ndimage, ModesHaveSciPysMeanings) {
  const Array<int> x = array({1, 2, 4});
  const auto shifted = [&](auto... border) { return ndimage::convolve(x, {0, 0, 1}, border...); };
  EXPECT_ELEMENTS(shifted(), 1, 1, 2);
  EXPECT_ELEMENTS(shifted(Mode::mirror), 2, 1, 2);
  EXPECT_ELEMENTS(shifted("constant", 0.5), 0.5, 1, 2);
  EXPECT_ELEMENTS(ndimage::correlate1d(x, {1, 0}, 0, {.mode = "wrap"}), 4, 1, 2);
  EXPECT_ELEMENTS(ndimage::maximum_filter1d(x, 2, 0, Mode::wrap), 4, 2, 4);
  EXPECT_ELEMENTS(ndimage::median_filter(x, 2), 1, 2, 4);
  EXPECT_ELEMENTS(ndimage::map_coordinates(x, {{0.5, 2.5}}, 1, Mode::grid_wrap), 1.5, 2.5);
  EXPECT_ELEMENTS(ndimage::map_coordinates(x, {array({0.5, 2.5})}, 1, "wrap"), 1.5, 1.5);
}

TEST(Ndimage, IntegerPicturesGiveFloatingSums) {
  const Array<std::uint8_t> x = array<std::uint8_t>({250, 255});
  const Array<float> sums = ndimage::convolve(x, array({1, 1}));
  EXPECT_ELEMENTS(sums, 505, 510);
  static_assert(std::is_same_v<decltype(ndimage::uniform_filter(cast<int>(x))), Array<double>>);
  static_assert(std::is_same_v<decltype(ndimage::median_filter(x, {3})), Array<std::uint8_t>>);
  EXPECT_REFUSED(ndimage::median_filter(x, 3, "constant", 0.5), Error, "not a value of uint8");
  EXPECT_REFUSED(ndimage::median_filter(x, 3, "constant", -1), Error, "median_filter");
}

TEST(Ndimage, RefusesBadArguments) {
  const Array<double> x = ones({3, 4});
  EXPECT_REFUSED(ndimage::gaussian_filter(x, {1, 2, 3}), ShapeError, "sigma has 3 numbers");
  EXPECT_REFUSED(ndimage::gaussian_filter(x, -1), Error, "sigma is -1");
  EXPECT_REFUSED(ndimage::gaussian_filter(x, 1, "edge"), Error, "no mode \"edge\"");
  EXPECT_REFUSED(ndimage::convolve(x, {1, 2}), ShapeError, "one axis for each of the 2");
  EXPECT_REFUSED(ndimage::convolve(x, {{1, 2}, {3}}), ShapeError, "rows of a braced list");
  EXPECT_REFUSED(ndimage::uniform_filter(x, 2, {.origin = 1}), ShapeError, "from -1 to 0");
  EXPECT_REFUSED(ndimage::median_filter(x, {3, 0}), ShapeError, "at least one element");
  EXPECT_REFUSED(ndimage::map_coordinates(x, x), ShapeError, "their first axis");
  EXPECT_REFUSED(ndimage::map_coordinates(x, {x, x}, {.order = 6}), Error, "order 6");
  EXPECT_REFUSED(interp(x, {1, 2}, {3}), ShapeError, "vectors of one length");
  EXPECT_REFUSED(interp(x, {1}, {3}, none, none, 0), Error, "period");
  EXPECT_REFUSED(sliding_window_view(x, 2), ShapeError, "one extent for each");
  EXPECT_REFUSED(sliding_window_view(x, 5, 1), ShapeError, "does not fit axis 1");
  EXPECT_EQ(ndimage::gaussian_filter(ones({0, 4}), 1).shape(), Shape(0, 4));
}

TEST(Ndimage, ATracedSigmaMayChange) {
  const Array<double> x = counted<double>({20, 30});
  double sigma = 1;
  const auto smooth =
      jit([&](const Array<double>& a) { return ndimage::gaussian_filter(a, sigma); });
  const auto check = [&](double value) {
    sigma = value;
    EXPECT_EQ(smooth(x).to_vector(), ndimage::gaussian_filter(x, value).to_vector());
  };
  check(1);
  check(1.05);
  EXPECT_EQ(added(&Counters::compiles,
                  [&] {
                    std::ranges::for_each(std::array{1.1, 2.0, 3.7}, check);
                  }),
            0);
}

TEST(Ndimage, SigmaMayBeAnArray) {
  const Array<double> x = counted<double>({4, 5}), sigma = array({0.0, 1.0});
  const auto expected = ndimage::gaussian_filter(x, {0, 1}).to_vector();
  EXPECT_EQ(ndimage::gaussian_filter(x, sigma).to_vector(), expected);
  EXPECT_THAT(ndimage::gaussian_filter(x, sigma, {.radius = 4}).to_vector(),
              Pointwise(DoubleNear(1e-13), expected));
  EXPECT_REFUSED(jit([&] { return ndimage::gaussian_filter(x, sigma); })(), TraceError, ".radius");
  EXPECT_REFUSED(ndimage::gaussian_filter(x, -sigma, {.radius = 4}).to_vector(), IndexError,
                 "sigma number 2");
}

TEST(Ndimage, FiltersRunInTracedLoops) {
  Array<double> x = counted<double>({4, 5}), expected = x;
  for (int i = 0; i < 3; ++i) expected = ndimage::gaussian_filter(expected, 1);
  jit([](Array<double>& a) { repeat_n(3, [&] { a = ndimage::gaussian_filter(a, 1); }); })(x);
  EXPECT_EQ(x.to_vector(), expected.to_vector());
}

TEST(Ndimage, ElementsThatNoResultReadsHaveNoDerivative) {
  const auto loss = [](const Array<double>& x) {
    return sum(ndimage::uniform_filter(sqrt(x), 3)(range(0, 1)));
  };
  EXPECT_THAT(grad(loss)(array({1.0, 1.0, -1.0, 0.0})).to_vector(),
              Pointwise(DoubleNear(1e-15), {1.0 / 3, 1.0 / 6, 0.0, 0.0}));
}

TEST(Ndimage, ASplineHasSecondDerivatives) {
  // Far from the ends, a cubic spline reproduces a parabola.
  const Array<double> table = square(counted<double>({80}));
  const auto value = [&](const Array<double>& at) {
    return sum(ndimage::map_coordinates(table, at));
  };
  EXPECT_NEAR(hessian(value)(array({40.3}, {1, 1})).item(), 2, 1e-9);
}

TEST(Interp, TakesNumbersListsAndArrays) {
  const Array<float> x = array({0.0F, 1.5F, 9.0F});
  const Array<float> y = interp(x, {1, 2}, {10, 20}, {.left = -1});
  EXPECT_ELEMENTS(y, -1, 15, 20);
  EXPECT_EQ(interp(1.25, std::vector{1, 2}, array({10, 20})).item(), 12.5);
}

TEST(SlidingWindows, ViewTheArrayAndCannotWriteIt) {
  Array<double> x = counted<double>({5});
  const auto windows = sliding_window_view(x, 3);
  static_assert(std::is_same_v<decltype(windows), const View<const double>>);
  EXPECT_EQ(windows.data(), x.data());
  x(range(2, none)) = windows(all(), 0) + windows(all(), 1) + windows(all(), 2);
  EXPECT_ELEMENTS(x, 0, 1, 3, 6, 9);
  const auto totals = jit([](const View<const double>& w) { return eval(sum(w, 1)); });
  EXPECT_ELEMENTS(totals(windows), 4, 10, 18);
  jit([](Array<double>& a) { a(range(1, -1)) = sum(sliding_window_view(a, 3), 1); })(x);
  EXPECT_ELEMENTS(x, 0, 4, 10, 18, 9);
}

}  // namespace
}  // namespace test
