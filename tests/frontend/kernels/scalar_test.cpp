// One template for plain numbers and Vals. Each expected value comes from the same template text.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "support.hpp"

namespace test {
namespace {
namespace scalars {

using Complex = std::complex<double>;
constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
using Columns = std::array<std::vector<T>, 3>;

/// Every triple of the special values, and then random ones.
template <class T, class Draw>
Columns<T> triples(const std::vector<T>& special, const Draw& draw) {
  const char* seed = std::getenv("WEFT_TEST_SEED");
  std::mt19937_64 engine(seed != nullptr ? std::strtoull(seed, nullptr, 10) : 1);
  Columns<T> columns;
  const std::size_t n = special.size();
  for (std::size_t i = 0; i < n * n * n; ++i) {
    columns[0].push_back(special[i % n]);
    columns[1].push_back(special[i / n % n]);
    columns[2].push_back(special[i / n / n]);
  }
  for (int i = 0; i < 3 * 500; ++i) columns[i % 3].push_back(draw(engine));
  return columns;
}

/// Half of the random ones are multiples of a quarter, so that ties are common.
template <class T>
Columns<T> reals() {
  using Limits = std::numeric_limits<T>;
  return triples<T>({0, -T(0), 1, 0.5, std::nextafter(T(0.5), T(0)), 1.5, 2, -2.5, Limits::max(),
                     Limits::lowest(), Limits::denorm_min(), 3 * Limits::denorm_min(),
                     Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()},
                    [](std::mt19937_64& engine) {
                      const T x = std::uniform_real_distribution<T>(-9, 9)(engine);
                      return engine() % 2 == 0 ? x : std::floor(4 * x) / 4;
                    });
}

Columns<double> moderate_reals() {
  return triples<double>({}, [](std::mt19937_64& engine) {
    return std::uniform_real_distribution<double>(-2, 2)(engine);
  });
}

/// With no tolerance, even the signs of zeros must be the same.
template <class T>
bool agree(T actual, T expected, double tolerance) {
  if (tolerance > 0) return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
  if constexpr (std::is_same_v<T, Complex>) {
    return agree(actual.real(), expected.real(), 0) && agree(actual.imag(), expected.imag(), 0);
  } else {
    return (actual == expected && std::signbit(actual) == std::signbit(expected)) ||
           (std::isnan(actual) && std::isnan(expected));
  }
}

/// `function` takes three numbers, and gives a std::array of results.
template <class T, class Function>
void expect_agreement(const Columns<T>& columns, const Function& function, double tolerance = 0) {
  const auto& [x, y, z] = columns;
  const auto actual = map(function, array(x), array(y), array(z)).to_vector();
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto expected = function(x[i], y[i], z[i]);
    for (std::size_t k = 0; k < expected.size(); ++k) {
      ASSERT_TRUE(agree(actual[i][k], expected[k], tolerance))
          << "result " << k << " of " << x[i] << ", " << y[i] << ", " << z[i] << " is "
          << actual[i][k] << ", not " << expected[k];
    }
  }
}

TEST(ScalarCode, HasTheLimitsAndConstantsOfItsNumber) {
  using Limits = std::numeric_limits<Val<float>>;
  static_assert(Limits::is_specialized && Limits::digits == 24 && Limits::has_infinity &&
                std::numeric_limits<const Val<int>>::is_integer);
  const auto constants = []<class T>(T x, T /*y*/, T /*z*/) {
    using Of = std::numeric_limits<T>;
    auto least = Of::infinity();
    least = min(least, x);
    return std::array<T, 9>{least,
                            Of::min(),
                            Of::max(),
                            Of::lowest(),
                            Of::epsilon(),
                            Of::round_error(),
                            Of::denorm_min(),
                            Of::quiet_NaN(),
                            std::numbers::pi_v<T>};
  };
  expect_agreement(reals<float>(), constants);
  expect_agreement(reals<double>(), constants);

  const Array<int> x = array({-2, 3});
  Array<int> y = zeros_like(x);
  kernel([](Item it, Ref<const int> in, Ref<int> out) {
    out(it.index(0)) = minimum(in(it.index(0)), std::numeric_limits<decltype(in(0))>::max());
  }).launch({2}, x, y);
  EXPECT_ELEMENTS(y, -2, 3);
  EXPECT_ELEMENTS(minimum(x, std::numeric_limits<Tracked<int>>::max()), -2, 3);
}

TEST(ScalarCode, ChoosesAsTheStandardLibraryDoes) {
  expect_agreement(reals<double>(), []<class T>(T x, T y, T z) {
    using std::clamp, std::max, std::min;
    const T low = where(y < z, y, z), high = where(y < z, z, y);
    return std::array<T, 8>{min(x, y),
                            max(x, y),
                            min(x, T(0)),
                            max(T(0), x),
                            weft::max({x, y, z}),
                            weft::min({x, y, z}),
                            clamp(x, low, high),
                            clamp(x, T(-1), T(2))};
  });
  expect_agreement(reals<float>(), []<class T>(T x, T y, T z) {
    return std::array<T, 5>{min(x, 0), max(1, y), clamp(x, 0, 1), max({x, y, z}),
                            where((x > y) & !(z > 0), x, 0)};
  });
}

TEST(ScalarCode, RoundsAndDividesAsCDoes) {
  const auto rules = []<class T>(T x, T y, T z) {
    using std::fdim, std::isnormal, std::isunordered, std::lerp, std::midpoint, std::modf,
        std::nearbyint;
    T whole;
    const T fraction = modf(x, &whole);
    return std::array<T, 9>{round_half_away(x),   ieee_remainder(x, y), nearbyint(x),
                            fdim(x, y),           T(isnormal(x)),       T(isunordered(x, y)),
                            fraction + whole * z, midpoint(x, y),       lerp(x, y, z)};
  };
  expect_agreement(reals<float>(), rules);
  expect_agreement(reals<double>(), rules);
  EXPECT_EQ(round_half_away(2.5), 3);
  EXPECT_EQ(ieee_remainder(1.5, 2), -0.5);

  const auto draw = [](std::mt19937_64& engine) { return static_cast<int>(engine()); };
  expect_agreement(
      triples<int>({0, 1, -1, 2, INT32_MAX, INT32_MIN}, draw), [](auto i, auto j, auto k) {
        using std::midpoint, std::lround, std::lrint;
        return std::array{midpoint(i, j), cast<int>(lround(k / 2.0)), cast<int>(lrint(k / 2.0))};
      });
}

TEST(ScalarCode, KeepsNumPysMeaningsUnderTheirQualifiedNames) {
  const auto numpy = [](auto x) {
    const auto n = cast<int>(x);
    return std::array<Val<double>, 4>{weft::round(x), weft::remainder(x, -2.0), weft::pow(n, -1),
                                      weft::add(x > 0, x > 1)};
  };
  EXPECT_THAT(map(numpy, array({2.5})).item(), testing::ElementsAre(2, -1.5, 0, 1));
}

TEST(ScalarCode, ConvertsExplicitly) {
  expect_agreement(reals<double>(), []<class T>(T x, T /*y*/, T /*z*/) {
    return std::array<T, 6>{T(cast<int>(x)) + 1,
                            T(cast<std::uint8_t>(x * 40)) + 1,
                            T(cast<std::int64_t>(x)) + 1,
                            T(cast<bool>(x)),
                            cast<float>(x),
                            cast<float>(cast<float16>(x))};
  });
  const auto narrow = [](Val<double> x) {
    return std::array<Val<double>, 4>{Val<float>(x), static_cast<Val<int>>(x), Val<int>(-2.9),
                                      Val<bool>(x)};
  };
  EXPECT_THAT(map(narrow, array({1.1})).item(), testing::ElementsAre(1.1F, 1, -2, 1));
}

TEST(ScalarCode, LeavesAPlainChoiceBetweenAValAndANumber) {
  for (const bool flag : {false, true}) {
    const auto choose = [&](Val<double> x) { return flag ? x : 2.0; };
    EXPECT_EQ(map(choose, array({1.0})).item(), flag ? 1 : 2);
  }
}

TEST(ScalarCode, HasTheMembersAndFunctionsOfComplexNumbers) {
  const auto functions = []<class T>(T x, T y, T t) {
    using std::hypot, std::polar;
    using C = std::complex<T>;
    const C z(x, y), w = polar(t * t, x);
    C changed = z;
    changed.real(t);
    changed.imag(changed.imag() + 1);
    changed *= w;
    changed /= t;
    return std::array<C, 16>{changed,  norm(z),         arg(z),    abs(z),
                             conj(z),  z * w - 2.0,     t / z,     z / w,
                             sqrt(z),  exp(z) + log(w), pow(z, 3), pow(z, w) * pow(z, t),
                             tanh(-z), hypot(x, y, t),  T(z == w), where(z != w, z, Complex(0, 1))};
  };
  expect_agreement(moderate_reals(), functions, 1e-12);

  const auto members = [](auto z) {
    return std::array{z.real(), z.imag(), norm(z), norm(z.real()), arg(z - 3)};
  };
  EXPECT_THAT(map(members, array({Complex(3, -4)})).item(),
              testing::ElementsAre(3, -4, 25, 9, testing::DoubleEq(-std::numbers::pi / 2)));
}

template <class T>
std::complex<T> reflected(const std::complex<T>& z) {
  return std::conj(z) / std::norm(z) + std::imag(z);
}

TEST(ScalarCode, PassesAComplexValToATemplateOverItsParts) {
  const Complex z(2, -2);
  EXPECT_EQ(map([](auto w) { return reflected(w); }, array({z})).item(), reflected(z));
  Array<Complex> x = array({z});
  kernel([](Item /*it*/, Ref<Complex> r) { r(0) = reflected(r(0)) * r(0).real(); }).launch({1}, x);
  EXPECT_EQ(x.item(), reflected(z) * z.real());
}

TEST(ScalarCode, AppliesARealOperandToEachPartOfAComplexOne) {
  const auto draw = [](std::mt19937_64& engine) { return static_cast<double>(engine() % 9); };
  expect_agreement(triples<double>({0, -0.0, 2, infinity}, draw), []<class T>(T x, T y, T t) {
    const std::complex<T> z(x, y);
    return std::array<std::complex<T>, 7>{z + t, t + z, z - t, t - z, z * t, 2.0 * z, z / t};
  });
}

// A program may already have these names, from `std` or of its own.
namespace beside_std {
using namespace std;
using namespace weft;
static_assert(max(1, 2) == 2 && min(1.0, 2.0) == 1 && clamp(5, 0, 3) == 3 && max({1, 3, 2}) == 3);
static_assert(is_same_v<decltype(max(1, 2)), const int&> && max(1, 2.5) == 2.5);
}  // namespace beside_std

namespace own {
template <class T>
constexpr int max(T /*a*/, T /*b*/) {
  return -1;
}
template <class A, class B>
constexpr int min(A /*a*/, B /*b*/) {
  return -1;
}
template <class T>
constexpr int where(bool /*condition*/, T /*a*/, T /*b*/) {
  return -1;
}
template <class T>
T lerp(T a, T /*b*/, T /*t*/) {
  return -a;
}
}  // namespace own

namespace beside_own {
using own::max, own::min, own::where;
using weft::max, weft::min, weft::where;  // NOLINT(misc-unused-using-decls): they must lose
static_assert(max(1, 2) == -1 && min(1, 2.0) == -1 && where(true, 1, 2) == -1);
}  // namespace beside_own

TEST(ScalarCode, PrefersAProgramsOwnFunction) {
  using own::lerp;
  EXPECT_EQ(map([](auto x) { return lerp(x, x, x); }, array({1.0})).item(), -1);
}

}  // namespace scalars
}  // namespace
}  // namespace test
