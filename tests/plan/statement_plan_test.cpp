// A plain statement is planned like a function, and keeps a statement's guarantees.
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

template <class Action>
std::int64_t launches_in(const Action& action) {
  return added(&Counters::launches, action);
}

/// The sums of the rows, left inside the formula as the library's composed operations leave them.
Expr<double> row_sums(const Expr<double>& x) {
  return detail::make_expr<double>(
      detail::reduce(detail::Reduction::sum, detail::formula_of(x), Axes{1}, 0));
}

TEST(StatementPlan, ACostlyBroadcastOperandIsComputedOnceIfThatRepaysALaunch) {
  // A real GPU needs more work than the others to repay a launch.
  const int large = default_device().backend() <= Backend::sim ? 300 : 16000;
  for (const int rows : {2, large}) {
    const Array<float> row = counted<float>({256}) / 256, m = full<float>({rows, 256}, 2);
    Array<float> r = zeros_like(m);
    EXPECT_EQ(launches_in([&] { r = m * exp(sin(row)); }), rows == large ? 2 : 1);
    const std::vector<float> last = r(rows - 1).to_vector();
    for (int i = 0; i < 256; ++i) ASSERT_NEAR(last[i], 2 * std::exp(std::sin(i / 256.0)), 1e-5);
    EXPECT_EQ(launches_in([&] { r = m * (row + 1); }), 1);
  }
}

TEST(StatementPlan, ALargeSharedValueIsRecomputedToSaveMemory) {
  const auto kernels = [](int count) {
    const Expr<float> shared = exp(sin(broadcast_to(ones<float>({1}), {count})));
    const std::string text = (roll(shared, 1, 0) + shared).source("cpu");
    const std::string first_line = text.substr(0, text.find('\n'));
    return text.find(first_line, 1) == std::string::npos ? 1 : 2;
  };
  EXPECT_EQ(kernels(1 << 20), 2);
  EXPECT_EQ(kernels(1 << 24), 1);
}

TEST(StatementPlan, SharedValuesAreBoundedTogether) {
  // Each value takes 12 MiB, so two fit.
  const Expr<float> x = +broadcast_to(ones<float>({1}), {3 << 20});
  const auto term = [](const Expr<float>& shared) { return shared * roll(shared, 1, 0); };
  const std::string text =
      (term(exp(sin(x))) + term(exp(cos(x))) + term(log(tan(x))) + term(tan(exp(x)))).source("cpu");
  const std::string first_line = text.substr(0, text.find('\n'));
  int kernels = 0;
  for (auto at = text.find(first_line); at != std::string::npos; at = text.find(first_line, at + 1))
    ++kernels;
  EXPECT_THAT(kernels, testing::AllOf(testing::Ge(2), testing::Le(3)));
}

TEST(StatementPlan, SharingChecksNoIndexThatTheStatementDoesNotRead) {
  const int n = default_device().backend() <= Backend::sim ? 100'000 : 3'000'000;
  const Array<double> x = zeros({n});
  const Array<int> next = arange<int>(n) + 1, first = zeros<int>({n});
  const Expr<double> e = exp(sin(take(x, next)));  // only its last element has a bad index
  EXPECT_TRUE(all_equal(e(range(1, n - 1)) - e(range(0, n - 2)), 0));
  EXPECT_TRUE(all_equal(take(exp(take(x, {0, 1, n})), first), 1));
  EXPECT_THROW((void)(e + roll(e, 1, 0)).to_vector(), IndexError);
}

TEST(StatementPlan, TheBinaryOfAFormulaIsOneKernelAtAnySize) {
  const Array<float> m = ones<float>({1000, 1000}), row = ones<float>({1000});
  EXPECT_THAT((m * sin(row)).binary("cpu"), testing::StartsWith("\177ELF"));
}

TEST(StatementPlan, RowsAreNormalisedInPlaceByOneKernel) {
  Array<double> x = counted<double>({20, 32});
  const auto normalise = [&] { x /= row_sums(x); };
  EXPECT_EQ(added(&Counters::allocations, normalise), 0);
  EXPECT_EQ(x.to_vector(), listed(640, [](int i) { return i / (1024.0 * (i >> 5) + 496); }));
  EXPECT_EQ(launches_in(normalise), 1);
}

TEST(StatementPlan, ARowsTotalMayReplaceAnOperandThatTheWholeRowReads) {
  const Array<double> x = ones<double>({20, 700});
  Array<double> r = counted<double>({20, 1});
  r += row_sums(x * r);
  EXPECT_EQ(r.to_vector(), listed(20, [](int i) { return 701.0 * i; }));
}

TEST(StatementPlan, ARearrangementThatSimplifiesToAViewIsNotWrittenInPlace) {
  Array<int> x = counted<int>({5000});
  x = flip(+x);
  EXPECT_EQ(x.to_vector(), listed(5000, [](int i) { return 4999 - i; }));
}

TEST(StatementPlan, ANewScalarSharesThePlanAndCompilesNothing) {
  const Array<int> x = counted<int>({7});
  const auto check = [&](int a, int b, int c) {
    EXPECT_EQ((x * a + x * b + c).to_vector(), listed(7, [&](int i) { return i * (a + b) + c; }));
  };
  check(1, 1, 0);
  EXPECT_EQ(added(&Counters::compiles, [&] { check(2, 3, 4); }), 0);
}

TEST(StatementPlan, TemporariesAreOneBlockThatGoesBackToThePool) {
  const Array<double> x = ones<double>({4, 50});
  Array<double> r = zeros_like(x);
  const auto statement = [&] { r = roll(row_sums(roll(row_sums(x), 1, 0) * x), 1, 0) + x; };
  for (int run = 0; run < 3; ++run) EXPECT_EQ(added(&Counters::allocations, statement), 1);
  EXPECT_TRUE(all_equal(r, 2501));
}

}  // namespace
}  // namespace test
