// Products of matrices and tensors, with NumPy's meanings. Each gives an Array of the common type.
#pragma once

#include "weft/measures.hpp"
#include "weft/rearrange.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// `tf32` lets an NVIDIA GPU round the factors of a float product to 11 bits, which is faster.
enum class Precision : std::uint8_t { full, tf32 };

namespace detail {

Tensor matmul(Formula a, Formula b, Precision precision);
Tensor summed_by_labels(std::string_view subscripts, const std::vector<Formula>& operands,
                        Precision precision);
Tensor summed_over_axes(const Formula& a, const Formula& b, const Axes& of_a, const Axes& of_b);
Tensor summed_over_last(const Formula& a, const Formula& b, std::int64_t count);
Tensor inner_products(const Formula& a, const Formula& b, std::int64_t axis);
Tensor cross_products(const Formula& a, const Formula& b, std::int64_t axis);
Tensor kronecker(const Formula& a, const Formula& b);
Tensor covariance(const Formula& samples, double lost_degrees);

}  // namespace detail

/// Over the last two axes; the others broadcast. A vector counts as a row on the left, and as a
/// column on the right.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto matmul(const A& a, const B& b, Precision precision = Precision::full) {
  return detail::make_array<detail::Common<A, B>>(
      detail::matmul(detail::formula_of(a), detail::formula_of(b), precision));
}

/// As `einsum("...ij,jk->...ik", a, b)`. It takes the operands in pairs, in the cheapest order.
template <class... A>
requires detail::NumericArrays<A...>
[[nodiscard]] auto einsum(Precision precision, std::string_view subscripts, const A&... operands) {
  return detail::make_array<detail::Common<A...>>(
      detail::summed_by_labels(subscripts, {detail::formula_of(operands)...}, precision));
}
template <class... A>
requires detail::NumericArrays<A...>
[[nodiscard]] auto einsum(std::string_view subscripts, const A&... operands) {
  return einsum(Precision::full, subscripts, operands...);
}

/// Sums over the last `count` axes of `a` and the first of `b`; or over two lists of axes.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto tensordot(const A& a, const B& b, detail::Int count = 2) {
  return detail::make_array<detail::Common<A, B>>(
      detail::summed_over_last(detail::formula_of(a), detail::formula_of(b), count));
}
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto tensordot(const A& a, const B& b, const Axes& of_a, const Axes& of_b) {
  return detail::make_array<detail::Common<A, B>>(
      detail::summed_over_axes(detail::formula_of(a), detail::formula_of(b), of_a, of_b));
}

/// The dot products of the vectors along an axis, with `a` conjugated. The other axes broadcast.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto vecdot(const A& a, const B& b, detail::Int axis = -1) {
  return detail::make_array<detail::Common<A, B>>(
      detail::inner_products(detail::formula_of(a), detail::formula_of(b), axis));
}
/// The cross products of the vectors along an axis of extent 3. The other axes broadcast.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto cross(const A& a, const B& b, detail::Int axis = -1) {
  return detail::make_array<detail::Common<A, B>>(
      detail::cross_products(detail::formula_of(a), detail::formula_of(b), axis));
}

template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto kron(const A& a, const B& b) {
  return detail::make_array<detail::Common<A, B>>(
      detail::kronecker(detail::formula_of(a), detail::formula_of(b)));
}
/// The outer product of the flattened arrays.
template <class A, class B>
requires detail::NumericArrays<A, B>
[[nodiscard]] auto outer(const A& a, const B& b) {
  return eval(reshape(Expr<detail::ValueOf<A>>(a), {a.size(), 1}) *
              reshape(Expr<detail::ValueOf<B>>(b), {b.size()}));
}

/// The sum of a diagonal, by default of the first two axes. Its type is that of `sum`.
template <detail::NumericArrays A>
[[nodiscard]] auto trace(const A& a, detail::Int offset = 0, detail::Int first = 0,
                         detail::Int second = 1) {
  return sum(diagonal(a, offset, first, second), -1);
}

/// A row is a variable, and a column a sample. Integers give double.
template <detail::NumericArrays A>
[[nodiscard]] auto cov(const A& samples, ddof degrees = ddof(1)) {
  using T = detail::ReducedType<detail::Reduction::mean, A>;
  return detail::make_array<T>(
      detail::covariance(detail::formula_of(samples), detail::Internals::state(degrees)));
}

}  // namespace weft
#pragma GCC visibility pop
