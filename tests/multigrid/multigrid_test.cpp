// Multigrid's iteration counts on model problems, its algebra, and its use in traced functions.
#include <numbers>
#include <weft/solvers.hpp>

#include "trace_support.hpp"

namespace test {
namespace {

using Matrix = sparse::Csr<double>;
using Complex = std::complex<double>;

enum class Ends : std::uint8_t { fixed, free, periodic };

/// Diffusion on a grid of `side` cells along each axis, with the harmonic mean of `conductivity` on
/// each face. `stretch` scales it along the first axis.
Matrix diffusion(
    int side, int axes, Ends ends = Ends::fixed, double stretch = 1,
    const std::function<double(int)>& conductivity = [](int /*cell*/) { return 1.0; }) {
  const auto cells = static_cast<int>(std::pow(side, axes));
  std::vector<int> rows, columns;
  std::vector<double> values;
  const auto add = [&](int row, int column, double value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  };
  for (int cell = 0; cell < cells; ++cell) {
    for (int stride = 1; stride < cells; stride *= side) {
      const int at = cell / stride % side;
      const double weight = stride * side == cells ? stretch : 1;
      for (const int next : {at - 1, at + 1}) {
        const int other = cell + ((next + side) % side - at) * stride;
        if (ends == Ends::periodic || (next >= 0 && next < side)) {
          const double face = 2 * weight / (1 / conductivity(cell) + 1 / conductivity(other));
          add(cell, cell, face);
          add(cell, other, -face);
        } else if (ends == Ends::fixed) {
          add(cell, cell, weight * conductivity(cell));
        }
      }
    }
  }
  return {array(values), array(rows), array(columns), {cells, cells}};
}

/// Rough, with a mean of 0.
Array<double> load_for(std::int64_t size) {
  std::vector<double> load = listed(size, [](int i) { return std::sin(0.01 * i * (i % 97)); });
  const double mean = std::reduce(load.begin(), load.end()) / static_cast<double>(size);
  for (double& element : load) element -= mean;
  return array(load);
}

template <class A, class B, class Solution>
int checked_iterations(const A& a, const B& b, const Solution& solution, double tolerance) {
  EXPECT_LE(linalg::norm(b - matmul(a, solution.x)).item(),
            1.1 * tolerance * linalg::norm(b).item());
  return solution.iterations;
}

template <class T, class Index>
int cg_iterations(const sparse::Csr<T, Index>& a, double tolerance = 1e-8) {
  const Array<T> b = cast<T>(load_for(a.shape(0)));
  return checked_iterations(a, b, linalg::cg(a, b, linalg::multigrid(a), {.tolerance = tolerance}),
                            tolerance);
}

int gmres_iterations(const Matrix& a) {
  const Array<double> b = load_for(a.shape(0));
  return checked_iterations(a, b, linalg::gmres(a, b, linalg::multigrid(a)), 1e-8);
}

TEST(Multigrid, IterationsGrowByLessThanHalfWithTheGrid) {
  const auto counts_at = [](int side) {
    const Matrix a = diffusion(side, 2);
    const auto cycle = linalg::multigrid(a);
    std::vector<int> counts;
    for (const Array<double>& b : {ones({side * side}), load_for(side * side)}) {
      for (const double tolerance : {1e-6, 1e-8, 1e-10}) {
        const auto solution = linalg::cg(a, b, cycle, {.tolerance = tolerance});
        counts.push_back(checked_iterations(a, b, solution, tolerance));
      }
    }
    return counts;
  };
  const std::vector<int> coarse = counts_at(64),
                         fine =
                             counts_at(static_cast<int>(from_environment("WEFT_TEST_SIDE", 160)));
  for (std::size_t i = 0; i < coarse.size(); ++i) {
    EXPECT_LE(coarse[i], 10);
    EXPECT_LT(fine[i], 1.35 * coarse[i]);
  }
}

TEST(Multigrid, SuitsThreeDimensionsJumpsAndStretchedGrids) {
  EXPECT_LE(cg_iterations(diffusion(16, 3)), 10);
  EXPECT_LE(cg_iterations(diffusion(64, 2, Ends::fixed, 1e-3)), 10);
  const auto squares = [](int cell) { return (cell / 64 / 7 + cell % 64 / 7) % 2 == 0 ? 1 : 1e5; };
  EXPECT_LE(cg_iterations(diffusion(64, 2, Ends::fixed, 1, squares)), 13);
}

TEST(Multigrid, SuitsSingularAndNegativeMatrices) {
  EXPECT_LE(cg_iterations(diffusion(40, 2, Ends::free), 1e-11), 14);
  EXPECT_LE(cg_iterations(-diffusion(40, 2, Ends::periodic)), 10);
  // Each of these parts has its own null vector, and becomes a single coarse row.
  const Matrix parts = kron(sparse::eye(300), 0.1 * diffusion(3, 1, Ends::free));
  const Array<double> b = matmul(parts, load_for(900));
  EXPECT_LE(checked_iterations(parts, b, linalg::cg(parts, b, linalg::multigrid(parts)), 1e-8), 5);
}

TEST(Multigrid, SuitsIdentityRowsAndAdvection) {
  const Array<double> inside = array(listed(
      1600, [](int cell) { return cell % 40 % 39 != 0 && cell / 40 % 39 != 0 ? 1.0 : 0.0; }));
  const Matrix a = -1600 * inside(all(), newaxis) * diffusion(40, 2) + sparse::diags(1 - inside);
  EXPECT_LE(gmres_iterations(a), 11);
  // Where the boundary's values are 0, only the symmetric part of the matrix acts.
  EXPECT_LE(checked_iterations(a, inside, linalg::cg(a, inside, linalg::multigrid(a)), 1e-8), 9);
  const Matrix upwind = kron(sparse::eye(40), sparse::diags({-1, 1}, {-1, 0}, {40, 40}));
  EXPECT_LE(gmres_iterations(diffusion(40, 2) + 10 * upwind), 20);
}

TEST(Multigrid, SuitsMatricesThatDoNotCoarsen) {
  EXPECT_EQ(cg_iterations(diffusion(3, 2)), 1);
  EXPECT_EQ(cg_iterations(sparse::diags(1 + arange<double>(300))), 1);
  const Matrix mass = sparse::diags({1, 4, 1}, {-1, 0, 1}, {300, 300});
  EXPECT_EQ(linalg::multigrid(mass).inverse.size(), 0);
  EXPECT_LE(cg_iterations(mass), 8);
  EXPECT_EQ(linalg::multigrid(sparse::eye(0))(ones({0})).size(), 0);
  EXPECT_TRUE(all_equal(linalg::multigrid(zeros({201, 201}))(ones({201})), 0));
  EXPECT_ELEMENTS(linalg::multigrid(4 * sparse::eye<int>(1))(ones({1})), 0.25);
}

TEST(Multigrid, KeepsTheCoarseLevelsOfAGraphSparse) {
  constexpr int size = 3000;
  const Array<int> from = array(listed(4 * size, [](int i) { return i / 4; }));
  const Array<int> to =
      array(listed(4 * size, [](int i) { return (i * 7919 + i / 3 * i % 1013) % size; }));
  const Matrix links(ones({4 * size}), from, to, {size, size}), both = links + transpose(links);
  const Matrix a = sparse::diags(sum(both, 1) + 0.01) - both;
  for (const auto& level : linalg::multigrid(a).levels) EXPECT_LE(level.matrix.nnz(), 2 * a.nnz());
  EXPECT_LE(cg_iterations(a), 10);
}

TEST(Multigrid, IsHermitianAndTakesColumns) {
  const Matrix real = diffusion(16, 2);
  const auto phases = sparse::diags(exp(Complex(0, 0.02) * arange<double>(256)));
  const auto a = matmul(matmul(phases, real), phases.with_data(conj(phases.data())));
  const auto cycle = linalg::multigrid(a);
  const Array<Complex> dense = cycle(eye(256));
  EXPECT_LT(max(abs(dense - conj(transpose(dense)))).item(), 1e-13);
  EXPECT_LT(max(abs(cycle(eye(256)(5)) - dense(all(), 5))).item(), 1e-13);
  EXPECT_LE(cg_iterations(a), 10);
}

TEST(Multigrid, TakesFloatsAndWideIndices) {
  const sparse::Csr<float, std::int64_t> a(cast<float>(diffusion(24, 2, Ends::free).toarray()));
  EXPECT_LE(cg_iterations(a, 1e-4), 6);
}

TEST(Multigrid, IsSetUpInATracedFunction) {
  const Matrix pattern = diffusion(24, 2, Ends::fixed, 1e-3),
               stiffer = diffusion(24, 2, Ends::fixed, 2e-3);
  const Array<double> b = load_for(576);
  const auto solve = [&](const Matrix& a) { return linalg::cg(a, b, linalg::multigrid(a)); };
  const auto traced = jit(solve);
  EXPECT_EQ(checked_iterations(pattern, b, traced(pattern), 1e-8), solve(pattern).iterations);
  EXPECT_EQ(
      traces_of([&] { EXPECT_LE(checked_iterations(stiffer, b, traced(stiffer), 1e-8), 10); }), 0);

  const Matrix turned = 1e-3 * diffusion(24, 2, Ends::fixed, 1e3);
  EXPECT_EQ(checked_iterations(turned, b, traced(turned), 1e-8), solve(turned).iterations);

  const auto reuse = jit([&](const Matrix& a, const linalg::Multigrid<double>& cycle) {
    return linalg::cg(a, b, cycle);
  });
  EXPECT_LE(checked_iterations(stiffer, b, reuse(stiffer, linalg::multigrid(pattern)), 1e-8), 12);

  // The energy is `b x`, so it is inversely proportional to a factor on the matrix.
  const auto energy = [&](const Array<double>& factor) {
    return sum(b * solve(pattern.with_data(factor * pattern.data())).x);
  };
  const auto [value, slope] = value_and_grad(energy)(full({}, 2.0));
  EXPECT_NEAR(slope.item(), -value.item() / 2, 1e-7 * value.item());
}

TEST(Multigrid, IsSetUpInABatchAndAfterALoop) {
  const Matrix pattern = diffusion(16, 2);
  const Array<double> b = load_for(256), once = linalg::multigrid(pattern)(b);
  const auto apply = [&](const Array<double>& factor) {
    return linalg::multigrid(pattern.with_data(factor * pattern.data()))(b);
  };
  EXPECT_LT(max(abs(4 * vmap(apply)(array({1.0, 4.0}))(1) - once)).item(), 1e-12);
  const auto later = jit([&](Array<double> factor) {
    repeat_n(2, [&] { factor *= 2; });
    return apply(factor);
  });
  EXPECT_LT(max(abs(4 * later(ones({})) - once)).item(), 1e-12);
  EXPECT_THAT(to_stablehlo(apply, ones({})), testing::HasSubstr("stablehlo.while"));
}

TEST(Multigrid, IsDifferentiableByItsValues) {
  const Matrix pattern = diffusion(15, 2);
  const Array<double> b = load_for(225), direction = sin(arange<double>(pattern.nnz()));
  const auto energy = [&](const Array<double>& t) {
    return sum(b * linalg::multigrid(pattern.with_data(pattern.data() * (1 + t * direction)))(b));
  };
  const double difference = (energy(full({}, 0.010001)) - energy(full({}, 0.009999))).item() / 2e-6;
  EXPECT_NEAR(grad(energy)(full({}, 0.01)).item(), difference, 1e-5 * std::abs(difference));
}

TEST(Multigrid, PreconditionsEigenvalues) {
  const Matrix a = diffusion(24, 2);
  const auto found = linalg::lobpcg(a, reshape(load_for(2 * 576), {576, 2}), linalg::multigrid(a),
                                    {.max_iterations = 30, .largest = false});
  EXPECT_NEAR(found.eigenvalues(0).item(), 4 - 4 * std::cos(std::numbers::pi / 25), 1e-12);
}

TEST(Multigrid, RefusesWrongShapes) {
  EXPECT_REFUSED(linalg::multigrid(sparse::eye(2, 3)), ShapeError, "multigrid: it takes a square");
  EXPECT_REFUSED(linalg::multigrid(Matrix()), Error, "empty");
  EXPECT_REFUSED(linalg::multigrid(sparse::eye(4))(ones({2, 2})), ShapeError, "use ravel");
}

}  // namespace
}  // namespace test
