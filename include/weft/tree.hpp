// Trees: any nesting of aggregates, tuples, containers and optionals whose leaves are arrays and
// plain values.
#pragma once

#include "weft/array.hpp"
#include "weft/detail/padding.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/tracked.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Specialise this for a class that holds arrays but is not an aggregate. It needs two static
/// functions: `parts(const T&)` returns a tuple of the object's views and plain values, and `build`
/// constructs a `T` from them, taking an Array for each view.
template <class T>
struct Tree;

namespace random {
class Generator;
}  // namespace random

namespace detail {

/// The result of `unbatched`. `T` is a reference, unless it was given a temporary.
template <class T>
struct Unbatched {
  T value;
};
template <class T>
constexpr bool is_unbatched = false;
template <class T>
constexpr bool is_unbatched<Unbatched<T>> = true;

template <class T>
concept HasTree = requires(const T& object) {
  Tree<T>::parts(object);
};
template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};
template <class T>
concept Text = std::is_convertible_v<const T&, std::string_view>;
template <class T>
concept Sequence = requires(T& list, typename T::value_type element) {
  list.insert(list.end(), std::move(element));
};
template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
/// A pointer to a known type, a span or a reference_wrapper; but no opaque handle.
template <class T>
concept Referring = (std::is_pointer_v<T> && std::is_object_v<std::remove_pointer_t<T>> &&
                     requires(T pointer) { pointer + 1; }) ||
                    requires {
  T::extent;
  typename T::element_type;
}
|| std::is_reference_v<std::unwrap_reference_t<T>>;
template <class T>
concept Handle = std::is_base_of_v<HandleTag, T>;
template <class T>
concept StandsIn = std::is_base_of_v<StandInTag, T>;

template <class S, std::size_t... Index>
constexpr std::size_t max_initialisers(std::index_sequence<Index...> /*tried*/) {
  if constexpr (requires { S{AnyField<Index>()...}; }) return sizeof...(Index);
  else if constexpr (sizeof...(Index) == 0) return max_fields + 1;
  else return max_initialisers<S>(std::make_index_sequence<sizeof...(Index) - 1>());
}
template <class S>
auto members_of(S& object) {
  constexpr std::size_t count =
      max_initialisers<std::remove_const_t<S>>(std::make_index_sequence<max_fields + 1>());
  static_assert(
      count <= max_fields,
      "weft: a struct in a tree has at most 32 members, and no base, C array or reference");
  if constexpr (count <= max_fields) return tie_fields<S, count>(object);
  else return std::tuple();
}

/// Adds a tree's leaves and plain values to `flat`. Returns a builder: a function that rebuilds the
/// tree from different leaves. With `Owns`, each View and Expr outside a struct becomes an Array.
template <bool Owns, class T>
auto dissect(const T& tree, Flat& flat);

template <bool Owns, class T>
using Builder = decltype(dissect<Owns>(std::declval<const T&>(), std::declval<Flat&>()));
template <bool Owns, class T>
using Built = std::invoke_result_t<const Builder<Owns, T>&, const Leaf*&>;

/// The returned builder passes the rebuilt parts to `join`.
template <bool Owns, class Parts, class Join>
auto dissect_parts(const Parts& parts, Flat& flat, Join join) {
  const auto each = [&](const auto&... part) {
    return std::tuple<Builder<Owns, std::remove_cvref_t<decltype(part)>>...>{
        dissect<Owns>(part, flat)...};
  };
  return [join, builders = std::apply(each, parts)](const Leaf*& next) {
    const auto all = [&](const auto&... build) {
      return std::apply(join, std::tuple<decltype(build(next))...>{build(next)...});
    };
    return std::apply(all, builders);
  };
}

/// Wraps the leaf as an Array, a View or an Expr.
template <bool Owns, class T>
auto leaf_as(const Leaf& leaf) {
  if constexpr (IsExpr<T> && (!Owns || Weak<T>)) {
    return Internals::make<T>(leaf.formula);
  } else if constexpr (IsView<T> && !Owns) {
    return Internals::make<T>(leaf.tensor);
  } else {
    Array<ValueOf<T>> made;
    Internals::state(made) = owned(leaf);
    return std::conditional_t < IsExpr<T> || IsView<T>, Array<ValueOf<T>>, T > (std::move(made));
  }
}

template <bool Owns, class T>
auto dissect_leaf(const T& array, Flat& flat) {
  if constexpr (IsExpr<T>) {
    flat.leaves.push_back({Leaf::Kind::formula, {}, formula_of(array)});
  } else if constexpr (IsView<T>) {
    flat.leaves.push_back({.tensor = Internals::state(array)});
  } else {
    const Owner& own = Internals::state(array);
    flat.leaves.push_back({.tensor = own, .is_owner = true, .is_fixed = own.fixed, .object = &own});
  }
  return [](const Leaf*& next) { return leaf_as<Owns, T>(*next++); };
}

/// Visits the elements in order; those of a hash table in the order of their keys, since a copy of
/// it may list them in another.
template <class T, class Visit>
void each_element(T& list, const Visit& visit) {
  if constexpr (requires {
                  typename T::hasher;
                  typename T::mapped_type;
                }) {
    std::vector<std::remove_reference_t<decltype(*list.begin())>*> entries;
    Flat keys;
    for (auto& entry : list) {
      entries.push_back(&entry);
      dissect<false>(entry.first, keys);
      keys.end_argument();
    }
    for (const std::size_t place : order_of_arguments(keys)) visit(*entries[place]);
  } else {
    for (auto&& element : list) visit(element);
  }
}

template <bool Owns, class T>
auto dissect_sequence(const T& list, Flat& flat) {
  using Element = typename T::value_type;
  constexpr bool changes = Owns && std::is_same_v<T, std::vector<Element>>;
  std::vector<Builder<changes, Element>> builders;
  builders.reserve(list.size());
  each_element(list, [&](const Element& element) {
    if constexpr (requires { typename T::key_type; }) {
      Flat key;
      if constexpr (requires { typename T::mapped_type; }) {
        dissect<false>(element.first, key);
        flat.keys += key.plain;
      } else {
        dissect<false>(element, key);
      }
      // Keys keep their values: they are not differentiated, and NaN would break the ordering.
      flat.nan_from = std::max(flat.nan_from, flat.plain.size() + key.plain.size());
    }
    builders.push_back(dissect<changes>(element, flat));
  });
  dissect<false>(builders.size(), flat);
  return [builders = std::move(builders)](const Leaf*& next) {
    std::conditional_t<changes, std::vector<Built<changes, Element>>, T> made;
    for (const auto& build : builders) {
      if constexpr (requires { made.push_back(build(next)); }) made.push_back(build(next));
      else made.insert(made.end(), build(next));
    }
    return made;
  };
}

template <class T>
void add_plain(const T& value, Flat& flat) {
  if constexpr (Text<T>) {
    const std::string_view text = value;
    add_plain(text.size(), flat);
    flat.add_bytes(text.data(), text.size());
  } else if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, Place> ||
                       std::is_same_v<T, Device>) {
    if constexpr (std::is_same_v<T, Device>) add_plain(value.name(), flat);
    else add_plain(to_string(value), flat);
  } else if constexpr (Handle<T>) {
    add_plain(flat.kept.emplace_back(Internals::state(value)).get(), flat);
  } else {
    static_assert(std::is_trivially_copyable_v<T>,
                  "weft: this class may hold arrays, and is no aggregate, tuple or container: "
                  "specialise weft::Tree for it, or capture it");
    static_assert(!Referring<T>,
                  "weft: a trace cannot see what a pointer, a span or a C array refers to; pass "
                  "the values, in a std::array or a std::vector");
    T bytes = value;
    clear_padding(bytes);
    if constexpr (!std::is_empty_v<T>) flat.add_bytes(&bytes, sizeof(T));
  }
}

template <class T>
T nan_if_floating(const T& value) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  if constexpr (is_complex_number<T>) return T(nan, nan);
  else if constexpr (Scalar<T> && !std::is_integral_v<T>) return T(nan);
  else return value;
}

template <class T>
concept HasMembers = std::is_class_v<T> && std::is_aggregate_v<T> && !std::is_empty_v<T>;

template <bool Owns, class T>
auto dissect(const T& tree, Flat& flat) {
  if constexpr (StandsIn<T>) {
    return Internals::state(tree).add_to(flat);
  } else if constexpr (is_unbatched<T>) {
    return [build = dissect<Owns>(tree.value, flat)](const Leaf*& next) {
      return Unbatched<decltype(build(next))>{build(next)};
    };
  } else if constexpr (HasTree<T>) {
    // The class may check its plain parts, so they keep their values.
    const std::size_t nan_from = std::exchange(flat.nan_from, SIZE_MAX);
    std::size_t part = flat.leaves.size();
    auto build = dissect_parts<true>(Tree<T>::parts(tree), flat, [](auto&&... parts) -> T {
      return Tree<T>::build(std::move(parts)...);
    });
    flat.nan_from = nan_from;
    for (; part < flat.leaves.size(); ++part) {
      flat.leaves[part].is_owner = false;
      flat.leaves[part].is_part = true;
    }
    return build;
  } else if constexpr (ArrayLike<T>) {
    return dissect_leaf<Owns>(tree, flat);
  } else if constexpr (std::is_same_v<T, random::Generator>) {
    flat.leaves.push_back({Leaf::Kind::generator, {}, {}, Internals::state(tree)});
    return [](const Leaf*& next) { return Internals::make<T>(next++->generator); };
  } else if constexpr (TupleLike<T>) {
    return dissect_parts<Owns>(tree, flat, []<class... Parts>(Parts&&... parts) {
      if constexpr (is_std_array<T>) return std::array{std::forward<Parts>(parts)...};
      else if constexpr (requires { typename T::first_type; })
        return std::pair<Parts...>(std::forward<Parts>(parts)...);
      else return std::tuple<Parts...>(std::forward<Parts>(parts)...);
    });
  } else if constexpr (Optional<T>) {
    std::optional<Builder<Owns, typename T::value_type>> build;
    add_plain(tree.has_value(), flat);
    if (tree) build.emplace(dissect<Owns>(*tree, flat));
    return [build](const Leaf*& next) {
      return build ? std::make_optional((*build)(next)) : std::nullopt;
    };
  } else if constexpr (Sequence<T> && !Text<T>) {
    return dissect_sequence<Owns>(tree, flat);
  } else if constexpr (HasMembers<T>) {
    return dissect_parts<false>(members_of(tree), flat,
                                [](auto&&... parts) { return T{std::move(parts)...}; });
  } else {
    const bool is_nan = flat.plain.size() >= flat.nan_from;
    add_plain(tree, flat);
    return [value = is_nan ? nan_if_floating(tree) : tree](const Leaf*& /*next*/) { return value; };
  }
}

template <class Build>
auto built(const Build& build, const Leaves& leaves) {
  const Leaf* next = leaves.data();
  return build(next);
}

/// Moves in the arrays that a call replaced, and rebuilds a user's container that it changed.
template <class T>
void write_back(T& tree, const Leaf*& next) {
  using Plain = std::remove_const_t<T>;
  const auto each = [&](auto&... parts) { (write_back(parts, next), ...); };
  if constexpr (std::is_const_v<T> || HasTree<Plain> || ArrayLike<T> ||
                std::is_same_v<T, random::Generator>) {
    Flat own;
    const auto build = dissect<false>(std::as_const(tree), own);
    constexpr Leaf::Fate least = HasTree<Plain> ? Leaf::Fate::changed : Leaf::Fate::replaced;
    bool differs = false;
    for (std::size_t i = 0; i < own.leaves.size(); ++i) differs = differs || next[i].fate >= least;
    const Leaf* first = std::exchange(next, next + own.leaves.size());
    own = {};
    if constexpr (!std::is_const_v<T> && !IsView<T> && !IsExpr<T>) {
      if (differs) tree = build(first);
    }
  } else if constexpr (is_unbatched<T>) {
    write_back(tree.value, next);
  } else if constexpr (TupleLike<T>) {
    std::apply(each, tree);
  } else if constexpr (Optional<T>) {
    if (tree) write_back(*tree, next);
  } else if constexpr (Sequence<T> && !Text<T>) {
    if constexpr (!Scalar<typename T::value_type>)
      each_element(tree, [&](auto& element) { write_back(element, next); });
  } else if constexpr (HasMembers<T>) {
    std::apply(each, members_of(tree));
  }
}

}  // namespace detail

/// A copy of the tree with all its arrays in the place. Assigning it moves the tree there.
template <class T>
[[nodiscard]] auto to(const T& tree, Place place) {
  detail::Flat flat;
  const auto build = detail::dissect<true>(tree, flat);
  detail::move_leaves(flat.leaves, place);
  return detail::built(build, flat.leaves);
}

}  // namespace weft
#pragma GCC visibility pop
