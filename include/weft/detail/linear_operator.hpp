// How an iterative solver takes an operator or a preconditioner: a Csr, a dense matrix, or a
// callable that gives its product with an array.
#pragma once

#include <functional>

#include "weft/linalg.hpp"
#include "weft/sparse.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// An operator with its type erased. It may refer to the argument that it was made from.
struct LinearOperator {
  /// Takes an array that it may keep or overwrite. Null stands for the identity.
  std::function<Formula(Tensor)> apply = {};
  std::optional<Shape> shape = {};  ///< of a matrix
};

template <class A>
constexpr bool is_csr = false;
template <class T, class Index>
constexpr bool is_csr<sparse::Csr<T, Index>> = true;
template <class A>
concept IsCsr = is_csr<std::remove_cvref_t<A>>;

template <class A, class T>
constexpr Type product_type() {
  if constexpr (IsCsr<A>) {
    return solver_type(common_of<decltype(std::declval<A&>().diagonal()), Array<T>>());
  } else if constexpr (ArrayLike<A>) {
    return solver_type(common_of<std::remove_cvref_t<A>, Array<T>>());
  } else {
    static_assert(
        requires(A & a, Array<T> & x) {
          { a(x) } -> ArrayLike;
        },
        "weft: an operator is a Csr, a matrix, or a callable that takes an Array of b's "
        "type and returns an array");
    using Result = std::remove_cvref_t<std::invoke_result_t<A&, Array<T>&>>;
    constexpr Type wider = solver_type(common_of<Result, Array<T>>());
    return std::is_invocable_v<A&, Array<Native<wider>>&> ? wider : type_of<T>;
  }
}
/// The element type in which a system with this operator and this right side is solved.
template <class A, class B>
using IteratedType = Native<product_type<A, Solved<B>>()>;

/// The operator, for arrays of `T`.
template <class T, class A>
LinearOperator linear_operator(A& a) {
  if constexpr (IsCsr<A> || (ArrayLike<A> && !IsExpr<A> && !IsView<A>)) {
    return {[&a](Tensor x) { return formula_of(matmul(a, make_array<T>(std::move(x)))); },
            a.shape()};
  } else if constexpr (ArrayLike<A>) {
    // A copy computes a formula only once, and lets all slices of one array share their code.
    const auto dense = std::make_shared<const Array<ValueOf<A>>>(a);
    return {[dense](Tensor x) { return formula_of(matmul(*dense, make_array<T>(std::move(x)))); },
            a.shape()};
  } else {
    return {[&a](Tensor x) -> Formula {
      Array<T> given = make_array<T>(std::move(x));
      return formula_of(a(given));
    }};
  }
}

}  // namespace weft::detail
#pragma GCC visibility pop
