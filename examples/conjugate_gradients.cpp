// Solves a symmetric positive definite system by conjugate gradients, with Jacobi's preconditioner.
//
//   conjugate_gradients [MATRIX.mtx]
//
// With no file it takes the Laplacian of a square. The right side is such that the solution is all
// ones.
#include <iostream>
#include <weft/solvers.hpp>
#include <weft/weft.hpp>

using namespace weft;
using Matrix = sparse::Csr<double>;

/// Each point has 4 on the diagonal, and -1 for each neighbour.
Matrix laplacian(int edge) {
  const Matrix line = sparse::diags({-1, 2, -1}, {-1, 0, 1}, {edge, edge});
  return kron(line, sparse::eye(edge)) + kron(sparse::eye(edge), line);
}

int main(int argc, char** argv) try {
  if (argc > 2) throw Error("usage: conjugate_gradients [MATRIX.mtx]");
  const Matrix a = argc > 1 ? sparse::mmread<double>(argv[1]) : laplacian(64);
  const auto s = linalg::cg(a, sum(a, 1), linalg::jacobi(a), {.tolerance = 1e-10});
  std::cout << a.shape(0) << " unknowns, " << a.nnz() << " entries, " << s.iterations
            << " steps, residual " << s.residual << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
