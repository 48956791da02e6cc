// Formulas: fusion, laziness, and their limits. tests/numpy checks the values at large.
#include <cmath>
#include <cstring>

#include "support.hpp"

namespace test {
namespace {

TEST(Formula, IsOneLaunchAndOneAllocation) {
  const Array<float> a = counted<float>({3, 4});
  const Array<int> b = counted<int>({4});
  const auto statement = [&] {
    const Array<float> r =
        where(a > 3, sin(a) + 2.5 * cast<float>(b), roll(a, 1, 0))(range(1, none)) +
        pad(concatenate(std::tie(b, b))(range(3)), {1, 0}) * reshape(transpose(a * a), {3, 4})(0);
    EXPECT_NEAR(r(1, 3).item(), std::sin(11.0) + 7.5 + 2 * 1, 1e-5);
  };
  EXPECT_EQ(added(&Counters::launches, statement), 1);
  EXPECT_EQ(added(&Counters::allocations, statement), 1);
}

TEST(Formula, ANewSizeOrScalarCompilesNothing) {
  const auto step = [](int rows, int columns, double dt) {
    const Array<double> u = ones<double>({rows, columns});
    EXPECT_EQ(sum(eval(u + dt * u * u)).item(), rows * columns * (1 + dt));
  };
  step(10, 12, 0.5);
  EXPECT_EQ(added(&Counters::compiles,
                  [&] {
                    step(7, 3, 0.25);
                    step(1, 2, 1);
                    step(501, 999, 0);
                  }),
            0);
}

TEST(Formula, ThrowsIfAnOperandChangedSinceItWasMade) {
  Array<int> a = ones<int>({2});
  Array<int> out = zeros<int>({2});
  const Expr<int> doubled = 2 * a;
  EXPECT_ELEMENTS(doubled, 2, 2);
  a(0) = 5;
  EXPECT_REFUSED(out = doubled + a, Error, "store it in an Array");
  EXPECT_REFUSED(sum(doubled), Error, "store it in an Array");
  EXPECT_ELEMENTS(out, 0, 0);

  const Expr<int> again = 2 * a;
  static_cast<void>(std::as_const(a).data());
  EXPECT_ELEMENTS(again, 10, 2);
  static_cast<void>(a.data());
  EXPECT_REFUSED(eval(again), Error, "assigned to after");
}

TEST(Formula, KeepsItsOperandsAlive) {
  const Expr<int> later = arange<int>(3) + 1;
  const Array<int> reuser = full<int>({3}, -1);
  EXPECT_ELEMENTS(later, 1, 2, 3);
}

TEST(Formula, RefusesWhereItIsWritten) {
  const Array<int> a = zeros<int>({3, 4});
  EXPECT_REFUSED(a + zeros<int>({5}), ShapeError, "add: the shapes (3, 4) and (5,)");
  EXPECT_REFUSED(a * a.to(other_device()), PlaceError, other_device().name());
  EXPECT_REFUSED(concatenate(std::tuple(a, zeros<int>({0, 4}, other_device()))), PlaceError,
                 "concatenate");
}

TEST(Formula, IntegerDivisionAgreesWithItsRemainder) {
  const Array<int> a = array({-9, 9, 7, INT32_MIN});
  const Array<int> b = array({4, -4, 0, -1});
  const auto [quotient, rest] = divmod(a, b);
  EXPECT_ELEMENTS(quotient, -3, -3, 0, INT32_MIN);
  EXPECT_ELEMENTS(rest, 3, -3, 0, 0);
  EXPECT_ELEMENTS(a / b, -2, -2, 0, INT32_MIN);
  EXPECT_ELEMENTS(a % b, -1, 1, 0, 0);
  EXPECT_ELEMENTS(pow(array({3, 1, -1, 0}), array({-2, -2, -3, -1})), 0, 1, -1, 0);
}

TEST(Formula, RoundsEachOperation) {
  const Array<float> a = array({1 + 0x1p-12F});
  EXPECT_EQ((a * a - 1).item(), 0x1p-11F);
  EXPECT_EQ(fma(a, a, -1).item(), 0x1p-11F + 0x1p-24F);
  EXPECT_EQ((array({0x1p-126F}) / 4).item(), 0x1p-128F);
}

TEST(Formula, RoundsProductsBetweenNeighbouringSumsAndDifferences) {
  const double near_one = 1 + 0x1p-30;
  const Array<std::complex<double>> z = full({1000}, std::complex(near_one, near_one));
  EXPECT_TRUE(all_equal(real(eval(z * z)), 0.0));
  EXPECT_TRUE(all_equal(imag(eval(z * conj(z))), 0.0));
}

TEST(Formula, AnElementsBitsDoNotDependOnItsPosition) {
  const Array<float> x = linspace<float>(-30, 30, 1237);
  const auto f = [](const auto& v) { return sin(v) * exp(v / 9) + cos(v); };
  const Array<float> whole = f(x);
  for (const Range part : {range(1, none), range(1230, none), range(none, none, -3), range(5, 6)}) {
    EXPECT_EQ(f(x(part)).to_vector(), whole(part).to_vector());
  }
}

TEST(Formula, SplitsByItselfWhenLong) {
  const Array<int> one = ones<int>({5});
  Expr<int> chain = one;
  for (int i = 0; i < 100000; ++i) chain = chain + one;
  EXPECT_TRUE(all_equal(chain, 100001));

  Expr<std::int64_t> wide = 0;
  for (int i = 1; i <= 300; ++i) wide = wide + full<std::int64_t>({5}, i) * i;
  EXPECT_TRUE(all_equal(wide, 300 * 301 * 601 / 6));
}

TEST(Formula, CountsSharedPartsOnce) {
  Expr<std::int64_t> doubling = ones<std::int64_t>({3});
  for (int i = 0; i < 60; ++i) doubling = doubling + doubling;
  EXPECT_EQ(
      added(&Counters::launches, [&] { EXPECT_TRUE(all_equal(doubling, std::int64_t{1} << 60)); }),
      1);

  Expr<std::int64_t> spreading = array<std::int64_t>({1, 0});
  for (int i = 0; i < 30; ++i) spreading = roll(spreading, 1) + spreading;
  EXPECT_TRUE(all_equal(spreading, 1 << 29));
}

TEST(Formula, JoinsThousandsOfArrays) {
  std::vector<Array<int>> parts;
  std::vector<int> expected;
  for (int i = 0; i < 2000; ++i) {
    parts.push_back(array({i, -i}));
    expected.insert(expected.end(), {i + 1, 1 - i});
  }
  EXPECT_EQ((concatenate(parts) + 1).to_vector(), expected);
}

TEST(Formula, SplitsWhenItsStridesOutgrowAKernel) {
  constexpr int rank = 17;
  const Array<int> bits = counted<int>(std::vector<int>(rank, 2));
  Expr<int> total = 0;
  std::vector<int> expected(bits.size());
  for (int turn = 0; turn < 60; ++turn) {
    const int a = turn % rank;
    const int b = (a + 1 + turn / rank) % rank;
    total = total + swapaxes(bits, -1 - a, -1 - b);
    for (int i = 0; i < bits.size(); ++i)
      expected[i] += (i >> a & 1) == (i >> b & 1) ? i : i ^ (1 << a | 1 << b);
  }
  EXPECT_TRUE(total.to_vector() == expected);
  EXPECT_EQ(sum(transpose(ones<int>(std::vector<int>(max_rank, 1)))).item(), 1);
}

TEST(Formula, DividesPositionsOfUpTo50Bits) {
  for (const std::int64_t columns : {2, 3, 7, 641, 65535, 65537}) {
    const std::int64_t rows = (std::int64_t{1} << 50) / columns, step = rows * columns / 997;
    const Expr<int> all = ravel(broadcast_to(counted<int>({columns}), {rows, columns}) + 1);
    EXPECT_EQ(all(range(rows * columns - 1, none, -step))(range(997)).to_vector(),
              listed(997, [&](int i) {
                return static_cast<int>((rows * columns - 1 - i * step) % columns + 1);
              }));
  }
}

TEST(Formula, CountsBeyond32Bits) {
  constexpr std::int64_t rows = std::int64_t{1} << 33;
  const Expr<int> endless = broadcast_to(array({0, 10, 20}), {rows, 3});
  const Expr<int> end = roll(ravel(endless), 1)(range(-4, none));
  EXPECT_ELEMENTS(end, 10, 20, 0, 10);
  EXPECT_EQ(argmax(end).item(), 1);
  EXPECT_ELEMENTS(pad(endless, {{0, 1}, {0, 0}}, -1)(range(rows - 1, none), 2), 20, -1);
}

TEST(Formula, Rearranges) {
  const Array<int> a = array({1, 2, 3});
  EXPECT_ELEMENTS(roll(a, -1), 2, 3, 1);
  EXPECT_ELEMENTS(pad(a, 1), 0, 1, 2, 3, 0);
  EXPECT_ELEMENTS(pad(a, {0, 2}, 9), 1, 2, 3, 9, 9);
  EXPECT_ELEMENTS(pad(a, {{4, 0}}, PadMode::reflect), 1, 2, 3, 2, 1, 2, 3);
  EXPECT_ELEMENTS(stack(std::tuple(a, 0.5 * a), 1), 1, 0.5, 2, 1, 3, 1.5);
}

}  // namespace
}  // namespace test
