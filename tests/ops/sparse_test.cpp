// The typed interface for building sparse matrices. tests/numpy compares the results with SciPy's.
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
  EXPECT_ELEMENTS((a * (3 * one)).toarray(), 3, 0, 0, 3);
  EXPECT_ELEMENTS((array({10, 20}) * a.multiply(2)).data(), 20, 80, 40);
  EXPECT_REFUSED(a * ones({3}), ShapeError, "multiply");
  EXPECT_REFUSED(kron(sparse::eye(1, 70000), sparse::eye(1, 70000)), ShapeError, "int64_t");
}

}  // namespace
}  // namespace test
