// The typed interface for building sparse matrices, and the products that need typed code to reach.
// tests/numpy compares results with SciPy's.
#include <weft/krylov.hpp>

#include "../support.hpp"

namespace test {
namespace {

using Sparse = sparse::Csr<double>;

TEST(SparseDiagonals, TakeNumbersVectorsAndLists) {
  const Sparse line = sparse::diags({-1, 2, -1}, {-1, 0, 1}, {3, 3});
  EXPECT_ELEMENTS(line.toarray(), 2, -1, 0, -1, 2, -1, 0, -1, 2);
  const Array<double> side = array({1.0, 2.0}), middle = array({3.0, 4.0, 5.0});
  EXPECT_ELEMENTS(sparse::diags({middle, -side, 7}, {0, -1, 1}).data(), 3, 7, -1, 4, 7, -2, 5);
  EXPECT_ELEMENTS(sparse::diags({{3, 4, 5}, {1, 2}}, {0, 1}).data(), 3, 1, 4, 2, 5);
  EXPECT_ELEMENTS(sparse::diags(std::vector{middle, side}, {0, 1}).data(), 3, 1, 4, 2, 5);
  EXPECT_ELEMENTS(sparse::diags({3.0, 4.0, 5.0}).diagonal(), 3, 4, 5);
  EXPECT_EQ(sparse::diags(side, 1).shape(), Shape(3, 3));
  static_assert(std::is_same_v<decltype(sparse::diags({1.0F, 2.0F})), sparse::Csr<float>>);
  static_assert(std::is_same_v<decltype(sparse::diags<float, std::int64_t>({1, 2})),
                               sparse::Csr<float, std::int64_t>>);
  EXPECT_REFUSED(sparse::diags({side, side}, {0}), ShapeError, "1 offsets for 2 diagonals");
  EXPECT_REFUSED(sparse::diags({side, side}, {1, 0}), ShapeError, "has 3 elements, and 2 were");
  EXPECT_REFUSED(sparse::diags({1, 2}, {1, 1}, {3, 3}), ShapeError, "given twice");
  EXPECT_REFUSED(sparse::diags(1, 4, {3, 3}), ShapeError, "offset 4 is outside");
}

TEST(SparseProducts, AreElementwiseOrKronecker) {
  const Sparse a = sparse::diags({1, 2}, {0, 1}, {2, 2}), one = sparse::identity(2);
  EXPECT_ELEMENTS(sparse::eye(2, 3, 1).toarray(), 0, 1, 0, 0, 0, 1);
  EXPECT_ELEMENTS(weft::kron(one, a).indices(), 0, 1, 1, 2, 3, 3);
  EXPECT_ELEMENTS((a * (3 * one)).data(), 3, 3);
  EXPECT_EQ((one * sparse::eye(2, 2, 1)).nnz(), 0);
  EXPECT_ELEMENTS((array({10, 20}) * a.multiply(2)).data(), 20, 80, 40);
  EXPECT_REFUSED(a * ones({3}), ShapeError, "multiply");
  EXPECT_REFUSED(kron(sparse::eye(1, 70000), sparse::eye(1, 70000)), ShapeError, "int64_t");
}

TEST(SparseProducts, ShareALongRowInEachReplica) {
  constexpr int length = 70000;
  const Sparse a = kron(sparse::diags({0.0, 1.0}), Sparse(ones({1, length})));
  const auto scaled = [&](const Array<double>& factor) {
    return matmul(a.with_data(a.data() * factor), arange<double>(2 * length));
  };
  constexpr double sum = 1.5 * length * length - 0.5 * length;
  EXPECT_ELEMENTS(vmap(scaled)(array({1.0, -2.0})), 0, sum, 0, -2 * sum);
}

// The solver's own check of the residual would correct a wrong product, but only by more
// iterations.
TEST(SparseSlices, LeaveASolveAsItWas) {
  using Complex = std::complex<double>;
  // A matrix is sliced only if it fills the device, which a simulator's few groups make easy.
  const int size = default_device().backend() == Backend::cuda ? 140001 : 10007, far = 371;
  const Array<Complex> wave = exp(arange<double>(size) * Complex(0, 1));
  // Bands, of which some are short; scattered entries in a few rows; and one long row.
  const Array<int> some = arange<int>(10000);
  const sparse::Csr<Complex> half =
      sparse::diags({wave, wave, wave}, {1, far, size - 900}, {size, size}) +
      sparse::Csr<Complex>(wave(range(10000)) / 99, minimum(some, 600) + 5000, some * 11 % size,
                           {size, size});
  const sparse::Csr<Complex> a =
      half + transpose(half.with_data(conj(half.data()))) + sparse::diags(12 + real(wave));
  const auto by_columns = [&](const Array<Complex>& x) {
    return eval(matmul(a, stack(std::vector{x, x}, 1))(all(), 0));
  };
  const auto sliced = linalg::cg(a, wave), plain = linalg::cg(by_columns, wave);
  EXPECT_EQ(sliced.iterations.item(), plain.iterations.item());
  EXPECT_LT(max(abs(sliced.x - plain.x)).item(), 1e-13);
}

}  // namespace
}  // namespace test
