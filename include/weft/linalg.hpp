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
/// Whether `lu_solve` solves by the matrix, its transpose or its conjugate transpose.
enum class Trans : int { none, transpose, adjoint };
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
/// The parts are the three diagonals and the right-hand side, in one type.
Tensor tridiagonal_solution(std::vector<Formula> parts, std::int64_t axis);
Tensor inverse_matrix(const Formula& a);
Tensor determinant(const Formula& a);
Tensor cholesky_factor(const Formula& a);
Tensor cholesky_solution(const Formula& l, const Formula& b);
/// The factors are those of `lu_factor_parts`.
Tensor lu_solution(const std::vector<Formula>& factors, const Formula& b, linalg::Trans trans);
Tensor matrix_exponential(const Formula& a);
Tensor power_of_matrices(const Formula& a, std::int64_t exponent);
/// `tolerance` may be null.
Tensor rank_of_matrices(const Formula& a, const Formula& tolerance);
// These give the members of the structs below, in order.
std::vector<Tensor> log_determinant(const Formula& a);
std::vector<Tensor> lu_parts(const Formula& a);
std::vector<Tensor> lu_factor_parts(const Formula& a);
std::vector<Tensor> qr_parts(const Formula& a, linalg::Mode mode);
std::vector<Tensor> eigh_parts(const Formula& a, bool with_vectors);
std::vector<Tensor> eig_parts(const Formula& a, bool with_vectors);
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

/// A Trans, or SciPy's number for it.
struct TransChoice {
  TransChoice(linalg::Trans named) : value(named) {}
  TransChoice(int number) : value(static_cast<linalg::Trans>(number)) {}

  linalg::Trans value;
};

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
/// What `lu_factor` did to a matrix before it factored it. It multiplied each row and column by two
/// to the power of its exponent, which is 0 unless the elements are near the ends of their range.
/// Then it put row `order[i]` in place `i`.
template <class T>
struct Pivots {
  detail::Positions<T> order;
  Array<detail::Later<std::int32_t, T>> row_exponents, column_exponents;
};
/// `lu` holds `u`, and below the diagonal `l`.
template <class T>
struct LuFactors {
  Array<T> lu;
  Pivots<T> piv;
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
/// The eigenvalues ascend by their real parts, and then by their imaginary parts. The eigenvectors
/// are the columns. Each has length 1, and its largest element is real and positive.
template <class T>
struct Eig {
  Array<std::complex<detail::RealOf<T>>> eigenvalues, eigenvectors;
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
/// Solves `lower[i] x[i - 1] + diagonal[i] x[i] + upper[i] x[i + 1] = b[i]` along an axis of `b`,
/// with pivoting. The diagonals are numbers, or arrays that broadcast with `b`. The first element
/// of `lower` and the last of `upper` are ignored.
template <detail::ArrayOrScalar L, detail::ArrayOrScalar D, detail::ArrayOrScalar U,
          detail::NumericArrays B>
[[nodiscard]] auto solve_tridiagonal(const L& lower, const D& diagonal, const U& upper, const B& b,
                                     detail::Int axis = -1) {
  using namespace detail;
  using T = Native<solver_type(
      common_type(std::array{role_of<L>(), role_of<D>(), role_of<U>(), role_of<B>()}))>;
  return make_array<T>(tridiagonal_solution(
      {formula_as<T>(lower), formula_as<T>(diagonal), formula_as<T>(upper), formula_as<T>(b)},
      axis));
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
/// The factors of square matrices, for `lu_solve`. Only that reports a singular matrix.
template <detail::NumericArrays A>
[[nodiscard]] auto lu_factor(const A& a) {
  using T = detail::Solved<A>;
  std::vector<detail::Tensor> parts = detail::lu_factor_parts(detail::formula_of(a));
  return LuFactors<T>{detail::make_array<T>(std::move(parts[0])),
                      detail::struct_of<Pivots<T>>({parts.begin() + 1, parts.end()})};
}
/// As `solve`, by the factors of `a`. The default of `T` serves `lu_solve({lu, piv}, b)`.
template <detail::NumericArrays B, class T = detail::Solved<B>>
[[nodiscard]] auto lu_solve(const LuFactors<T>& f, const B& b,
                            detail::TransChoice trans = Trans::none) {
  using detail::formula_of;
  return detail::make_array<detail::Solved<Array<T>, B>>(
      detail::lu_solution({formula_of(f.lu), formula_of(f.piv.order),
                           formula_of(f.piv.row_exponents), formula_of(f.piv.column_exponents)},
                          formula_of(b), trans.value));
}
/// As `solve`, by the lower factor that `cholesky` gives. It reads only that triangle.
template <class L, class B>
requires detail::NumericArrays<L, B>
[[nodiscard]] auto cho_solve(const L& l, const B& b) {
  return detail::make_array<detail::Solved<L, B>>(
      detail::cholesky_solution(detail::formula_of(l), detail::formula_of(b)));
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
/// Of any square matrix. The results are complex, even if their imaginary parts are all 0.
template <detail::NumericArrays A>
[[nodiscard]] auto eig(const A& a) {
  return detail::struct_of<Eig<detail::Solved<A>>>(detail::eig_parts(detail::formula_of(a), true));
}
/// The eigenvalues of `eig` alone.
template <detail::NumericArrays A>
[[nodiscard]] auto eigvals(const A& a) {
  return detail::make_array<std::complex<detail::RealOf<detail::Solved<A>>>>(
      detail::eig_parts(detail::formula_of(a), false)[0]);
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

/// The number of singular values above `tol`, which is a number, or has one for each matrix. By
/// default it is the largest singular value times `epsilon * max(m, n)`.
template <detail::NumericArrays A>
[[nodiscard]] auto matrix_rank(const A& a, None /*tol*/ = none) {
  return detail::make_positions<A>(detail::rank_of_matrices(detail::formula_of(a), nullptr));
}
template <detail::NumericArrays A, detail::ArrayOrScalar Tolerance>
[[nodiscard]] auto matrix_rank(const A& a, const Tolerance& tol) {
  return detail::make_positions<A>(
      detail::rank_of_matrices(detail::formula_of(a), detail::ordered(tol)));
}

/// By repeated squaring, of the inverse if `n` is negative. Integers and bool keep their type, and
/// so refuse a negative `n`.
template <detail::NumericArrays A>
[[nodiscard]] auto matrix_power(const A& a, detail::Int n) {
  using T = std::conditional_t<std::is_integral_v<detail::ValueOf<A>>, detail::ValueOf<A>,
                               detail::Solved<A>>;
  return detail::make_array<T>(detail::power_of_matrices(detail::formula_of(a), n));
}
/// The matrix exponential, by scaling and squaring in double.
template <detail::NumericArrays A>
[[nodiscard]] auto expm(const A& a) {
  return detail::make_array<detail::Solved<A>>(detail::matrix_exponential(detail::formula_of(a)));
}

using weft::cross;
using weft::matrix_transpose;
using weft::norm;
using weft::vecdot;

}  // namespace linalg
}  // namespace weft
#pragma GCC visibility pop
