// Solves a symmetric positive definite system by conjugate gradients, with Jacobi's preconditioner.
//
//   conjugate_gradients [MATRIX.mtx]
//
// With no file it takes the Laplacian of a square. The right side is such that the solution is all
// ones.
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;
using Matrix = sparse::Csr<double>;

/// Each point has 4 on the diagonal, and -1 for each neighbour.
Matrix laplacian(int edge) {
  const int size = edge * edge;
  const Array<int> point = reshape(arange<int>(size), {edge, edge});
  const Range head = range(-1), tail = range(1, none);
  const Array<int> from = append(point(head), point(all(), head)),
                   to = append(point(tail), point(all(), tail));
  const Matrix links(ones_like(from), from, to, {size, size});
  return Matrix(full({size}, 4.0), ravel(point), ravel(point), {size, size}) - links -
         transpose(links);
}

struct Search {
  Array<double> x, residual, direction, alignment;
  Array<int> steps;
};

Search solve(const Matrix& a, const Array<double>& b, Expr<double> tolerance) {
  const Array<double> scale = 1 / a.diagonal(), enough = square(tolerance) * dot(b, b);
  Search search{zeros_like(b), b, scale * b, dot(b, scale * b), zeros<int>({})};
  const auto is_far = [&](const Search& s) {
    return (dot(s.residual, s.residual) > enough) & (s.steps < 10 * b.size());
  };
  const auto step = [&](Search& s) {
    const Array<double> image = matmul(a, s.direction);
    const Array<double> length = s.alignment / dot(s.direction, image);
    s.x += length * s.direction;
    s.residual -= length * image;
    const Array<double> alignment = dot(s.residual, scale * s.residual);
    s.direction = scale * s.residual + alignment / s.alignment * s.direction;
    s.alignment = alignment;
    s.steps += 1;
  };
  while_loop(is_far, step, search);
  return search;
}

int main(int argc, char** argv) try {
  if (argc > 2) throw Error("usage: conjugate_gradients [MATRIX.mtx]");
  const Matrix a = argc > 1 ? sparse::mmread<double>(argv[1]) : laplacian(64);
  if (a.shape()[0] != a.shape()[1]) throw Error("the matrix is not square");
  const Array<double> b = sum(a, 1);
  const Search found = jit(solve)(a, b, 1e-10);
  const double miss = (norm(matmul(a, found.x) - b) / norm(b)).item();
  std::cout << a.shape()[0] << " unknowns, " << a.nnz() << " entries, " << found.steps
            << " steps, residual " << miss << '\n';
  if (!(miss < 1e-8))
    throw Error("it did not converge: is the matrix symmetric and positive definite?");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
