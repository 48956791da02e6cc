// Factorisations and solves of the matrices in the last two axes. Integers are converted to double,
// and 16-bit floats to float. A matrix that cannot be factored marks the results with a
// LinalgError.
#pragma once

#include "weft/products.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace linalg {

/// Whether an orthogonal factor of an m by n matrix has min(m, n) columns, or is square.
enum class Mode : std::uint8_t { reduced, complete };
enum class Triangle : std::uint8_t { lower, upper };
/// Whether `solve_triangular` reads the diagonal, or takes it as 1.
enum class Diagonal : std::uint8_t { given, unit };
enum class MatrixNorm : std::uint8_t { frobenius, nuclear };

}  // namespace linalg
namespace detail {

constexpr Type solver_type(Type type) {
  return kind_of(type) < Kind::floating ? Type::f64 : is_half(type) ? Type::f32 : type;
}
template <class... A>
using Solved = Native<solver_type(common_of<A...>())>;
template <class T>
using RealOf = Native<real_type(static_type_of<T>)>;

Tensor solution_of(const Formula& a, const Formula& b);
Tensor triangular_solution_of(const Formula& a, const Formula& b, linalg::Triangle triangle,
                              linalg::Diagonal diagonal);
Tensor inverse_matrix(const Formula& a);
Tensor determinant(const Formula& a);
Tensor cholesky_factor(const Formula& a);
// These give the members of the structs below, in order.
std::vector<Tensor> log_determinant(const Formula& a);
std::vector<Tensor> lu_parts(const Formula& a);
std::vector<Tensor> qr_parts(const Formula& a, linalg::Mode mode);
std::vector<Tensor> eigh_parts(const Formula& a, bool with_vectors);
std::vector<Tensor> svd_parts(const Formula& a, linalg::Mode mode);
std::vector<Tensor> least_squares(const Formula& a, const Formula& b, std::optional<double> cutoff);
Tensor singular_values(const Formula& a);
Tensor pseudo_inverse(const Formula& a, std::optional<double> cutoff);

/// None, a number, or a MatrixNorm.
struct NormOrder {
  NormOrder(None /*usual*/) {}
  template <Scalar T>
  NormOrder(T order) : number(order) {}
  NormOrder(linalg::MatrixNorm kind) : named(kind) {}

  std::optional<double> number;
  std::optional<linalg::MatrixNorm> named;
};
Tensor norm_over(const Formula& a, const NormOrder& order, const std::optional<Axes>& axes,
                 bool keep);

template <class Parts>
Parts struct_of(std::vector<Tensor> tensors) {
  Parts parts;
  Tensor* next = tensors.data();
  std::apply(
      [&](auto&... array) {
        ((array = make_array<ValueOf<decltype(array)>>(std::move(*next++))), ...);
      },
      members_of(parts));
  return parts;
}

}  // namespace detail

/// The norm of the vectors along one axis, or of the matrices along two. With no axes, it is the
/// norm of a whole vector or matrix.
template <detail::NumericArrays A>
[[nodiscard]] auto norm(const A& a, detail::NormOrder order = none) {
  return detail::make_array<detail::ReducedType<detail::Reduction::var, A>>(
      detail::norm_over(detail::formula_of(a), order, std::nullopt, false));
}
template <detail::NumericArrays A, std::same_as<KeepDims>... Option>
[[nodiscard]] auto norm(const A& a, detail::NormOrder order, const Axes& axes,
                        Option... /*option*/) {
  return detail::make_array<detail::ReducedType<detail::Reduction::var, A>>(
      detail::norm_over(detail::formula_of(a), order, axes, sizeof...(Option) > 0));
}

namespace linalg {

/// `a = p l u`.
template <class T>
struct Lu {
  Array<detail::RealOf<T>> p;
  Array<T> l, u;
};
/// `a = q r`, where the columns of `q` are orthonormal and `r` is upper triangular.
template <class T>
struct Qr {
  Array<T> q, r;
};
/// The eigenvalues are in ascending order, and the eigenvectors are the columns.
template <class T>
struct Eigh {
  Array<detail::RealOf<T>> eigenvalues;
  Array<T> eigenvectors;
};
/// `a = u diag(s) vh`, where `s` descends.
template <class T>
struct Svd {
  Array<T> u;
  Array<detail::RealOf<T>> s;
  Array<T> vh;
};
/// The determinant is `sign * exp(logabsdet)`.
template <class T>
struct Slogdet {
  Array<T> sign;
  Array<detail::RealOf<T>> logabsdet;
};
template <class T>
struct Lstsq {
  Array<T> x;
  Array<detail::RealOf<T>> residuals;  ///< the sum of squares, for each column of `b`
  detail::Positions<T> rank;
  Array<detail::RealOf<T>> s;
};

/// `b` is one vector, or matrices whose batch broadcasts with that of `a`.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto solve(const A& a, const B& b) {
  return detail::make_array<detail::Solved<A, B>>(
      detail::solution_of(detail::formula_of(a), detail::formula_of(b)));
}
/// It reads only that triangle of `a`.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto solve_triangular(const A& a, const B& b, Triangle triangle = Triangle::upper,
                                    Diagonal diagonal = Diagonal::given) {
  return detail::make_array<detail::Solved<A, B>>(detail::triangular_solution_of(
      detail::formula_of(a), detail::formula_of(b), triangle, diagonal));
}
/// A pivot of exactly 0 is a LinalgError; a matrix that is nearly singular gives large numbers.
template <detail::NumericArrays A>
[[nodiscard]] auto inv(const A& a) {
  return detail::make_array<detail::Solved<A>>(detail::inverse_matrix(detail::formula_of(a)));
}
/// Uses logarithms, so that only the result can overflow. A singular matrix gives 0, not an error.
template <detail::NumericArrays A>
[[nodiscard]] auto det(const A& a) {
  return detail::make_array<detail::Solved<A>>(detail::determinant(detail::formula_of(a)));
}
/// A singular matrix gives the sign 0 and minus infinity, and no error.
template <detail::NumericArrays A>
[[nodiscard]] auto slogdet(const A& a) {
  return detail::struct_of<Slogdet<detail::Solved<A>>>(
      detail::log_determinant(detail::formula_of(a)));
}

/// The lower factor, from the lower triangle. LinalgError unless `a` is positive definite.
template <detail::NumericArrays A>
[[nodiscard]] auto cholesky(const A& a) {
  return detail::make_array<detail::Solved<A>>(detail::cholesky_factor(detail::formula_of(a)));
}
/// With row pivoting, and ones on the diagonal of `l`. As in SciPy, `p` is a matrix.
template <detail::NumericArrays A>
[[nodiscard]] auto lu(const A& a) {
  return detail::struct_of<Lu<detail::Solved<A>>>(detail::lu_parts(detail::formula_of(a)));
}
template <detail::NumericArrays A>
[[nodiscard]] auto qr(const A& a, Mode mode = Mode::reduced) {
  return detail::struct_of<Qr<detail::Solved<A>>>(detail::qr_parts(detail::formula_of(a), mode));
}

/// Of a Hermitian matrix, from its lower triangle.
template <detail::NumericArrays A>
[[nodiscard]] auto eigh(const A& a) {
  return detail::struct_of<Eigh<detail::Solved<A>>>(
      detail::eigh_parts(detail::formula_of(a), true));
}
/// The eigenvalues of `eigh` alone: real, and ascending.
template <detail::NumericArrays A>
[[nodiscard]] auto eigvalsh(const A& a) {
  return detail::make_array<detail::RealOf<detail::Solved<A>>>(
      detail::eigh_parts(detail::formula_of(a), false)[0]);
}
/// Unlike those of `qr`, its orthogonal factors are square by default, as in NumPy.
template <detail::NumericArrays A>
[[nodiscard]] auto svd(const A& a, Mode mode = Mode::complete) {
  return detail::struct_of<Svd<detail::Solved<A>>>(detail::svd_parts(detail::formula_of(a), mode));
}
/// The `s` of `svd` alone: real, and descending.
template <detail::NumericArrays A>
[[nodiscard]] auto svdvals(const A& a) {
  return detail::make_array<detail::RealOf<detail::Solved<A>>>(
      detail::singular_values(detail::formula_of(a)));
}

/// The minimum-norm least-squares solution. Singular values up to `rcond` times the largest count
/// as 0.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto lstsq(const A& a, const B& b, std::optional<double> rcond = std::nullopt) {
  return detail::struct_of<Lstsq<detail::Solved<A, B>>>(
      detail::least_squares(detail::formula_of(a), detail::formula_of(b), rcond));
}
/// By `svd` in double, with `rcond` as for `lstsq`.
template <detail::NumericArrays A>
[[nodiscard]] auto pinv(const A& a, std::optional<double> rcond = std::nullopt) {
  return detail::make_array<detail::Solved<A>>(
      detail::pseudo_inverse(detail::formula_of(a), rcond));
}

using weft::cross;
using weft::matrix_transpose;
using weft::norm;
using weft::vecdot;

}  // namespace linalg
}  // namespace weft
#pragma GCC visibility pop
