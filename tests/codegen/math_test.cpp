// The public functions: their result types, and that each name reaches the operation that it says.
#include <bit>
#include <cmath>
#include <numbers>

#include "support.hpp"

namespace test {
namespace {

using namespace std::complex_literals;
using std::numbers::pi;

template <class T, class E>
constexpr bool gives = std::is_same_v<E, Expr<T>>;

static_assert(gives<float, decltype(2.5 * std::declval<Array<float>>())>);
static_assert(gives<double, decltype(0.5F * std::declval<View<const int>>())>);
static_assert(gives<std::complex<float>, decltype(1i * std::declval<Expr<float>>())>);
static_assert(
    gives<float, decltype(std::declval<Array<std::int64_t>>() + std::declval<Array<float>>())>);
static_assert(
    gives<float, decltype(std::declval<Array<float16>>() + std::declval<Array<bfloat16>>())>);
static_assert(gives<std::uint8_t, decltype(std::declval<Array<std::uint8_t>>() + 1)>);
static_assert(std::is_convertible_v<Expr<float>, Array<double>> &&
              !std::is_convertible_v<Expr<double>, Array<float>>);
static_assert(!std::is_assignable_v<Array<float>&, Array<int>> &&
              !std::is_assignable_v<Array<int>&, double>);
static_assert(!std::is_constructible_v<bool, Expr<bool>> &&
              !std::is_convertible_v<Array<float>, float>);

TEST(Math, AnIntegerHasNoNegativeZero) {
  const Array<double> x = array<double>({-0.0, -0.3, 0.3, -1.5});
  EXPECT_ELEMENTS(signbit(cast<double>(cast<int>(x))), false, false, false, true);
  EXPECT_ELEMENTS(signbit(cast<float>(cast<std::int64_t>(cast<float>(x)))), false, false, false,
                  true);
}

TEST(Math, Operators) {
  const Array<int> a = array({13});
  EXPECT_ELEMENTS(stack(std::tuple(a + 2, 2 - a, a * 2, a / 2, a % 5, -a, +a)), 15, -11, 26, 6, 3,
                  -13, 13);
  EXPECT_ELEMENTS(stack(std::tuple(a & 6, a | 6, a ^ 6, a << 2, a >> 2, ~a)), 4, 15, 11, 52, 3,
                  -14);
  const Array<int> b = array({12, 13, 14});
  EXPECT_ELEMENTS(concatenate(std::tuple(b < a, b <= a)), true, false, false, true, true, false);
  EXPECT_ELEMENTS(concatenate(std::tuple(b > a, b >= a)), false, false, true, false, true, true);
  EXPECT_ELEMENTS(concatenate(std::tuple(b == a, b != a)), false, true, false, true, false, true);
  EXPECT_ELEMENTS(concatenate(std::tuple(a && 0, a || 0, !a)), false, true, false);

  Array<int> c = a;
  ((((c += 3) -= 1) *= 4) /= 2) %= 17;
  ((((c <<= 3) >>= 1) |= 1) &= 0x35) ^= 0xf;
  EXPECT_EQ(c.item(), 0x3a);
}

TEST(Math, OtherNames) {
  const Array<double> x = array({0.5});
  const auto near = [](double value) { return testing::DoubleNear(value, 1e-13); };
  EXPECT_ELEMENTS(stack(std::tuple(arcsin(x), arccos(x), arctan(x), arctan2(x, -1), arcsinh(x),
                                   arccosh(x + 1), arctanh(x))),
                  near(pi / 6), near(pi / 3), near(std::atan(0.5)), near(std::atan2(0.5, -1)),
                  near(std::asinh(0.5)), near(std::acosh(1.5)), near(std::atanh(0.5)));
  EXPECT_ELEMENTS(stack(std::tuple(radians(x), degrees(x), tgamma(x), gammaln(x), absolute(-x),
                                   power(x, 3), remainder(-x, 2))),
                  near(pi / 360), near(90 / pi), near(std::sqrt(pi)), near(std::log(pi) / 2), 0.5,
                  near(0.125), 1.5);
  EXPECT_EQ(conjugate(make_complex(x, 2)).item(), 0.5 - 2i);
  EXPECT_EQ(invert(array({5})).item(), -6);
}

TEST(Math, ClipWhereAndIsclose) {
  const Array<float> x = array<float>({-2, 0.5, 3});
  EXPECT_ELEMENTS(clip(x, 0, 1), 0, 0.5, 1);
  EXPECT_ELEMENTS(clip(x, none, 1), -2, 0.5, 1);
  EXPECT_ELEMENTS(clip(x, 0, none), 0, 0.5, 3);
  EXPECT_TRUE(std::isnan(clip(array({NAN}), 0, 1).item()));
  EXPECT_ELEMENTS(where(x > 0, 1, -1), -1, 1, 1);
  EXPECT_ELEMENTS(nan_to_num(array<float16>({NAN, -INFINITY, 2})), 0.0F, -65504.0F, 2.0F);
  EXPECT_EQ(nan_to_num(array({std::complex(1.0, std::nan(""))})).item(), 1.0);
  EXPECT_ELEMENTS(isclose(array<float>({1, 1, INFINITY, 0, NAN}),
                          array<float>({1.000001F, 1.001F, INFINITY, INFINITY, NAN})),
                  true, false, true, false, false);
}

TEST(Math, HalfScalarsRoundOnce) {
  EXPECT_EQ(float16(1 + 0x1p-11).bits(), 0x3c00);
  EXPECT_EQ(float16(1 + 0x1p-11 + 0x1p-40).bits(), 0x3c01);
  EXPECT_EQ(float16(65519.9).bits(), 0x7bff);
  EXPECT_EQ(float16(-65520).bits(), 0xfc00);
  EXPECT_EQ(bfloat16(3.140625).bits(), 0x4049);
  EXPECT_EQ(std::numeric_limits<float16>::max(), 65504.0F);
  EXPECT_EQ(std::numeric_limits<bfloat16>::epsilon(), 0x1p-7F);
  for (unsigned bits = 0; bits <= 0x7c00; ++bits) {
    ASSERT_EQ(float16(static_cast<float>(float16::from_bits(bits))).bits(), bits);
    ASSERT_EQ(static_cast<float>(bfloat16::from_bits(bits)), std::bit_cast<float>(bits << 16));
  }
}

/// Casts the midpoint of each pair of neighbouring halves, and the doubles just beside it.
template <class Half>
void check_casts_beside_ties(unsigned infinity) {
  std::vector<double> values;
  std::vector<unsigned> expected;
  const auto value_of = [](unsigned bits) { return static_cast<double>(Half::from_bits(bits)); };
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const unsigned below = std::min(bits, infinity - 2), sign = bits % 3 == 0 ? 0x8000 : 0;
    const double tie = value_of(bits) + (value_of(below + 1) - value_of(below)) / 2;
    for (const double factor : {1 - 0x1p-52, 1 - 0x1p-18, 1.0, 1 + 0x1p-18, 1 + 0x1p-52}) {
      values.push_back((sign != 0 ? -tie : tie) * factor);
      expected.push_back(sign | (bits + (factor < 1 ? 0 : factor > 1 ? 1 : bits % 2)));
    }
  }
  const std::vector<Half> found = eval(cast<Half>(array(values))).to_vector();
  EXPECT_TRUE(std::ranges::equal(found, expected, {}, &Half::bits));
  const auto lowest_nan = std::bit_cast<double>(0x7ff0000000000001ULL);
  EXPECT_ELEMENTS(isnan(cast<Half>(array<double>({lowest_nan, 1e300, 1e-320}))), true, false,
                  false);
}

TEST(Math, DoublesAreCastToHalvesWithOneRounding) {
  check_casts_beside_ties<float16>(0x7c00);
  check_casts_beside_ties<bfloat16>(0x7f80);
}

}  // namespace
}  // namespace test
