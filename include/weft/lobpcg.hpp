// A few of the largest or smallest eigenvalues of a symmetric (or Hermitian) operator, and their
// vectors. The operator and the preconditioner are each a Csr, a dense matrix, or a callable.
#pragma once

#include "weft/detail/linear_operator.hpp"
#include "weft/readout.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace linalg {

struct LobpcgOptions {
  /// The `residual` to reach. By default 1e-8 for doubles, and 1e-4 for floats.
  std::optional<double> tolerance = {};
  /// By default 20 times the number of rows, and at most 20,000.
  std::optional<std::int64_t> max_iterations = {};
  bool largest = true;  ///< the most positive values; otherwise the most negative
};

/// The most extreme value comes first, so the largest descend and the smallest ascend.
template <class T>
struct Lobpcg {
  Array<detail::RealOf<T>> eigenvalues;
  Array<T> eigenvectors;  ///< orthonormal columns
  Readout<int> iterations;
  /// The largest `norm(a v - value v)`, relative to the largest magnitude among the values. If
  /// those are too near 0 for the tolerance, rounding errors in the operator set the scale.
  Readout<double> residual;
};

}  // namespace linalg

namespace detail {

/// Gives the members of a Lobpcg, in order. `start` has the type of the vectors.
std::vector<Tensor> lobpcg_parts(const LinearOperator& a, const Formula& start,
                                 const LinearOperator& preconditioner,
                                 const linalg::LobpcgOptions& options);

}  // namespace detail

namespace linalg {

/// `start` has a column for each pair that is wanted. A callable is given one vector at a time, as
/// under `vmap`, or the whole block if it cannot take a vector. The preconditioner is positive
/// definite. Not converging marks the results with a LinalgError.
template <class A, detail::NumericArrays X, class M>
requires(!std::is_same_v<std::remove_cvref_t<M>, LobpcgOptions>)
    [[nodiscard]] auto lobpcg(A&& a, const X& start, M&& preconditioner,
                              const LobpcgOptions& options = {}) {
  using T = detail::IteratedType<A, X>;
  detail::LinearOperator inverse;
  if constexpr (!std::is_same_v<std::remove_cvref_t<M>, None>)
    inverse = detail::linear_operator<T>(preconditioner);
  std::vector<detail::Tensor> parts = detail::lobpcg_parts(
      detail::linear_operator<T>(a), detail::formula_as<T>(start), inverse, options);
  return Lobpcg<T>{detail::make_array<detail::RealOf<T>>(std::move(parts[0])),
                   detail::make_array<T>(std::move(parts[1])),
                   detail::make_array<detail::Later<int, T>>(std::move(parts[2])),
                   detail::make_array<detail::Later<double, T>>(std::move(parts[3]))};
}
template <class A, detail::NumericArrays X>
[[nodiscard]] auto lobpcg(A&& a, const X& start, const LobpcgOptions& options = {}) {
  return linalg::lobpcg(a, start, none, options);
}

}  // namespace linalg
}  // namespace weft
#pragma GCC visibility pop
