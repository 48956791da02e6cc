// How recorded code sees an element type, and the way back. Lifting `double` gives `Val<double>`,
// and lifting `Body<double>` gives `Body<Val<double>>`, whose members have their own names.
#pragma once

#include "weft/detail/operand.hpp"

#pragma GCC visibility push(default)
namespace weft {

template <class T>
class Val;

namespace detail {

template <class T, bool Writable = true>
class Accessed;

namespace val_bases {
template <class T>
class Variable;
}

/// Takes an instance of a class template apart. `With<F>` is the instance that has `F<A>` for each
/// type argument `A`.
template <class Instance>
struct TemplateOf {};
template <template <class...> class Struct, class... A>
struct TemplateOf<Struct<A...>> {
  template <template <class> class F>
  using With = Struct<typename F<A>::type...>;
  template <class T>
  static constexpr bool has_argument = (std::is_same_v<T, A> || ...);
};
template <template <class, auto, auto...> class Struct, class A, auto Size, auto... Sizes>
struct TemplateOf<Struct<A, Size, Sizes...>> {
  template <template <class> class F>
  using With = Struct<typename F<A>::type, Size, Sizes...>;
  template <class T>
  static constexpr bool has_argument = std::is_same_v<T, A>;
};
template <template <auto, class> class Struct, auto Size, class A>
struct TemplateOf<Struct<Size, A>> {
  template <template <class> class F>
  using With = Struct<Size, typename F<A>::type>;
  template <class T>
  static constexpr bool has_argument = std::is_same_v<T, A>;
};
template <class Instance, template <class> class F>
using Rebound = typename TemplateOf<Instance>::template With<F>;

template <class T>
concept Complete = requires {
  sizeof(T);
};
template <class T>
concept Aggregate = std::is_class_v<T> && Complete<T> && std::is_aggregate_v<T>;

/// The type with each `Val<T>` in its name replaced by `T`.
template <class V>
struct WithoutVals {
  using type = V;
};
template <class V>
requires requires { typename Rebound<V, WithoutVals>; }
struct WithoutVals<V> {
  using type = Rebound<V, detail::WithoutVals>;
};
template <class T>
struct WithoutVals<Val<T>> {
  using type = T;
};
template <class T, bool Writable>
struct WithoutVals<Accessed<T, Writable>> {
  using type = T;
};

template <class T>
T element_of_val(const val_bases::Variable<T>* value);
/// A Val, a `std::complex` of Vals, or a class that derives from either.
template <class V>
concept IsVal = requires(const V* value) {
  detail::element_of_val(value);
};

template <class V>
inline constexpr bool is_accessed = false;
template <class T, bool Writable>
inline constexpr bool is_accessed<Accessed<T, Writable>> = true;

template <class V>
inline constexpr bool is_complex_of_vals = false;
template <class T>
inline constexpr bool is_complex_of_vals<std::complex<Val<T>>> = true;
/// It is traced, and must not pass for a plain number.
template <class T>
inline constexpr bool is_complex_number<std::complex<Val<T>>> = false;

template <class V, class T>
constexpr bool mirrors();

template <class... V, class... T>
constexpr bool mirror_all(const std::tuple<V&...>* /*traced*/, const std::tuple<T&...>* /*plain*/) {
  if constexpr (sizeof...(V) == sizeof...(T)) return (mirrors<V, T>() && ...);
  else return false;
}

/// Whether `V` holds a Val for each number of `T`, in the same arrangement, and nothing else.
template <class V, class T>
constexpr bool mirrors() {
  // NOLINTNEXTLINE(bugprone-branch-clone)
  if constexpr (std::is_same_v<V, T> || !std::is_same_v<typename WithoutVals<V>::type, T>) {
    return false;
  } else if constexpr (IsVal<V> || is_accessed<V>) {
    return true;
  } else if constexpr (is_std_array<V>) {
    return mirrors<typename V::value_type, typename T::value_type>();
  } else if constexpr (requires { requires Reflectable<V> && Reflectable<T>; }) {
    return mirror_all(static_cast<const FieldsOf<V>*>(nullptr),
                      static_cast<const FieldsOf<T>*>(nullptr));
  } else {
    return false;
  }
}

/// A struct or a `std::array` that stands for an element, with Vals in place of its numbers.
template <class V>
concept StructOfVals = Aggregate<V> &&
    mirrors<V, typename WithoutVals<V>::type>() && Record<typename WithoutVals<V>::type>;

/// A Val, a struct of them, or an `x(i)`.
template <class V>
concept Traced = IsVal<std::remove_cvref_t<V>> || is_accessed<std::remove_cvref_t<V>> ||
    StructOfVals<std::remove_cvref_t<V>>;
template <class V>
concept TracedOrPlain = Traced<V> || Plain<std::remove_cvref_t<V>>;

template <class V>
struct Unlift : WithoutVals<V> {};
template <IsVal V>
struct Unlift<V> {
  using type = decltype(detail::element_of_val(static_cast<const V*>(nullptr)));
};
/// The element type that a traced value stands for.
template <Traced V>
using Unlifted = typename Unlift<std::remove_cvref_t<V>>::type;

template <class V>
concept TracedNumber = Traced<V> && Numeric<Unlifted<V>>;

template <class Instance, class T>
constexpr bool is_made_of_arguments();

template <class Instance, class... Fields>
constexpr bool are_made_of_arguments(const std::tuple<Fields&...>* /*fields*/) {
  return (is_made_of_arguments<Instance, Fields>() && ...);
}

/// Whether each number in `T` has a type that is a template argument of `Instance`. Only then can
/// lifting succeed, and so only then is the user's template instantiated with Vals.
template <class Instance, class T>
constexpr bool is_made_of_arguments() {
  if constexpr (TemplateOf<Instance>::template has_argument<T>) return true;
  else if constexpr (is_std_array<T> || is_complex_number<T>)
    return is_made_of_arguments<Instance, typename T::value_type>();
  else if constexpr (Reflectable<T>)
    return are_made_of_arguments<Instance>(static_cast<const FieldsOf<T>*>(nullptr));
  else return false;
}

template <class T>
struct Lift {
  using type = Val<T>;
};
/// A template argument that is no element, such as a tag, stays as it is.
template <class A>
struct LiftArgument : std::type_identity<A> {};
template <Complete A>
requires Element<A>
struct LiftArgument<A> : Lift<A> {
};
template <Reflectable T>
requires requires {
  typename Rebound<T, LiftArgument>;
  requires is_made_of_arguments<T, T>();
  requires mirrors<Rebound<T, LiftArgument>, T>();
}
struct Lift<T> {
  using type = Rebound<T, LiftArgument>;
};

/// How recorded code sees a `T`: `S<Val<U>>` for an `S<U>` if that holds only Vals, else `Val<T>`.
template <class T>
using Lifted = typename Lift<T>::type;

template <class V>
struct ElementFor {
  using type =
      std::conditional_t<Scalar<V>, Native<nearest_type<std::conditional_t<Scalar<V>, V, bool>>()>,
                         V>;
};
template <Traced V>
struct ElementFor<V> {
  using type = Unlifted<V>;
};
/// The element type that a traced or plain value stands for.
template <class V>
using Underlying = typename ElementFor<std::remove_cvref_t<V>>::type;

/// `FitsWithoutCast`, for recorded code.
template <class V, class T>
concept BecomesWithoutCast = (Traced<V> && widens_to<Unlifted<V>, T>()) ||
                             (!ArrayLike<V> && FitsWithoutCast<V, T>);

template <class V>
concept TracedIndex = TracedOrPlain<V> && Integer<Underlying<V>>;

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
