// The typed interface of the iterative solvers, their derivatives and their errors. The sweeps
// against SciPy are in tests/numpy/test_krylov.py.
#include <weft/solvers.hpp>

#include "support.hpp"

namespace test {
namespace {

using Vector = Array<double>;
constexpr int unknowns = 12;

/// A second difference with 0 beyond both ends, plus `drift` times a first one.
template <class Drift>
Expr<double> transport(const Vector& u, const Drift& drift) {
  const Expr<double> padded = pad(u, {1, 1});
  return 2 * u - (1 + drift) * padded(range(-2)) - (1 - drift) * padded(range(2, none));
}
Vector transport_matrix(double drift) {
  const auto entry = [&](int i) {
    const int offset = i % unknowns - i / unknowns;
    return offset == 0 ? 2 : std::abs(offset) == 1 ? offset * drift - 1 : 0;
  };
  return array(listed(unknowns * unknowns, entry), {unknowns, unknowns});
}
Vector wavy(double phase) {
  return array(listed(unknowns, [&](int i) { return std::sin(i * i + phase); }));
}
const auto diffusion = [](const Vector& u) { return transport(u, 0.0); };

void expect_near(const Vector& found, const Vector& expected, double margin = 1e-8) {
  EXPECT_THAT(found.to_vector(),
              ::testing::Pointwise(::testing::DoubleNear(margin), expected.to_vector()));
}

TEST(Krylov, EachKindOfOperatorGivesTheDenseSolution) {
  const Vector dense = transport_matrix(0), b = wavy(0), x = linalg::solve(dense, b);
  const sparse::Csr<double> a(dense);
  const auto s = linalg::cg(a, b, {.tolerance = 1e-10, .max_iterations = 500});
  expect_near(s.x, x);
  EXPECT_EQ(s.iterations, unknowns);
  EXPECT_LE(s.residual, 1e-10);
  EXPECT_TRUE(s.iterations < 1.5 * s.iterations);
  const int count = s.iterations;
  EXPECT_EQ(count, s.iterations.item());
  expect_near(linalg::cg(a, b, linalg::jacobi(a)).x, x);
  expect_near(linalg::cg(-dense, -b).x, x);
  expect_near(linalg::cg(diffusion, b).x, x);
  EXPECT_EQ(linalg::cg(a, b, linalg::inv(dense)).iterations, 1);
  EXPECT_EQ(linalg::cg(diffusion, b, {.guess = x}).iterations, 0);
  EXPECT_EQ(linalg::cg(diffusion, b, {.absolute_tolerance = 10}).iterations, 0);
}

TEST(Krylov, ACallableMayLaunchKernelsAndUseScratchSpace) {
  Array<double> halo = zeros({unknowns + 2});
  const auto stencil = kernel([](Item it, Ref<double> out, Ref<const double> in) {
    const auto i = it.index(0);
    out(i) = 2 * in(i + 1) - 1.25 * in(i)-0.75 * in(i + 2);
  });
  const auto product = [&](const Vector& u) {
    halo(range(1, -1)) = ravel(u);
    Vector out = zeros({unknowns});
    stencil.launch({unknowns}, out, halo);
    return reshape(std::move(out), {3, 4});
  };
  const Vector b = wavy(0), a = transport_matrix(0.25);
  const auto loss = [&](const Vector& right) {
    return dot(b, ravel(linalg::bicgstab(product, reshape(right, {3, 4}), {.tolerance = 1e-11}).x));
  };
  const auto [value, slope] = value_and_grad(loss)(b);
  expect_near(value, dot(b, linalg::solve(a, b)));
  expect_near(slope, linalg::solve(transpose(a), b));
  EXPECT_TRUE(all_equal(halo, 0));

  Array<int> calls = zeros<int>({});
  const auto counting = [&](const Vector& u) {
    calls += 1;
    return u;
  };
  EXPECT_REFUSED(linalg::cg(counting, b), TraceError, "cg: the operator updates an array");
}

TEST(Krylov, ATimeLoopTracesNothingAfterItsSecondStep) {
  const Vector rows = stack(std::vector{wavy(0), wavy(1), wavy(2), wavy(3)});
  const auto step = [&](int k) {
    const double dt = 0.3 + k;
    const auto implicit = [&](const Vector& u) { return u + dt * diffusion(u); };
    const auto s =
        linalg::cg(implicit, rows(k), {.tolerance = 1e-10 / (k + 1), .max_iterations = 50 + k});
    return s.x;
  };
  step(0);
  step(1);
  Vector x;
  EXPECT_EQ(added(&Counters::traces, [&] { step(2), x = step(3); }), 0);
  expect_near(x + 3.3 * diffusion(x), rows(3));
}

TEST(Krylov, AKernelInAnOperatorFollowsTheNumbersThatItCaptures) {
  double factor = 0;
  const auto scale = kernel([&](Item it, Ref<double> u) { u(it.index(0)) *= factor; });
  const auto product = [&](Vector u) {
    scale.launch({unknowns}, u);
    return u;
  };
  const Vector b = wavy(0);
  for (const double each : {3, 3, 5, 5, 7, 9}) {
    factor = each;
    expect_near(linalg::cg(product, b).x, b / each);
  }
}

TEST(Krylov, TheSizeOfTheRightSideDoesNotMatter) {
  const Vector b = wavy(0), x = linalg::solve(transport_matrix(0), b);
  const auto loss = [&](const Vector& right, Expr<double> weight) {
    return weight * dot(b, linalg::cg(diffusion, right, {.absolute_tolerance = 1e-9}).x);
  };
  const auto slope = jit(grad(loss));
  for (const double size : {1e-300, 1e300}) {
    expect_near(linalg::cg(diffusion, size * b).x / size, x);
    expect_near(slope(b, tracked(size)) / size, x);
  }
  EXPECT_TRUE(all_equal(slope(b, tracked(0.0)), 0));
  const auto s = linalg::cg(diffusion, 0 * b, {.guess = b});
  EXPECT_TRUE(all_equal(s.x, 0));
  EXPECT_EQ(s.residual, 0);
  EXPECT_EQ(linalg::gmres(zeros({0, 0}), zeros({0})).x.size(), 0);
}

TEST(Krylov, DerivativesReachWhatACallableCaptures) {
  const Vector b = wavy(0);
  const auto loss = [&](const Tracked<double>& drift) {
    const auto product = [&](const Vector& u) { return transport(u, drift); };
    Vector u = b;
    repeat_n(2, [&] { u = linalg::gmres(product, u, {.tolerance = 1e-12}).x; });
    return dot(b, u);
  };
  const auto dense = [&](double drift) {
    const Vector a = transport_matrix(drift);
    return dot(b, linalg::solve(a, linalg::solve(a, b))).item();
  };
  const double h = 1e-4, up = dense(0.2 + h), down = dense(0.2 - h);
  const auto [slope, curvature] = jvp(grad(loss), tracked(0.2), tracked(1.0));
  EXPECT_NEAR(slope.item() / ((up - down) / (2 * h)), 1, 1e-5);
  EXPECT_NEAR(curvature.item() / ((up - 2 * dense(0.2) + down) / (h * h)), 1, 1e-5);
}

TEST(Krylov, ASolveMayStandInARuleForTangents) {
  const auto solved = [](const Vector& b) { return linalg::cg(diffusion, b).x; };
  const auto ruled =
      custom_jvp(solved, [&](const Vector&, const Vector& db) { return solved(2 * db); });
  const Vector b = wavy(0);
  expect_near(grad([&](const Vector& x) { return dot(b, ruled(x)); })(b),
              2 * linalg::solve(transport_matrix(0), b));
}

TEST(Krylov, AFunctionInARuleForTangentsIsAsLinearAsItsOwnRule) {
  const Vector b = wavy(0);
  const auto slope_by = [&](const auto& function) {
    const auto ruled = custom_jvp([](const Vector& x) { return x; },
                                  [&](const Vector&, const Vector& dx) { return function(dx); });
    return grad([&](const Vector& x) { return sum(ruled(x)); })(b);
  };
  const auto halved =
      custom_vjp([](const Vector& x) { return maximum(x, 0) / 2 + minimum(x, 0) / 2; },
                 [](const Vector&, const Vector& g) { return g / 2; });
  expect_near(slope_by(halved), full_like(b, 0.5));
  const auto squared = custom_vjp([](const Vector& x) { return x * x; },
                                  [](const Vector& x, const Vector& g) { return 2 * x * g; });
  EXPECT_REFUSED(slope_by(squared), TraceError, "must be linear in the tangents");
}

TEST(Krylov, ReplicasStopByThemselves) {
  const Vector mode = sin(arange<double>(1, unknowns + 1) * (M_PI / (unknowns + 1)));
  const Vector rights = stack(std::vector{wavy(0), mode, eval(0 * mode)});
  const auto s = vmap([](const Vector& b) { return linalg::cg(diffusion, b); })(rights);
  EXPECT_ELEMENTS(s.iterations, unknowns, 1, 0);
  expect_near(s.x, transpose(linalg::solve(transport_matrix(0), transpose(rights))));

  // The forward solve takes one iteration, and the adjoint one needs more.
  const auto loss = [](const Vector& b) {
    return linalg::cg(diffusion, b, {.max_iterations = 2}).x(0);
  };
  EXPECT_REFUSED(grad(loss)(mode).to_vector(), LinalgError,
                 "the solve for its derivative did not converge");
}

TEST(Krylov, AFailureIsAnError) {
  const Vector b = wavy(0);
  EXPECT_REFUSED(linalg::cg(diffusion, b, {.max_iterations = 3}).x.to_vector(), LinalgError,
                 "after 3 iterations. Raise max_iterations");
  EXPECT_REFUSED(
      linalg::cg(diffusion, b, {.tolerance = 1e-30, .max_iterations = 9999}).residual.item(),
      LinalgError, "rounding errors");
  EXPECT_REFUSED(linalg::cg(diffusion, b / 0).iterations.item(), LinalgError, "NaN or infinite");
  EXPECT_REFUSED(
      linalg::cg([](const Vector& u) { return 0 * u; }, b).x.to_vector(), LinalgError,
      "the relative residual is 1.0e+00 after 3 iterations, and the method has broken down");
  EXPECT_REFUSED(linalg::jacobi(1 - eye(2))(b(range(2))).to_vector(), LinalgError,
                 "0 on the diagonal");

  EXPECT_REFUSED(linalg::cg(ones({2, 3}), b), ShapeError, "must be a square matrix");
  EXPECT_REFUSED(linalg::gmres(eye(3), b), ShapeError, "b must be a vector of 3");
  EXPECT_REFUSED(linalg::cg(diffusion, b, b), ShapeError, "{.guess = x}");
  EXPECT_REFUSED(linalg::cg(diffusion, b, {.guess = b(range(3))}), ShapeError, "and the guess");
  EXPECT_REFUSED(linalg::cg([](const Vector& u) { return diff(u); }, b), ShapeError,
                 "keep the shape");
  EXPECT_REFUSED(linalg::cg(diffusion, b, {.tolerance = -1}), Error, "at least 0");
}

}  // namespace
}  // namespace test
