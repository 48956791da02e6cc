// Derivatives of factorisations through the typed interface, where they nest or meet control flow.
// The rules themselves are checked in numpy/test_factorisation_gradients.py.
#include "trace_support.hpp"

namespace test {
namespace {

double largest_difference(const Array<double>& a, const Array<double>& b) {
  return max(abs(a - b)).item();
}

TEST(FactorisationGrad, EqualEigenvaluesHaveASecondDerivativeInEitherOrder) {
  // This is the squared norm of the symmetric matrix minus 1, and it is least at `one`.
  const auto penalty = [](const Array<double>& a) { return sum(square(linalg::eigvalsh(a) - 1)); };
  const Array<double> one = eye<double>(2), direction = array({{1.0, 7.0}, {2.0, 5.0}});
  const Array<double> expected = array({{2.0, 0.0}, {8.0, 10.0}});
  const auto slope = [&](const Array<double>& a) { return jvp(penalty, a, direction).second; };
  EXPECT_LT(largest_difference(jvp(grad(penalty), one, direction).second, expected), 1e-13);
  EXPECT_LT(largest_difference(grad(slope)(one), expected), 1e-13);
}

TEST(FactorisationGrad, AMatrixFunctionOfTheIdentityDifferentiatesInALoop) {
  const auto fourth_root = [](Array<double> a) {
    repeat_n(2, [&] {
      const auto [w, v] = linalg::eigh(a);
      a = matmul(v * sqrt(w), transpose(v));
    });
    return sum(a);
  };
  EXPECT_LT(
      largest_difference(grad(fourth_root)(eye<double>(2)), array({{0.25, 0.0}, {0.5, 0.25}})),
      1e-14);
}

TEST(FactorisationGrad, ALoopMayRunInTheEigenbasis) {
  // This is the sum of the cube of the symmetric matrix, whose slope at 1 is thrice the direction.
  const auto cubed = [](const Array<double>& a) {
    const auto parts = linalg::eigh(a);
    Array<double> scaled = parts.eigenvectors;
    repeat_n(3, [&] { scaled *= parts.eigenvalues; });
    return sum(matmul(scaled, transpose(parts.eigenvectors)));
  };
  const Array<double> one = eye<double>(2), distinct = array({{1.0, 0.0}, {0.0, 2.0}});
  EXPECT_LT(largest_difference(grad(cubed)(one), array({{3.0, 0.0}, {6.0, 3.0}})), 1e-13);
  const Array<double> curvature = jvp(grad(cubed), distinct, one).second;
  EXPECT_LT(largest_difference(curvature, array({{6.0, 0.0}, {18.0, 12.0}})), 1e-12);
}

TEST(FactorisationGrad, AMatrixThatIsNotSelectedContributesNothing) {
  const Array<double> both = reshape(array<double>({0, 0, 0, 0, 2, 0, 0, 4}), {2, 2, 2});
  const auto last = [](const Array<double>& a) { return eval(linalg::slogdet(a).logabsdet(1)); };
  EXPECT_ELEMENTS(grad(last)(both), 0, 0, 0, 0, 0.5, 0, 0, 0.25);
}

}  // namespace
}  // namespace test
