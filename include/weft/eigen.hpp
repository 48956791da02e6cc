// Eigen's fixed-size matrices with Vals as their coefficients. It needs Eigen 3.4 on the include
// path, and must be included before the first use of such a matrix.
#pragma once

#include <Eigen/Core>

#include "weft/scalar.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

template <class A, class B>
constexpr bool have_one_precision() {
  return real_type(static_type_of<Underlying<A>>) == real_type(static_type_of<Underlying<B>>);
}

/// Pairs of coefficient types that may be mixed in one expression, beyond those that Eigen allows.
/// As in Eigen, real and complex numbers can be mixed, but precisions cannot.
template <class A, class B>
concept MixedCoefficients =
    ((TracedNumber<A> && (TracedNumber<B> || Numeric<B>)) || (Numeric<A> && TracedNumber<B>)) &&
    !std::is_same_v<A, B> && !std::is_same_v<typename Eigen::NumTraits<A>::Real, B> &&
    !std::is_same_v<A, typename Eigen::NumTraits<B>::Real> && have_one_precision<A, B>();

template <class Expression>
concept HasValCoefficients = TracedNumber<typename Eigen::internal::traits<Expression>::Scalar>;

}  // namespace weft::detail

// Keep functions out of this namespace: argument-dependent lookup searches those of base classes.
namespace weft::detail::eigen_bases {

/// Stands between an expression of Vals and Eigen's base class, to replace the members that cannot
/// be recorded as Eigen wrote them.
template <class EigenBase>
class Dense : public EigenBase {
 public:
  using EigenBase::operator=;

  /// Eigen's overloads for a matrix that is not const give references into its coefficients.
  auto real() const -> decltype(std::declval<const EigenBase&>().real()) {
    return EigenBase::real();
  }
  auto imag() const { return EigenBase::imag(); }
};

template <class Derived>
class Matrix : public Dense<Eigen::MatrixBase<Derived>> {
  using Plain = typename Eigen::MatrixBase<Derived>::PlainObject;

 public:
  using Dense<Eigen::MatrixBase<Derived>>::operator=;

  /// Eigen uses a branch to leave a zero vector unchanged. These divide it by 1 instead.
  Plain normalized() const {
    Plain result = this->derived();
    result.normalize();
    return result;
  }
  void normalize() {
    const auto squared = this->squaredNorm();
    this->derived() /= where(squared > 0, sqrt(squared), 1);
  }
};

}  // namespace weft::detail::eigen_bases
#pragma GCC visibility pop

template <class A, class B, class Operation>
requires weft::detail::MixedCoefficients<A, B>
struct Eigen::ScalarBinaryOpTraits<A, B, Operation> {
  using ReturnType = decltype(std::declval<A>() * std::declval<B>());
};

template <weft::detail::HasValCoefficients Derived>
struct Eigen::internal::dense_xpr_base<Derived, Eigen::MatrixXpr> {
  using type = weft::detail::eigen_bases::Matrix<Derived>;
};
template <weft::detail::HasValCoefficients Derived>
struct Eigen::internal::dense_xpr_base<Derived, Eigen::ArrayXpr> {
  using type = weft::detail::eigen_bases::Dense<Eigen::ArrayBase<Derived>>;
};

/// Eigen computes large products with cache-blocked kernels, which branch on values and cannot mix
/// types. Recorded code is unrolled anyway, so compute each coefficient as a plain sum.
template <class Left, class Right>
requires weft::detail::HasValCoefficients<Left> || weft::detail::HasValCoefficients<Right>
struct Eigen::internal::product_type<Left, Right> {
  static constexpr bool is_inner =
      traits<Left>::RowsAtCompileTime == 1 && traits<Right>::ColsAtCompileTime == 1;
  enum { value = is_inner ? InnerProduct : CoeffBasedProductMode, ret = value };
};
