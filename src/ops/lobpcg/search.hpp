// LOBPCG as a graph, and the derivatives of what it finds.
#pragma once

#include "ops/krylov/iteration.hpp"

namespace weft::detail {

/// The problem of the smallest eigenvalues of `product`. Both maps take n by k blocks, and read
/// only their inputs and the `parameters`, whose values are the `operands`.
struct EigenProblem {
  LinearMap product, preconditioner;
  Formulas parameters, operands;
  Formula start;
  Formula tolerance, max_iterations;  ///< a double and an i64
  Device device;

  /// Products that call no library on a GPU, where that would make the host wait.
  Formula times(const Formula& a, const Formula& b) const;
  /// `a^H b` for tall blocks, in double.
  Formula gram(const Formula& a, const Formula& b) const;
};

/// None of it has a derivative.
struct EigenSolution {
  Formula values, vectors;
  Formula iterations;
  Formula residual;  ///< relative to `scale`
  Formula scale;
  Formula norm;  ///< an estimate of the operator's, from below
};

EigenSolution search_eigenpairs(const EigenProblem& problem);

/// Gives the values and vectors their derivatives, up to that order.
void add_derivatives(const EigenProblem& problem, int order, EigenSolution& solution);

/// Numbers between -1 and 1 with no pattern, which depend only on their position and on `round`.
Formula irregular_block(Type type, const Shape& shape, const Term& round);

/// The default limit of iterations, for n rows.
constexpr std::int64_t default_lobpcg_iterations(std::int64_t n) {
  return std::min<std::int64_t>(20 * n, 20'000);
}

}  // namespace weft::detail
