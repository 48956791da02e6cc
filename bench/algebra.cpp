// The workloads of linear algebra, sparse matrices and convolutions.
#include <weft/krylov.hpp>

#include "classic_kernels.hpp"
#include "measure.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

double product(Index n) {
  const Array<float> a = random({n, n}), b = random({n, n}, 1);
  return timed([&] { return matmul(a, b); },
               [&](Index i) {
                 return total(
                     n, [&](Index k) { return noise(i - i % n + k) * noise(k * n + i % n, 1); });
               });
}

/// One matrix times each of a batch.
double shared_product(Index batch) {
  constexpr Index n = 64;
  const Array<float> a = random({n, n}), b = random({batch, n, n}, 1);
  return timed([&] { return matmul(a, b); },
               [&](Index i) {
                 return total(n, [&](Index k) {
                   return noise(i / n % n * n + k) * noise((i / n / n * n + k) * n + i % n, 1);
                 });
               });
}

double gelu_layer(Index rows, Index depth, Index columns) {
  using Halves = Array<bfloat16>;
  constexpr float scale = 1.0F / 32;
  const Halves x = cast<bfloat16>(random({rows, depth})),
               w = cast<bfloat16>(random({depth, columns}, 1) * scale),
               b = cast<bfloat16>(random({columns}, 2));
  const auto layer = jit([](const Halves& input, const Halves& weights, const Halves& bias) {
    return eval(nn::gelu(matmul(input, weights) + bias));
  });
  const auto expected = [&](Index i) {
    const double sum = noise(i % columns, 2) + scale * total(depth, [&](Index k) {
                                                 return noise(i / columns * depth + k) *
                                                        noise(k * columns + i % columns, 1);
                                               });
    return sum * std::erfc(-sum / std::sqrt(2)) / 2;
  };
  check(eval(cast<float>(layer(x, w, b))), expected, 2e-2);
  return microseconds_for([&] { layer(x, w, b); });
}

/// The example of a user's kernel on tensor cores. Its peers call cuBLAS.
double tensor_product(Index n) {
  const Array<float16> a = cast<float16>(random({n, n})), b = cast<float16>(random({n, n}, 1));
  Array<float16> c = empty_like(a);
  const auto multiply = kernel(classic::tensor_matmul);
  const auto run = [&] { multiply.launch({(n + 127) / 128, n}, {1, 128}, a, b, c); };
  run();
  const auto expected = [&](Index i) {
    return total(n, [&](Index k) { return noise(i / n * n + k) * noise(k * n + i % n, 1); });
  };
  check(eval(cast<float>(c)), expected, 0.1);
  return microseconds_for(run);
}

/// The diagonal keeps the matrix well conditioned.
double solution(Index n) {
  const double shift = 4 * std::sqrt(n);
  const Array<float> a = random({n, n}) + shift * eye<float>(n), b = random({n}, 1);
  const std::vector<float> x = linalg::solve(a, b).to_vector();
  check(b, [&](Index i) {
    return shift * x[i] + total(n, [&](Index k) { return noise(i * n + k) * x[k]; });
  });
  return microseconds_for([&] { static_cast<void>(linalg::solve(a, b)); });
}

/// The 7-point Laplacian of a cube, with zeros beyond its faces.
sparse::Csr<float> laplacian(Index edge) {
  const Index size = edge * edge * edge;
  const Array<int> point = reshape(arange<int>(size), {edge, edge, edge});
  std::vector<Array<int>> rows{ravel(point)}, columns{ravel(point)};
  for (int axis = 0; axis < 3; ++axis) {
    for (const auto& [own, other] :
         {std::pair(range(-1), range(1, none)), std::pair(range(1, none), range(-1))}) {
      rows.push_back(ravel(eval(moveaxis(point, axis, 0)(own))));
      columns.push_back(ravel(eval(moveaxis(point, axis, 0)(other))));
    }
  }
  const Array<int> from = concatenate(rows, 0), to = concatenate(columns, 0);
  return {cast<float>(where(from == to, -6, 1)), from, to, {size, size}};
}

template <class Field>
double laplacian_at(Index i, Index edge, const Field& u) {
  double sum = -6.0 * u(i);
  for (const Index step : {Index{1}, edge, edge * edge}) {
    if (i / step % edge > 0) sum += u(i - step);
    if (i / step % edge < edge - 1) sum += u(i + step);
  }
  return sum;
}

/// The matrix is symmetric, so both orders give the same product.
double sparse_product(Index edge, bool is_on_left) {
  const sparse::Csr<float> a = laplacian(edge);
  const Array<float> x = random({a.shape(0)});
  return timed([&] { return is_on_left ? matmul(a, x) : matmul(x, a); },
               [&](Index i) { return laplacian_at(i, edge, [](Index j) { return noise(j); }); });
}

// A graph whose degrees follow a power law. They average 16, and the first hundredth of the rows
// hold a third of the entries.
Index graph_column(Index row, Index k, Index size) { return (row + k * 1000003) % size; }
Index graph_start(Index row, Index size) {
  return static_cast<Index>(16.0 * size * std::sqrt(std::sqrt(static_cast<double>(row) / size)));
}

double skewed_product(Index size) {
  std::vector<int> rows, columns;
  const auto length = [&](Index i) {
    return std::min(graph_start(i + 1, size) - graph_start(i, size), size);
  };
  for (Index row = 0; row < size; ++row) {
    for (Index k = 0, count = length(row); k < count; ++k) {
      rows.push_back(static_cast<int>(row));
      columns.push_back(static_cast<int>(graph_column(row, k, size)));
    }
  }
  const sparse::Csr<float> a(ones<float>({rows.size()}), array(rows), array(columns), {size, size});
  const Array<float> x = random({size});
  return timed([&] { return matmul(a, x); },
               [&](Index i) {
                 return total(length(i), [&](Index k) { return noise(graph_column(i, k, size)); });
               });
}

/// A whole solve, with whatever it does to prepare the matrix. The peers stop at the same residual.
double sparse_solution(Index edge) {
  constexpr double tolerance = 1e-3;
  const sparse::Csr<float> a = -laplacian(edge);
  const Array<float> b = random({a.shape(0)});
  const auto solve = [&] { return linalg::cg(a, b, {.tolerance = tolerance}).x; };
  const std::vector<float> x = solve().to_vector();
  const double right = total(b.size(), [](Index i) { return noise(i) * noise(i); });
  const double left_over = total(b.size(), [&](Index i) {
    const double residual = noise(i) + laplacian_at(i, edge, [&](Index j) { return x[j]; });
    return residual * residual;
  });
  if (!(std::sqrt(left_over / right) < 1.01 * tolerance)) throw Error("the residual is large");
  return microseconds_for_long([&] { solve(); });
}

/// The second matrix has two entries in each row, of which one is at a position of the first.
double sparse_sum(Index edge) {
  const sparse::Csr<float> a = laplacian(edge);
  const Index size = a.shape(0);
  const Array<Index> rows = arange<Index>(2 * size) / 2;
  const sparse::Csr<float> b(ones<float>({2 * size}), rows,
                             (rows + arange<Index>(2 * size) % 2 * 2) % size, a.shape());
  check(eval(sum(a + b, 1) - sum(a, 1)), [](Index /*i*/) { return 2; });
  return microseconds_for([&] { static_cast<void>(a + b); });
}

double sparse_diagonal(Index edge) {
  const sparse::Csr<float> a = laplacian(edge);
  return timed([&] { return a.diagonal(); }, [](Index /*i*/) { return -6; });
}

double convolution(Index batch, Index channels) {
  constexpr Index edge = 56, area = edge * edge;
  const Array<float> x = random({batch, channels, edge, edge}),
                     w = random({channels, channels, 3, 3}, 1);
  return timed(
      [&] { return nn::conv(x, w, {.padding = 1}); },
      [&](Index i) {
        return total(channels * 9, [&](Index tap) {
          const Index row = i % area / edge + tap % 9 / 3 - 1, column = i % edge + tap % 3 - 1;
          if (std::min(row, column) < 0 || std::max(row, column) >= edge) return 0.0;
          return noise((i / area / channels * channels + tap / 9) * area + row * edge + column) *
                 noise(i / area % channels * channels * 9 + tap, 1);
        });
      });
}

}  // namespace

void add_algebra(Index m, int shrink, std::vector<Workload>& table) {
  table.push_back({"matmul", [=] { return product(m / 4); }});
  const bool on_cpu = default_device().is_cpu();
  if (on_cpu) table.push_back({"matmul_large", [=] { return product(m); }});
  table.push_back({"matmul_shared", [=] { return shared_product(m / 4); }});
  if (!on_cpu) table.push_back({"gelu_layer", [=] { return gelu_layer(m / 2, m / 16, m / 4); }});
  if (!on_cpu) table.push_back({"tensor_matmul", [=] { return tensor_product(m / 4); }});
  table.push_back({"solve", [=] { return solution(m / 4); }});
  const Index edge = (on_cpu ? 128 : 256) / shrink;
  table.push_back({"sparse", [=] { return sparse_product(edge, true); }});
  table.push_back({"sparse_skewed", [=] { return skewed_product(edge * edge * edge / 8); }});
  if (!on_cpu) table.push_back({"cg_sparse", [=] { return sparse_solution(edge); }});
  table.push_back({"sparse_right", [=] { return sparse_product(edge, false); }});
  table.push_back({"sparse_add", [=] { return sparse_sum(edge); }});
  table.push_back({"sparse_diagonal", [=] { return sparse_diagonal(edge); }});
  table.push_back({"conv", [=] {
                     return convolution(std::max((on_cpu ? 8 : 64) / shrink, 1),
                                        std::max(64 / shrink, 8));
                   }});
}

}  // namespace bench
