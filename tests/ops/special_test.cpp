// The typed interface of the special functions. tests/numpy/test_special.py tests their accuracy.
#include <cmath>
#include <numbers>
#include <weft/special.hpp>

#include "support.hpp"

namespace test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

auto within_rounding(double expected) { return DoubleNear(expected, 1e-13 * std::abs(expected)); }

/// The derivative of an elementwise function.
template <class F>
auto slope_function(const F& f) {
  return grad([f](const Array<double>& x) { return sum(f(x)); });
}

TEST(Special, HasLogsumexpAsSciPyDoes) {
  EXPECT_THAT(special::logsumexp(zeros({4}), 0).to_vector(),
              ElementsAre(within_rounding(std::log(4))));
}

TEST(Special, TakesPlainNumbers) {
  static_assert(std::is_same_v<decltype(special::j0(1)), double>);
  static_assert(std::is_same_v<decltype(special::gammainc(2, 1.5F)), float>);
  for (const double x : {0.25, 2.0, 5.0, 20.0}) {
    EXPECT_THAT(special::j0(x), within_rounding(::j0(x)));
    EXPECT_THAT(special::y1(x), within_rounding(::y1(x)));
    EXPECT_THAT(special::i1(x), within_rounding(std::cyl_bessel_i(1, x)));
    EXPECT_THAT(special::k0e(x), within_rounding(std::cyl_bessel_k(0, x) * std::exp(x)));
    EXPECT_THAT(special::erfcinv(std::erfc(x)), within_rounding(x));
    EXPECT_THAT(special::gammaincc(0.5, x), within_rounding(std::erfc(std::sqrt(x))));
    EXPECT_THAT(special::betainc(x, 1, 0.75), within_rounding(std::pow(0.75, x)));
  }
  EXPECT_THAT(special::j0(1e20), within_rounding(::j0(1e20)));
  EXPECT_THAT(special::psi(-0.5), within_rounding(2 - std::numbers::egamma - std::log(4)));
  EXPECT_THAT(special::betaincc(1e6, 1e6, 0.5), within_rounding(0.5));
  EXPECT_EQ(special::j0(0), 1);
  EXPECT_EQ(special::gamma(5), 24);
  EXPECT_TRUE(std::isnan(special::erfinv(2)));
}

TEST(Special, FusesAndBroadcasts) {
  const Array<float> a = array<float>({1, 2}), x = array<float>({0.5, 1, 4});
  Array<float> result = empty<float>({2, 3});
  EXPECT_EQ(added(&Counters::launches,
                  [&] { copy(result, 2 * special::gammainc(a(all(), newaxis), x) - 1); }),
            1);
  EXPECT_FLOAT_EQ(result(0, 2).item(), 1 - 2 * std::exp(-4));
  EXPECT_FLOAT_EQ(result(1, 1).item(), 1 - 4 * std::exp(-1));
}

TEST(Special, DifferentiatesInKernels) {
  const auto model = [](const auto& a, const auto& x) {
    return special::gammainc(a, x) * special::j1(x);
  };
  const auto each = kernel([&](Item it, Ref<const double> a, Ref<const double> x, Ref<double> y) {
    const auto i = it.index(0);
    y(i) = model(a(i), x(i));
  });
  const auto total = [&](const std::pair<Array<double>, Array<double>>& both) {
    const auto& [a, x] = both;
    Array<double> y = empty<double>(a.shape());
    each.launch(a.shape(), a, x, y);
    return sum(y);
  };
  const std::vector<double> a{0.5, 3, 200}, x{0.25, 7, 195};
  const auto [by_a, by_x] = grad(total)(std::pair(array(a), array(x)));
  const double h = 1e-5;
  for (int i = 0; i < 3; ++i) {
    EXPECT_NEAR(by_a(i).item(), (model(a[i] + h, x[i]) - model(a[i] - h, x[i])) / (2 * h), 1e-9);
    EXPECT_NEAR(by_x(i).item(), (model(a[i], x[i] + h) - model(a[i], x[i] - h)) / (2 * h), 1e-9);
  }
}

TEST(Special, HasEveryDerivativeAtARemovableSingularity) {
  const auto third = [](const auto& f) {
    return slope_function(slope_function(slope_function(f)))(array({0.0, 1e-200})).to_vector();
  };
  // The coefficients of the cubes are -1/16, 1/16 and -1/3.
  EXPECT_THAT(third([](const auto& x) {
                return special::j1(x) + 4 * special::i1(x) + special::gammainc(2, x);
              }),
              ElementsAre(within_rounding(-0.875), within_rounding(-0.875)));
}

TEST(Special, RefusesAFourthDerivativeByAParameter) {
  const auto second =
      slope_function(slope_function([](const auto& a) { return special::betainc(a, 1, 0.75); }));
  EXPECT_REFUSED(slope_function(slope_function(second))(array({2.0})), Unsupported,
                 "betainc: its third derivative");
}

}  // namespace
}  // namespace test
