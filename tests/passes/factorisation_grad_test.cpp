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

Array<double> sum_of_function(const Array<double>& values, const Array<double>& vectors) {
  return sum(matmul(vectors * values, transpose(vectors)));
}

/// The loss is the sum of the matrix's logarithm, whose slope holds a divided difference.
template <class Loss>
void expect_nan_only_at_a_tie(const Loss& loss) {
  const auto slope = grad(loss);
  const Array<double> at_tie = slope(eye<double>(2)),
                      apart = slope(array({{1.0, 0.0}, {0.0, 2.0}}));
  EXPECT_TRUE(std::isnan(at_tie(1, 0).item())) << at_tie;
  EXPECT_LT(largest_difference(apart, array({{1.0, 0.0}, {2 * std::log(2.0), 0.5}})), 1e-14);
}

TEST(FactorisationGrad, ALimitThroughValuesFromElsewhereIsNaN) {
  expect_nan_only_at_a_tie([](const Array<double>& a) {
    return sum_of_function(log(linalg::eigvalsh(a)), linalg::eigh(a).eigenvectors);
  });
  expect_nan_only_at_a_tie([](const Array<double>& a) {
    const Array<double> v = linalg::eigh(a).eigenvectors, whole = tril(a) + transpose(tril(a, -1));
    return sum_of_function(log(sum(v * matmul(whole, v), 0)), v);
  });
  const auto turned = [](const Array<double>& a) {
    return sum(matmul(linalg::svd(a).u * linalg::svdvals(a), linalg::svd(a).vh));
  };
  EXPECT_TRUE(any(isnan(grad(turned)(eye<double>(2)))).item());
}

TEST(FactorisationGrad, ALimitThatCrossesControlFlowIsNaN) {
  expect_nan_only_at_a_tie([](const Array<double>& a) {
    Array<double> w = zeros({2}), v = zeros({2, 2});
    cond(
        a(0, 0) > 0,
        [&] {
          const auto parts = linalg::eigh(a);
          w = parts.eigenvalues, v = parts.eigenvectors;
        },
        [] {});
    return sum_of_function(log(w), v);
  });
}

TEST(FactorisationGrad, ALossThatIsOnlyStationaryInTheBasisHasNoDerivative) {
  const auto loss = [](const Array<double>& a) { return sum(abs(linalg::eigh(a).eigenvectors)); };
  EXPECT_TRUE(std::isnan(grad(loss)(eye<double>(2))(1, 0).item()));
}

TEST(FactorisationGrad, AProjectorMayMeetItsMatrixAgain) {
  // This is the sum of the two lowest eigenvalues.
  const Array<double> occupied = array({1.0, 1.0, 0.0});
  const auto energy = [&](const Array<double>& a) {
    const Array<double> v = linalg::eigh(a).eigenvectors;
    return sum(matmul(v * occupied, transpose(v)) * a);
  };
  const Array<double> a = eye<double>(3) * array({2.0, 2.0, 5.0});
  EXPECT_LT(largest_difference(grad(energy)(a), eye<double>(3) * occupied), 1e-14);
}

TEST(FactorisationGrad, ProjectorsMayFollowEachOther) {
  // The projector on the first two axes turns by a(2, 0) / (2 - 4), and the second call keeps it.
  const auto lowest = [](const Array<double>& a) {
    const Array<double> v = linalg::eigh(a).eigenvectors(all(), range(0, 2));
    return matmul(v, transpose(v));
  };
  const auto loss = [&](const Array<double>& a) { return eval(lowest(-lowest(a))(2, 0)); };
  EXPECT_LT(largest_difference(grad(loss)(eye<double>(3) * array({2.0, 2.0, 4.0})),
                               array({{0.0, 0.0, 0.0}, {0.0, 0.0, 0.0}, {-0.5, 0.0, 0.0}})),
            1e-14);
}

TEST(FactorisationGrad, AMatrixFunctionMayVanishAtARoundedTie) {
  const auto loss = [](const Array<double>& a) {
    const auto [w, v] = linalg::eigh(a);
    return sum(matmul(v * (sqrt(w) - 1), transpose(v)) * a);
  };
  const Array<double> a = array({{1.0, 0.0}, {5e-16, 1.0}});
  EXPECT_LT(largest_difference(grad(loss)(a), 0.5 * eye<double>(2)), 1e-14);
}

TEST(FactorisationGrad, AMatrixThatIsNotSelectedContributesNothing) {
  const Array<double> both = reshape(array<double>({0, 0, 0, 0, 2, 0, 0, 4}), {2, 2, 2});
  const auto last = [](const Array<double>& a) { return eval(linalg::slogdet(a).logabsdet(1)); };
  EXPECT_ELEMENTS(grad(last)(both), 0, 0, 0, 0, 0.5, 0, 0, 0.25);
}

}  // namespace
}  // namespace test
