// Struct elements: their fields, and functions of them.
#pragma once

#include "weft/array.hpp"
#include "weft/val.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor field_of(const Tensor& tensor, int offset, Type type);

template <class A, class Member>
auto part_of_each(A& array, int offset) {
  if constexpr (IsExpr<A>) {
    return make_expr<Member>(extract(formula_of(array), offset, type_of<Member>));
  } else {
    using Result = View<std::conditional_t<Writable<A>, Member, const Member>>;
    return Internals::make<Result>(field_of(Internals::state(array), offset, type_of<Member>));
  }
}

/// What `map` gives after an error has been reported. It converts to anything, so that storing it
/// adds no second error.
struct Refused {
  template <class T>
  operator T() const;
};

struct NoOverloadFits {};
/// Adds a fallback overload for any arguments that the function does not accept.
template <class Function>
struct WithFallback : Function {
  using Function::operator();
  NoOverloadFits operator()(...) const volatile;
};

/// Whether the function's parameters accept the arguments, but its body does not compile with them.
/// The compiler has then reported the real error, and a second message would mislead.
template <class Function, class... Arguments>
concept FailsInItsBody = std::is_class_v<Function> && !std::is_final_v<Function> &&
                         !requires(WithFallback<Function> & probe, Arguments&... x) {
  probe(x...);
};

/// Records `function` on the elements, passing them as the types `Parameters`.
template <class... Parameters, class Function>
auto mapped(Function& function, std::span<const Formula> inputs) {
  using Given = decltype(function(std::declval<Parameters&>()...));
  using Result = Underlying<Given>;
  static_assert(!std::is_void_v<Given>, "weft: the function of map must return the new element");
  static_assert(
      !ArrayLike<Given>,
      "weft: the function of map gives one element, not an array. Pass each array to map");
  static_assert(std::is_void_v<Given> || ArrayLike<Given> || TracedOrPlain<Given>,
                "weft: the function of map gives a Val, or a struct template or std::array that "
                "holds only Vals. Build any other struct in a Val<S>, with field(s, &S::m) = ...");
  if constexpr (TracedOrPlain<Given>) {
    return [&]<std::size_t... Index>(std::index_sequence<Index...> /*inputs*/) {
      const auto body = [&] {
        std::tuple<Parameters...> elements{declared_as<Parameters>(inputs[Index])...};
        return current<Result>(function(std::get<Index>(elements)...));
      };
      return make_expr<Result>(record_map(inputs, body));
    }
    (std::index_sequence_for<Parameters...>());
  } else {
    return Refused();
  }
}

}  // namespace detail

/// One field of each element: a View of an Array or View, and an Expr of an Expr.
template <detail::ArrayLike A, class Member>
[[nodiscard]] auto field(A&& array, Member detail::ValueOf<A>::*member) {
  return detail::part_of_each<std::remove_reference_t<A>, Member>(array, detail::offset_of(member));
}
/// The same for one position of `std::array` elements.
template <detail::ArrayLike A>
requires detail::is_std_array<detail::ValueOf<A>>
[[nodiscard]] auto field(A&& array, detail::Int index) {
  using Whole = detail::ValueOf<A>;
  return detail::part_of_each<std::remove_reference_t<A>, typename Whole::value_type>(
      array, detail::offset_of_element<Whole>(index));
}

/// A field of a traced struct. It can be assigned to where the struct is a variable or an
/// unnamed `x(i)`.
template <detail::Traced V, class Member>
auto field(V&& value, Member detail::Unlifted<V>::*member) {
  return detail::part_of<V, Member>(value, detail::offset_of(member));
}
template <detail::Traced V>
requires detail::is_std_array<detail::Unlifted<V>>
auto field(V&& value, detail::Int index) {
  using Whole = detail::Unlifted<V>;
  return detail::part_of<V, typename Whole::value_type>(value,
                                                        detail::offset_of_element<Whole>(index));
}

/// A formula that applies `function` to the broadcast elements. The function is recorded now, on
/// Vals or structs of Vals. It cannot loop, or branch except with `where`. It may return a struct.
template <class Function, detail::ArrayLike... A>
[[nodiscard]] auto map(Function&& function, const A&... arrays) {
  static_assert(sizeof...(A) > 0, "weft: map takes at least one array");
  const detail::Formula inputs[] = {detail::formula_of(arrays)...};
  if constexpr (requires(detail::Lifted<detail::ValueOf<A>> & ... x) { function(x...); }) {
    return detail::mapped<detail::Lifted<detail::ValueOf<A>>...>(function, inputs);
  } else if constexpr (detail::FailsInItsBody<std::remove_cvref_t<Function>,
                                              detail::Lifted<detail::ValueOf<A>>...>) {
    // This call has no valid type, which stops further errors in the expression around `map`.
    return decltype(function(std::declval<detail::Lifted<detail::ValueOf<A>>&>()...))();
  } else if constexpr (requires(Val<detail::ValueOf<A>> & ... x) { function(x...); }) {
    return detail::mapped<Val<detail::ValueOf<A>>...>(function, inputs);
  } else {
    static_assert(sizeof...(A) == 0,
                  "weft: the function of map takes one parameter for each array, declared as auto "
                  "or as Val<T>");
    return detail::Refused();
  }
}

}  // namespace weft
#pragma GCC visibility pop
