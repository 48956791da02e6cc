// The typed interface of tridiagonal solves, reusable factors and matrix functions, and its errors.
// Their results on random problems are compared with SciPy's in numpy/.
#include "support.hpp"

namespace test {
namespace {

auto are_near(const std::vector<double>& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-12), expected);
}

TEST(Tridiagonal, TakesNumbersAndBroadcasts) {
  const Array<double> b = array({{1.0, 2.0}, {0.0, 0.0}, {1.0, 2.0}});
  EXPECT_THAT(linalg::solve_tridiagonal(-1, 2, -1, b, 0).to_vector(), are_near({1, 2, 1, 2, 1, 2}));
  double gap = 1;
  const auto swap =
      jit([&](const Array<double>& x) { return linalg::solve_tridiagonal(gap, 0, gap, x); });
  EXPECT_ELEMENTS(swap(b), 2, 1, 0, 0, 2, 1);
  gap = 2;
  EXPECT_ELEMENTS(swap(b), 1, 0.5, 0, 0, 1, 0.5);
  EXPECT_EQ(linalg::solve_tridiagonal(1, 2, 1, ones<int>({0, 3})).shape(), Shape({0, 3}));
  static_assert(
      std::same_as<decltype(linalg::solve_tridiagonal(1.0, 2, 1, ones<float>({3}))), Array<float>>);
}

TEST(Tridiagonal, RefusesWhatItCannotSolve) {
  const Array<double> b = ones({3, 2});
  EXPECT_REFUSED(linalg::solve_tridiagonal(ones({2, 2}), 2, 1, b, 0), ShapeError,
                 "Put any number before lower");
  EXPECT_REFUSED(linalg::solve_tridiagonal(1, 2, 1, b(0, 0)), ShapeError, "b needs an axis");
  EXPECT_REFUSED(linalg::solve_tridiagonal(1, 1, 1, b).to_vector(), LinalgError,
                 "solve_tridiagonal: matrix 0 of the batch");
}

TEST(Tridiagonal, IgnoresTheReplicasThatSkipIt) {
  const auto solve_if_regular = [](const Array<double>& diagonal) {
    Array<double> x = ones({2});
    cond(
        diagonal != 1, [&] { x = linalg::solve_tridiagonal(1, diagonal, 1, x); }, [] {});
    return x;
  };
  EXPECT_THAT(vmap(solve_if_regular)(array({1.0, 3.0})).to_vector(), are_near({1, 1, 0.25, 0.25}));
}

TEST(LuFactors, PassThroughJit) {
  const Array<double> a = array({{0.0, 2.0}, {1.0, 1.0}}), b = array({2.0, 4.0});
  const auto factor = jit([](const Array<double>& m) { return linalg::lu_factor(m); });
  const auto solve = jit([](const linalg::LuFactors<double>& f, const Array<double>& side) {
    return linalg::lu_solve(f, side);
  });
  EXPECT_ELEMENTS(solve(factor(a), b), 3, 1);
  const auto [lu, piv] = factor(a);
  EXPECT_ELEMENTS(lu, 1, 1, 0, 2);
  EXPECT_ELEMENTS(linalg::lu_solve({lu, piv}, b, linalg::Trans::transpose), 1, 2);
  EXPECT_REFUSED(linalg::lu_solve({lu, piv}, b, 3), Error, "trans is 3");
  EXPECT_REFUSED(linalg::lu_solve({eye(3), piv}, ones({3})), ShapeError,
                 "Take both from lu_factor");
  EXPECT_REFUSED(linalg::cho_solve(a, ones({3})), ShapeError, "cho_solve: a has the shape");
}

TEST(MatrixFunctions, KeepTheirTypesAndTakeEmptyArrays) {
  const Array<int> fibonacci = array({{1, 1}, {1, 0}});
  EXPECT_ELEMENTS(linalg::matrix_power(fibonacci, 10), 89, 55, 55, 34);
  EXPECT_REFUSED(linalg::matrix_power(fibonacci, -1), Unsupported, "Pass cast<double>(a)");
  EXPECT_REFUSED(linalg::expm(ones({2, 3})), ShapeError, "expm: it takes square matrices");
  EXPECT_EQ(linalg::matrix_rank(fibonacci(0)).item(), 1);
  for (const Shape& shape : {Shape{0, 0}, Shape{0, 2, 2}}) {
    const Array<double> nothing = zeros(shape);
    EXPECT_EQ(linalg::expm(nothing).shape(), shape);
    EXPECT_EQ(linalg::matrix_power(nothing, -2).shape(), shape);
    EXPECT_EQ(linalg::lu_solve(linalg::lu_factor(nothing), nothing).shape(), shape);
    EXPECT_EQ(linalg::cho_solve(nothing, nothing).shape(), shape);
    EXPECT_TRUE(all_equal(linalg::matrix_rank(nothing), 0));
    EXPECT_TRUE(all_equal(linalg::matrix_rank(nothing, 1e-3), 0));
  }
}

}  // namespace
}  // namespace test
