// Struct elements: their fields, and functions of them.
#pragma once

#include "weft/array.hpp"
#include "weft/val.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor field_of(const Tensor& tensor, int offset, Type type);
void check_field_index(std::int64_t index, std::size_t count);

template <class V, class Member>
auto part_of(V&& value, int offset) {
  using Whole = Unlifted<V>;
  const Formula part = extract(current<Whole>(value), offset, type_of<Member>);
  if constexpr (std::is_same_v<V, Val<Whole>&>) {
    return Accessed<Member>(Internals::state(value), offset, part);
  } else if constexpr (std::is_same_v<V, Accessed<Whole>>) {
    return Accessed<Member>(value.access_target(), value.access_offset() + offset, part);
  } else {
    return Accessed<Member, false>({}, 0, part);
  }
}

template <class A, class Member>
auto part_of_each(A& array, int offset) {
  if constexpr (IsExpr<A>) {
    return make_expr<Member>(extract(formula_of(array), offset, type_of<Member>));
  } else {
    using Result = View<std::conditional_t<Writable<A>, Member, const Member>>;
    return Internals::make<Result>(field_of(Internals::state(array), offset, type_of<Member>));
  }
}

template <class Array>
int offset_of_element(std::int64_t index) {
  check_field_index(index, std::tuple_size_v<Array>);
  return static_cast<int>(index * static_cast<std::int64_t>(sizeof(typename Array::value_type)));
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

/// A field of a traced struct. It can be assigned to where the struct is a Val or an unnamed
/// `x(i)`.
template <detail::Traced V, class Member>
auto field(V&& value, Member detail::Unlifted<V>::*member) {
  return detail::part_of<V, Member>(std::forward<V>(value), detail::offset_of(member));
}
template <detail::Traced V>
requires detail::is_std_array<detail::Unlifted<V>>
auto field(V&& value, detail::Int index) {
  using Whole = detail::Unlifted<V>;
  return detail::part_of<V, typename Whole::value_type>(std::forward<V>(value),
                                                        detail::offset_of_element<Whole>(index));
}

/// The formula that applies `function` to the broadcast elements. It is called once, now, with a
/// Val or a struct of Vals for each; it has no loops or branches but `where`, and may give a
/// struct.
template <class Function, detail::ArrayLike... A>
[[nodiscard]] auto map(Function&& function, const A&... arrays) {
  static_assert(sizeof...(A) > 0, "weft: map takes at least one array");
  using Result =
      detail::Underlying<std::invoke_result_t<Function&, detail::Lifted<detail::ValueOf<A>>&...>>;
  static_assert(detail::Element<Result>,
                "weft: the function of map gives a Val, or an S<Val<T>> whose every field is a "
                "Val<T>. Build any other struct in a Val<S>, with field(s, &S::m) = ...");
  const detail::Formula inputs[] = {detail::formula_of(arrays)...};
  return [&]<std::size_t... Index>(std::index_sequence<Index...> /*inputs*/) {
    const auto body = [&] {
      std::tuple<detail::Lifted<detail::ValueOf<A>>...> elements{
          detail::lift<detail::ValueOf<A>>(inputs[Index])...};
      return detail::current<Result>(function(std::get<Index>(elements)...));
    };
    return detail::make_expr<Result>(detail::record_map(inputs, body));
  }
  (std::index_sequence_for<A...>());
}

}  // namespace weft
#pragma GCC visibility pop
