// Sorting and searching. Every sort is stable; NaN is the largest number, and the two zeros are
// equal.
#pragma once

#include "weft/creation.hpp"
#include "weft/reduce.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor sorted(Formula keys, Bound axis, bool descending, bool gives_positions);
std::array<Tensor, 2> sorted_by_key(const Formula& keys, const Formula& values, std::int64_t axis,
                                    bool descending);
std::array<Tensor, 2> top_k(const Formula& keys, std::int64_t count, std::int64_t axis,
                            bool descending);
Tensor searched(const Formula& sorted, const Formula& values, bool with_equals);
Tensor membership(const Formula& values, const Formula& set);

struct UniqueParts {
  Tensor values;
  Tensor indices;
  Tensor inverse;
  Tensor counts;
};
/// `with_positions` asks for the indices and the inverse.
UniqueParts unique_parts(const Formula& keys, bool with_positions, bool with_counts);

}  // namespace detail

enum class Order : std::uint8_t { ascending, descending };
inline constexpr Order ascending = Order::ascending;
/// Equal elements still keep their order.
inline constexpr Order descending = Order::descending;

/// Whether `searchsorted` places a value before or after the elements that equal it.
enum class Side : std::uint8_t { left, right };

template <class Key, class T>
struct SortedByKey {
  Array<Key> keys;
  Array<T> values;
};
template <class T>
struct TopK {
  Array<T> values;
  detail::Positions<T> indices;
};
template <class T>
struct UniqueCounts {
  Array<T> values;
  detail::Positions<T> counts;
};
template <class T>
struct UniqueInverse {
  Array<T> values;
  detail::Positions<T> inverse_indices;
};
template <class T>
struct UniqueAll {
  Array<T> values;
  detail::Positions<T> indices;          ///< of the first of each value, in row-major order
  detail::Positions<T> inverse_indices;  ///< `take(values, inverse_indices)` is the array
  detail::Positions<T> counts;
};

/// Sorts along an axis, by default the last. With `none`, it sorts the flattened array.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> sort(const A& a, detail::Bound axis = -1,
                                             Order order = ascending) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::sorted(detail::ordered(a), axis, order == descending, false));
}
template <detail::ArrayLike A>
[[nodiscard]] auto sort(const A& a, Order order) {
  return sort(a, -1, order);
}

/// The indices that would sort the array.
template <detail::ArrayLike A>
[[nodiscard]] detail::Positions<A> argsort(const A& a, detail::Bound axis = -1,
                                           Order order = ascending) {
  return detail::make_positions<A>(
      detail::sorted(detail::ordered(a), axis, order == descending, true));
}
template <detail::ArrayLike A>
[[nodiscard]] auto argsort(const A& a, Order order) {
  return argsort(a, -1, order);
}

/// Sorts keys and values by the keys. The values may be of any type. The keys must have the same
/// shape as the values, or be a vector along the axis.
template <detail::ArrayLike Keys, detail::ArrayLike A>
[[nodiscard]] auto sort_by_key(const Keys& keys, const A& values, detail::Int axis = -1,
                               Order order = ascending) {
  auto both = detail::sorted_by_key(detail::ordered(keys), detail::formula_of(values), axis,
                                    order == descending);
  return SortedByKey<detail::ValueOf<Keys>, detail::ValueOf<A>>{
      detail::make_array<detail::ValueOf<Keys>>(std::move(both[0])),
      detail::make_array<detail::ValueOf<A>>(std::move(both[1]))};
}
template <detail::ArrayLike Keys, detail::ArrayLike A>
[[nodiscard]] auto sort_by_key(const Keys& keys, const A& values, Order order) {
  return sort_by_key(keys, values, -1, order);
}

/// The `k` largest, largest first, and their positions; with `ascending`, the smallest.
template <detail::ArrayLike A>
[[nodiscard]] TopK<detail::ValueOf<A>> top_k(const A& a, detail::Int k, detail::Int axis = -1,
                                             Order order = descending) {
  auto both = detail::top_k(detail::ordered(a), k, axis, order == descending);
  return {detail::make_array<detail::ValueOf<A>>(std::move(both[0])),
          detail::make_positions<A>(std::move(both[1]))};
}
template <detail::ArrayLike A>
[[nodiscard]] auto top_k(const A& a, detail::Int k, Order order) {
  return top_k(a, k, -1, order);
}

/// The index at which each value, or one scalar, would be inserted into an ascending vector.
template <detail::ArrayLike A, detail::ArrayOrScalar Values>
[[nodiscard]] detail::Positions<A> searchsorted(const A& sorted, const Values& values,
                                                Side side = Side::left) {
  return detail::make_positions<A>(
      detail::searched(detail::ordered(sorted), detail::ordered(values), side == Side::right));
}

/// Whether each value equals some element of `set`, which may have any shape. NaN equals nothing.
template <detail::ArrayLike A, detail::ArrayLike Set>
requires detail::Numeric<detail::ValueOf<A>> && detail::Numeric<detail::ValueOf<Set>>
[[nodiscard]] auto isin(const A& values, const Set& set) {
  return detail::make_array<detail::Later<bool, A>>(
      detail::membership(detail::formula_of(values), detail::formula_of(set)));
}
template <detail::ArrayLike A>
[[nodiscard]] auto isin(const A& values, std::initializer_list<detail::ValueOf<A>> set) {
  return isin(values, array<detail::ValueOf<A>>(set, values.place()));
}
/// With one number on either side, they are compared as by `==`.
template <class A, class B>
requires(detail::ArrayLike<A> != detail::ArrayLike<B>) &&
    detail::Operands<A, B> [[nodiscard]] auto isin(const A& values, const B& set) {
  if constexpr (detail::ArrayLike<A>) return eval(values == set);
  else return any(set == values);
}

/// The distinct elements, ascending. All NaNs count as one. These four wait for the count.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> unique(const A& a) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::unique_parts(detail::ordered(a), false, false).values);
}
template <detail::ArrayLike A>
[[nodiscard]] UniqueCounts<detail::ValueOf<A>> unique_counts(const A& a) {
  auto parts = detail::unique_parts(detail::ordered(a), false, true);
  return {detail::make_array<detail::ValueOf<A>>(std::move(parts.values)),
          detail::make_positions<A>(std::move(parts.counts))};
}
template <detail::ArrayLike A>
[[nodiscard]] UniqueInverse<detail::ValueOf<A>> unique_inverse(const A& a) {
  auto parts = detail::unique_parts(detail::ordered(a), true, false);
  return {detail::make_array<detail::ValueOf<A>>(std::move(parts.values)),
          detail::make_positions<A>(std::move(parts.inverse))};
}
template <detail::ArrayLike A>
[[nodiscard]] UniqueAll<detail::ValueOf<A>> unique_all(const A& a) {
  auto parts = detail::unique_parts(detail::ordered(a), true, true);
  return {detail::make_array<detail::ValueOf<A>>(std::move(parts.values)),
          detail::make_positions<A>(std::move(parts.indices)),
          detail::make_positions<A>(std::move(parts.inverse)),
          detail::make_positions<A>(std::move(parts.counts))};
}

}  // namespace weft
#pragma GCC visibility pop
