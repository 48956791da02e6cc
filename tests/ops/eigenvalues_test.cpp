// The typed interface of eig and lobpcg, and their errors. The sweeps against SciPy are in
// tests/numpy/test_eigenvalues.py.
#include <numbers>
#include <weft/solvers.hpp>

#include "support.hpp"

namespace test {
namespace {

constexpr int chain_size = 20;

/// Eigenvalue `j`, from 1, of the second difference with 0 beyond both ends.
double chain_value(int j) { return 2 - 2 * std::cos(std::numbers::pi * j / (chain_size + 1)); }
sparse::Csr<double> chain_matrix() {
  return sparse::diags({-1.0, 2.0, -1.0}, {-1, 0, 1}, {chain_size, chain_size});
}

TEST(Eig, GivesComplexResultsInOrder) {
  using Complex = std::complex<double>;
  const auto [values, vectors] = linalg::eig(array({{0, -2}, {2, 0}}));
  EXPECT_TRUE(allclose(values, array({Complex(0, -2), Complex(0, 2)}), 0, 1e-15).item());
  const double root = std::sqrt(0.5);
  EXPECT_TRUE(allclose(vectors, root * array<Complex>({1, 1, {0, 1}, {0, -1}}, {2, 2})).item());
  const Array<std::complex<float>> empty_values = linalg::eigvals(zeros<float>({4, 0, 0}));
  EXPECT_EQ(empty_values.shape(), Shape({4, 0}));
  EXPECT_THROW((void)linalg::eig(ones({2, 3})), ShapeError);
}

TEST(Eig, LargeMatricesGoThroughTheHost) {
  const auto values_of = jit([](const Array<double>& a) { return real(linalg::eigvals(a)); });
  Array<double> a = chain_matrix().toarray();
  for (int call = 0; call < 3; ++call, a *= 2)
    EXPECT_NEAR(values_of(a).to_vector()[1], chain_value(2) * (1 << call), 1e-12);
  a(3, 4) = NAN;
  EXPECT_REFUSED(values_of(a).to_vector(), LinalgError, "eigvals: the matrix holds a NaN");
}

TEST(Lobpcg, ACallableMayTakeAVectorOrTheBlock) {
  const Array<double> start = ones({chain_size, 2}), inside = cast<double>(arange(chain_size) > 0);
  const sparse::Csr<double> a = chain_matrix();
  const auto [values, vectors, iterations, residual] = linalg::lobpcg(a, start);
  EXPECT_NEAR(values.to_vector()[1], chain_value(chain_size - 1), 1e-12);
  EXPECT_TRUE(iterations > 0);
  EXPECT_TRUE(residual <= 1e-8);

  // With no axis, `roll` would mix the columns of a block.
  const auto of_vector = [&](const Array<double>& x) {
    return 2 * x - inside * roll(x, 1) - roll(inside * x, -1);
  };
  const auto of_block = [&](const Array<double>& x) { return matmul(a, x(all(), all())); };
  EXPECT_TRUE(allclose(linalg::lobpcg(of_vector, start).eigenvectors, vectors, 0, 1e-6).item());
  EXPECT_TRUE(allclose(linalg::lobpcg(of_block, start).eigenvectors, vectors, 0, 1e-6).item());
}

TEST(Lobpcg, DerivativesReachWhatACallableCaptures) {
  const sparse::Csr<double> a = chain_matrix();
  const Array<double> start = ones({chain_size, 1}), where = linspace(0, 1, chain_size);
  const auto loss = [&](const Array<double>& potential) {
    const auto hamiltonian = [&](const Array<double>& x) { return matmul(a, x) + potential * x; };
    const auto ground = linalg::lobpcg(hamiltonian, start, linalg::jacobi(a),
                                       {.tolerance = 1e-12, .largest = false});
    return eval(ground.eigenvalues(0) + sum(where * ground.eigenvectors(all(), 0)));
  };
  const Array<double> potential = square(where), direction = sin(9 * where);
  const double step = 1e-6;
  EXPECT_NEAR(
      sum(grad(loss)(potential) * direction).item(),
      (loss(potential + step * direction).item() - loss(potential - step * direction).item()) /
          (2 * step),
      1e-5);
}

TEST(Lobpcg, LeavesEigenvectorsThatAreNotTheMostExtreme) {
  const Array<double> second = sin(arange(1, chain_size + 1) * 2 * M_PI / (chain_size + 1));
  const Array<double> start = stack(std::vector{second, second}, 1);
  EXPECT_NEAR(linalg::lobpcg(chain_matrix(), start, {.largest = false}).eigenvalues(0).item(),
              chain_value(1), 1e-12);
  const Array<double> levels = array({1.0, 1.001, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0});
  const auto found = linalg::lobpcg(sparse::diags(levels), eye(8, 1, -1), {.largest = false});
  EXPECT_NEAR(found.eigenvalues.item(), 1, 1e-12);
}

TEST(Lobpcg, FollowsTheNumbersOfAKernelInALoop) {
  auto scale = kernel([](Item it, Ref<double> x, Val<double> by) { x(it.index(0)) *= by; });
  const Array<double> levels = array({1.0, 2.0, 3.0});
  for (int factor = 1; factor <= 5; ++factor) {
    const auto product = [&](Array<double> x) {
      repeat_n(2, [&] { scale.launch({3}, x, 1.0 * factor); });
      return eval(levels * x);
    };
    EXPECT_NEAR(linalg::lobpcg(product, ones({3, 1})).eigenvalues.item(), 3 * factor * factor,
                1e-9);
  }
}

TEST(Lobpcg, Errors) {
  const sparse::Csr<double> a = chain_matrix();
  const Array<double> start = ones({chain_size, 2});
  EXPECT_REFUSED(linalg::lobpcg(a, start, {.max_iterations = 2}).eigenvalues.to_vector(),
                 LinalgError, "lobpcg: it did not converge: the relative residual is");
  EXPECT_REFUSED(linalg::lobpcg(a, eval(start * NAN)).eigenvectors.to_vector(), LinalgError, "NaN");
  EXPECT_THROW((void)linalg::lobpcg(a, ones({chain_size})), ShapeError);
  EXPECT_THROW((void)linalg::lobpcg(a, ones({5, 2})), ShapeError);
  EXPECT_THROW((void)linalg::lobpcg([](const Array<double>& x) { return diff(x); }, start),
               ShapeError);
  EXPECT_THROW((void)linalg::lobpcg(a, start, {.tolerance = 0}), Error);
}

}  // namespace
}  // namespace test
