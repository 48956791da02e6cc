// Iterative solvers of `a x = b`. The operator and the preconditioner are each a Csr, a dense
// matrix, or a callable that maps an array of b's shape to another. A solve that does not converge
// marks its results with a LinalgError.
#pragma once

#include "weft/detail/linear_operator.hpp"
#include "weft/readout.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// An Array, a View or an Expr of any element type, or nothing.
struct OptionalArray {
  OptionalArray() = default;
  OptionalArray(None /*absent*/) {}
  template <NumericArrays A>
  OptionalArray(const A& array) : formula(formula_of(array)) {}

  Formula formula;
};

}  // namespace detail

namespace linalg {

/// A solve has converged once `norm(b - a x) <= max(tolerance * norm(b), absolute_tolerance)`.
struct SolveOptions {
  /// By default 1e-8 for doubles and 1e-5 for floats, or as little as rounding errors allow.
  std::optional<double> tolerance = {};
  double absolute_tolerance = 0;
  /// By default 10 times the number of unknowns, and for `gmres` that many cycles.
  std::optional<std::int64_t> max_iterations = {};
  std::int64_t restart = 20;         ///< the iterations in a cycle of `gmres`
  detail::OptionalArray guess = {};  ///< where to start; by default 0
};

template <class T>
struct Solution {
  Array<T> x;
  Readout<int> iterations;
  Readout<double> residual;  ///< `norm(b - a x) / norm(b)`
};

}  // namespace linalg

namespace detail {

enum class KrylovMethod : std::uint8_t { cg, gmres, bicgstab };

/// Gives the members of a Solution, in order. `b` has the type of the solve.
std::vector<Tensor> krylov_solution(KrylovMethod method, const LinearOperator& a, const Formula& b,
                                    const LinearOperator& preconditioner,
                                    const linalg::SolveOptions& options);
Tensor inverse_diagonal(const Shape& matrix, const Formula& diagonal);
Formula diagonal_for_jacobi(const Formula& matrix);
Formula with_scaled_rows(const Formula& factors, const Formula& x);

template <class M>
concept Preconditioner = !std::is_same_v<std::remove_cvref_t<M>, linalg::SolveOptions>;

template <class A, class B, class M>
auto krylov_solve(KrylovMethod method, A& a, const B& b, M& preconditioner,
                  const linalg::SolveOptions& options) {
  using T = IteratedType<A, B>;
  LinearOperator inverse;
  if constexpr (!std::is_same_v<std::remove_const_t<M>, None>)
    inverse = linear_operator<T>(preconditioner);
  std::vector<Tensor> parts =
      krylov_solution(method, linear_operator<T>(a), formula_as<T>(b), inverse, options);
  return linalg::Solution<T>{make_array<T>(std::move(parts[0])),
                             make_array<Later<int, T>>(std::move(parts[1])),
                             make_array<Later<double, T>>(std::move(parts[2]))};
}

}  // namespace detail

namespace linalg {

/// Conjugate gradients. The operator and the preconditioner are symmetric (or Hermitian) and
/// definite. A preconditioner approximates the operator's inverse.
template <class A, detail::NumericArrays B, detail::Preconditioner M>
[[nodiscard]] auto cg(A&& a, const B& b, M&& preconditioner, const SolveOptions& options = {}) {
  return detail::krylov_solve(detail::KrylovMethod::cg, a, b, preconditioner, options);
}
template <class A, detail::NumericArrays B>
[[nodiscard]] auto cg(A&& a, const B& b, const SolveOptions& options = {}) {
  return linalg::cg(a, b, none, options);
}

/// Restarted GMRES, for any operator. The preconditioner need not be linear.
template <class A, detail::NumericArrays B, detail::Preconditioner M>
[[nodiscard]] auto gmres(A&& a, const B& b, M&& preconditioner, const SolveOptions& options = {}) {
  return detail::krylov_solve(detail::KrylovMethod::gmres, a, b, preconditioner, options);
}
template <class A, detail::NumericArrays B>
[[nodiscard]] auto gmres(A&& a, const B& b, const SolveOptions& options = {}) {
  return linalg::gmres(a, b, none, options);
}

/// BiCGSTAB, for any operator. It stores less than `gmres`, but may break down.
template <class A, detail::NumericArrays B, detail::Preconditioner M>
[[nodiscard]] auto bicgstab(A&& a, const B& b, M&& preconditioner,
                            const SolveOptions& options = {}) {
  return detail::krylov_solve(detail::KrylovMethod::bicgstab, a, b, preconditioner, options);
}
template <class A, detail::NumericArrays B>
[[nodiscard]] auto bicgstab(A&& a, const B& b, const SolveOptions& options = {}) {
  return linalg::bicgstab(a, b, none, options);
}

/// Jacobi's preconditioner, which divides each row of a vector or a matrix by the diagonal.
template <class T>
struct Jacobi {
  template <detail::NumericArrays R>
  [[nodiscard]] auto operator()(const R& residual) const {
    return detail::make_expr<detail::Common<Array<T>, R>>(detail::with_scaled_rows(
        detail::formula_of(inverse_diagonal), detail::formula_of(residual)));
  }

  Array<T> inverse_diagonal;
};

/// A zero on the diagonal marks the result with a LinalgError.
template <class T, class Index>
[[nodiscard]] auto jacobi(const sparse::Csr<T, Index>& a) {
  using Value = detail::Solved<Array<T>>;
  return Jacobi<Value>{detail::make_array<Value>(
      detail::inverse_diagonal(a.shape(), detail::formula_as<Value>(a.diagonal())))};
}
template <detail::NumericArrays A>
[[nodiscard]] auto jacobi(const A& a) {
  using Value = detail::Solved<A>;
  return Jacobi<Value>{detail::make_array<Value>(detail::inverse_diagonal(
      a.shape(), detail::diagonal_for_jacobi(detail::formula_as<Value>(a))))};
}

}  // namespace linalg
}  // namespace weft
#pragma GCC visibility pop
