// What templates know of their arguments: which are arrays, of what, and what may be assigned.
#pragma once

#include "weft/detail/elements.hpp"
#include "weft/detail/padding.hpp"
#include "weft/detail/subscripts.hpp"

#pragma GCC visibility push(default)
namespace weft {

template <class T>
class Array;
template <class T>
class View;
template <class T>
class Expr;
template <class T>
class Tracked;
template <class T>
class Indexed;

namespace detail {

struct ArrayTag {};
struct ViewTag : ArrayTag {};
struct ExprTag : ArrayTag {};
struct TrackedTag : ExprTag {};
struct IndexedTag : ExprTag {};
/// Of an immutable object that a shared pointer stands for, as an FFT plan is.
struct HandleTag {};
/// Of a tree whose elements are elsewhere, and which is kept taken apart.
struct StandInTag {};

/// An Array, a View or an Expr.
template <class A>
concept ArrayLike = std::is_base_of_v<ArrayTag, std::remove_cvref_t<A>>;
template <class A>
concept IsView = std::is_base_of_v<ViewTag, std::remove_cvref_t<A>>;
template <class A>
concept IsExpr = std::is_base_of_v<ExprTag, std::remove_cvref_t<A>>;
template <class A>
concept IsTracked = std::is_base_of_v<TrackedTag, std::remove_cvref_t<A>>;
template <class A>
concept IsIndexed = std::is_base_of_v<IndexedTag, std::remove_cvref_t<A>>;
/// Only its kind counts in promotion.
template <class A>
concept Weak = IsTracked<A> || Scalar<std::remove_cvref_t<A>>;
template <class A>
concept Stored = ArrayLike<A> && !IsExpr<A>;
template <class A>
concept ArrayOrScalar = ArrayLike<A> || Scalar<std::remove_cvref_t<A>>;
/// The arguments of an elementwise function.
template <class... A>
concept Operands = (ArrayOrScalar<A> && ...) && (ArrayLike<A> || ...);

template <class A>
using ValueOf = typename std::remove_cvref_t<A>::value_type;
/// `T`, or `const T` where the elements cannot be written through an `A`.
template <class A>
using ElementOf = std::remove_pointer_t<decltype(std::declval<A&>().data())>;
template <class A>
concept Writable = Stored<A> && !std::is_const_v<ElementOf<A>>;
template <Reduction Kind, class A>
using ReducedType = Native<result_type(Kind, static_type_of<ValueOf<A>>)>;

template <class A>
constexpr Role role_of() {
  if constexpr (ArrayLike<A>) return {static_type_of<ValueOf<A>>, IsTracked<A>};
  else return {nearest_type<std::remove_cvref_t<A>>(), true};
}

template <class From, class To>
constexpr bool widens_to() {
  if constexpr (Numeric<From> && Numeric<std::remove_const_t<To>>)
    return widens(type_of<From>, type_of<To>);
  else return std::is_same_v<From, std::remove_const_t<To>>;
}

template <class A, class T>
constexpr bool fits_without_cast() {
  if constexpr (IsTracked<A>) return fits_without_cast<ValueOf<A>, T>();
  else if constexpr (ArrayLike<A>) return widens_to<ValueOf<A>, T>();
  else if constexpr (Scalar<A> && Numeric<T>)
    return kind_of(nearest_type<A>()) <= kind_of(type_of<T>);
  else return std::is_same_v<A, T>;
}

/// Every value of an array `A` is a `T` too, or a scalar `A` is of no higher kind than `T`.
template <class A, class T>
concept FitsWithoutCast = fits_without_cast<std::remove_cvref_t<A>, std::remove_const_t<T>>();

/// The way to the untyped state of the public classes, and to their constructors from it.
struct Internals {
  template <class A>
  static auto& state(A& array) {
    return array.state_;
  }
  template <class A, class... State>
  static A make(State&&... state) {
    return A(Internals{}, std::forward<State>(state)...);
  }
};

template <ArrayLike A>
decltype(auto) formula_of(const A& array) {
  if constexpr (IsIndexed<A>) return Internals::state(array).elements();
  else if constexpr (IsExpr<A>) return Internals::state(array);
  else return read(Internals::state(array));
}

/// As a formula; a scalar becomes a `T`.
template <class T, class A>
Formula formula_as(const A& source) {
  if constexpr (ArrayLike<A>) {
    return convert(formula_of(source), type_of<T>);
  } else if constexpr (Scalar<A>) {
    return scalar(source, type_of<T>, "assign");
  } else {
    // Recordings compare their literals by bytes.
    A record = source;
    clear_padding(record);
    return scalar_at(&record, type_of<T>);
  }
}

template <class T>
Array<T> make_array(Tensor tensor) {
  return Internals::make<Array<T>>(std::move(tensor));
}
template <class T>
Expr<T> make_expr(Formula formula) {
  return Internals::make<Expr<T>>(std::move(formula));
}

/// `T`, in a way that leaves `Array<T>` uninstantiated until a template is used.
template <class T, class Dependent>
using Later = std::conditional_t<std::is_void_v<Dependent>, void, T>;
template <class Dependent>
using Positions = Array<Later<std::int64_t, Dependent>>;
template <class Dependent>
Positions<Dependent> make_positions(Tensor tensor) {
  return make_array<Later<std::int64_t, Dependent>>(std::move(tensor));
}

// An argument as a formula, if its elements suit its role.
template <ArrayLike A>
Formula indices_of(const A& array) {
  static_assert(Integer<ValueOf<A>>,
                "weft: indices and counts are integers; for a mask see extract, putmask and place");
  return formula_of(array);
}
template <ArrayLike A>
Formula mask_of(const A& array) {
  static_assert(Numeric<ValueOf<A>>, "weft: a mask is of bool or numbers");
  return formula_of(array);
}
template <ArrayOrScalar A>
Formula ordered(const A& values) {
  constexpr Type type = role_of<A>().type;
  static_assert(
      kind_of(type) <= Kind::floating,
      "weft: complex numbers and structs have no order; use sort_by_key, or argsort of a key");
  return formula_as<Native<type>>(values);
}

/// A View of an Array or View; an Expr of an Expr.
template <ArrayLike A>
auto rearranged(A& array, IndexMap map) {
  if constexpr (IsExpr<A>) return make_expr<ValueOf<A>>(reindex(formula_of(array), std::move(map)));
  else return Internals::make<View<ElementOf<A>>>(reindexed(Internals::state(array), map));
}

template <ArrayLike A, class... Subscripts>
auto sliced(A& array, Subscripts... subscripts) {
  const std::array<Subscript, sizeof...(Subscripts)> list{Subscript(subscripts)...};
  if constexpr (IsExpr<A>) return rearranged(array, slice_map(array.shape(), list));
  else return Internals::make<View<ElementOf<A>>>(slice_of(Internals::state(array), list));
}

template <class S>
concept IsSubscript = std::is_constructible_v<Subscript, S>;
template <class S>
concept AnySubscript = IsSubscript<S> || ArrayLike<S>;
/// Subscripts of which at least one is an array.
template <class... S>
concept ArraySubscripts = (AnySubscript<S> && ...) && (ArrayLike<S> || ...);

template <class S>
Key as_key(const S& subscript) {
  if constexpr (ArrayLike<S>) {
    static_assert(Integer<ValueOf<S>> || std::is_same_v<ValueOf<S>, bool>,
                  "weft: an array in a subscript holds integers, or bool for a mask");
    return formula_of(subscript);
  } else {
    return Subscript(subscript);
  }
}

/// An Indexed if the elements can be written, and otherwise an Expr.
template <ArrayLike A, class... Subscripts>
auto indexed(A& array, const Subscripts&... subscripts) {
  Keys keys{as_key(subscripts)...};
  if constexpr (Writable<A>)
    return Internals::make<Indexed<ValueOf<A>>>(Internals::state(array), std::move(keys));
  else return make_expr<ValueOf<A>>(elements_at(formula_of(array), keys));
}

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
