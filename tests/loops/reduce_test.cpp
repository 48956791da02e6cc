// Reductions: the known faults, and the public forms. tests/numpy checks the values at large.
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

TEST(Reduce, TakesAxesAndOptions) {
  const Array<int> x = counted<int>({2, 3, 2});
  EXPECT_EQ(sum(x).shape(), Shape{});
  EXPECT_ELEMENTS(sum(x, 1), 6, 9, 24, 27);
  EXPECT_EQ(sum(x, {0, -1}, keepdims).shape(), (Shape{1, 3, 1}));
  EXPECT_EQ(sum(x, keepdims).shape(), (Shape{1, 1, 1}));
  EXPECT_EQ(sum(x, {}).shape(), x.shape());
  EXPECT_ELEMENTS(max(x, {1}), 4, 5, 10, 11);
  EXPECT_EQ(mean(x).item(), 5.5);
  EXPECT_EQ(var(x, ddof(1)).item(), 13);
  EXPECT_ELEMENTS(stddev(x, {0}, keepdims)(0, 0), 3, 3);
  EXPECT_TRUE(any(x > 10).item());
  EXPECT_FALSE(all(x).item());
  EXPECT_REFUSED(sum(x, 3), ShapeError, "sum: axis 3");
  EXPECT_REFUSED(mean(x, {0, -3}), ShapeError, "twice");
}

TEST(Reduce, OfNothingIgnoresWhatThePoolHeld) {
  const auto dirty = [] { static_cast<void>(full<float>({3}, 77)); };
  dirty();
  EXPECT_EQ(sum(zeros<float>({0})).item(), 0);
  dirty();
  EXPECT_EQ(prod(zeros<float>({0})).item(), 1);
  dirty();
  EXPECT_ELEMENTS(sum(zeros<float>({0, 3}), 0), 0, 0, 0);
  EXPECT_TRUE(all(zeros<float>({0})).item());
  EXPECT_TRUE(std::isnan(mean(zeros<float>({0})).item()));
  EXPECT_REFUSED(max(zeros<float>({0})), ShapeError, "no elements");
}

TEST(Reduce, InfinitiesAreAnswers) {
  EXPECT_EQ(min(array({INFINITY, INFINITY})).item(), INFINITY);
  EXPECT_EQ(max(array({-INFINITY})).item(), -INFINITY);
  EXPECT_EQ(argmax(full({100}, -INFINITY)).item(), 0);
  EXPECT_EQ(sum(array<double>({1, INFINITY, 1})).item(), INFINITY);
}

TEST(Reduce, TheFirstOfEqualsWins) {
  EXPECT_ELEMENTS(argmax(array<int>({{0, 7, 7, 7}, {7, 7, 7, 7}}), 1), 1, 0);
  const Array<float> level = ones<float>({100000});
  EXPECT_EQ(argmax(level).item(), 0);
  EXPECT_EQ(argmin(flip(level)).item(), 0);
}

TEST(Reduce, NaNWins) {
  for (const int size : {4, 100000}) {
    Array<float> x = array<float>({1, NAN, 5, NAN});
    x.resize({size});
    x(-1) = NAN;
    EXPECT_EQ(argmax(x).item(), 1);
    EXPECT_EQ(argmin(x).item(), 1);
    EXPECT_TRUE(std::isnan(max(x).item()));
    EXPECT_TRUE(std::isnan(min(x).item()));
  }
  EXPECT_EQ(argmax(array({NAN, NAN})).item(), 0);
}

TEST(Reduce, AccumulatesWider) {
  EXPECT_EQ(sum(array<float16>({40000, 40000, -40000, -40000}), 0).item(), 0.0F);
  EXPECT_ELEMENTS(sum(ones<float16>({4096, 2}), 0), 4096.0F, 4096.0F);
  EXPECT_ELEMENTS(sum(cast<float>(ones<bfloat16>({4096, 2})), 0), 4096, 4096);
  EXPECT_EQ(sum(full<std::int8_t>({1000}, 127)).item(), 127000);
  EXPECT_FLOAT_EQ(sum(broadcast_to(array({0.1F}), {30000000})).item(), 3e6);
  EXPECT_DOUBLE_EQ(sum(broadcast_to(array({0.1}), {10000000})).item(), 1e6);
  EXPECT_EQ(var(array({1e9 + 1, 1e9 + 3})).item(), 1);
}

TEST(Reduce, FusesItsProducer) {
  const Array<float> a = ones<float>({600, 1000});
  const Array<float> b = zeros<float>({600, 1000});
  const MemoryLimit one_percent(2 * 600 * 1000 * 4 / 100);
  EXPECT_EQ(sum(square(a - b) * 2).item(), 1200000);
  EXPECT_TRUE(all_equal(mean(a - b, 0), 1));
  EXPECT_TRUE(all_equal(var(a + b, 1), 0));
  EXPECT_EQ(added(&Counters::launches, [&] { EXPECT_TRUE(all_equal(mean(abs(b - a), 1), 1)); }), 1);
}

TEST(Reduce, GivesTheSameBitsEachTime) {
  const Array<float> x = sin(arange<float>(1000003));
  const float first = sum(x).item();
  for (int i = 0; i < 10; ++i) EXPECT_EQ(sum(eval(x)).item(), first);
}

}  // namespace
}  // namespace test
