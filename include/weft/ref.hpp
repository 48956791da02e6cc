// Ref: an array as a kernel sees it, and atomic operations on its elements.
#pragma once

#include "weft/tiles.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// An argument of a kernel, or its local or private memory. A `Ref<const T>` cannot be written.
template <class T>
class Ref {
  using Element = std::remove_const_t<T>;

 public:
  using value_type = Element;

  Ref(const Ref&) = default;
  template <class Mutable>
  requires std::is_same_v<const Mutable, T> Ref(const Ref<Mutable>& other)
      : state_(detail::Internals::state(other)) {}
  /// A Ref is bound to its array during recording, so an assignment inside a recorded branch would
  /// not depend on the condition.
  Ref& operator=(const Ref&) = delete;

  /// Loads the element at this point. Assigning to the result stores. Negative indices do not wrap.
  template <class... Indices>
  detail::Accessed<Element, !std::is_const_v<T>> operator()(Indices... indices) const {
    const detail::Symbol element = at(indices...);
    detail::Overlaps<T> target;
    target.push_back({{element}, 0, detail::type_of<T>});
    return {std::move(target), detail::value_of(element)};
  }

  /// The element, or `fallback` if an index is outside the array.
  template <detail::BecomesWithoutCast<Element> V, class... Indices>
  detail::Lifted<Element> get_or(V fallback, Indices... indices) const {
    return detail::lift<Element>(
        detail::value_or(at(indices...), detail::current<Element>(fallback)));
  }

  /// One of the tiles of this shape into which the last two axes divide. There is an index for each
  /// axis, and the last two count tiles. Where a tile reaches past the end of an argument, it reads
  /// as zero and is not written.
  template <detail::TracedIndex... Indices>
  MatrixTile<T> tile(const Shape& shape, const Indices&... indices) const {
    const std::array<detail::Formula, sizeof...(Indices)> list{
        detail::current<std::int64_t>(indices)...};
    return detail::Internals::make<MatrixTile<T>>(detail::tile_of(state_, shape, list));
  }

  /// This is a plain value, because a kernel is recorded separately for each rank.
  int rank() const { return detail::rank_of(state_); }
  Val<std::int64_t> shape(detail::Int axis) const {
    return detail::make_val<std::int64_t>(detail::extent_of(state_, axis));
  }
  Val<std::int64_t> size() const {
    return detail::make_val<std::int64_t>(detail::count_of(state_));
  }

 private:
  friend struct detail::Internals;
  Ref(detail::Internals /*tag*/, detail::Symbol array) : state_(array) {}

  template <class... Indices>
  detail::Symbol at(const Indices&... indices) const {
    constexpr bool are_integers = (detail::TracedIndex<Indices> && ...);
    static_assert(are_integers, "weft: the indices of a Ref are integers; write cast<int>(index)");
    std::array<detail::Formula, sizeof...(Indices)> list;
    if constexpr (are_integers) list = {detail::current<std::int64_t>(indices)...};
    return detail::element_of(state_, list);
  }

  detail::Symbol state_;
};

/// For a struct that is a template over its kind of array, as in `Particles<ConstRef>`.
template <class T>
using ConstRef = Ref<const T>;

/// One field of each element.
template <class T, class Member, class Struct>
requires std::is_same_v<std::remove_const_t<T>, Struct>
auto field(Ref<T> array, Member Struct::*member) {
  using Result = Ref<std::conditional_t<std::is_const_v<T>, const Member, Member>>;
  return detail::Internals::make<Result>(detail::field_of(
      detail::Internals::state(array), detail::offset_of(member), detail::type_of<Member>));
}

namespace detail {

template <class T>
inline constexpr bool has_atomics = std::is_arithmetic_v<T> && sizeof(T) >= 4;

/// Acts on the `Part` that is `offset` bytes into the element.
template <class Part, class T, class V, class Expected>
Val<Part> atomic_on_part(Atomic what, const Accessed<T>& element, int offset, const V& value,
                         const Expected& expected) {
  const Overlap& target = Internals::state(element)[0];
  return make_val<Part>(atomic(what, target.location.symbol, offset - target.offset,
                               current<Part>(value), current<Part>(expected)));
}

template <class T, class V, class Expected>
Val<T> atomic_on(Atomic what, const Accessed<T>& element, const V& value,
                 const Expected& expected) {
  static_assert(has_atomics<T>,
                "weft: atomics take integers of 32 or 64 bits, float and double; atomic_add also "
                "takes complex numbers");
  return atomic_on_part<T>(what, element, 0, value, expected);
}

template <class T, class V>
Val<T> bitwise_atomic_on(Atomic what, const Accessed<T>& element, const V& value) {
  static_assert(has_atomics<T> && std::is_integral_v<T>,
                "weft: atomic_and, atomic_or and atomic_xor take integers of 32 or 64 bits");
  return atomic_on_part<T>(what, element, 0, value, false);
}

}  // namespace detail

// Each takes a temporary `x(i)` of an argument or of local memory, and returns the old value. They
// use relaxed ordering: they do not order other memory accesses.

/// Each part of a complex number is atomic by itself. So the final sum is right, but the parts of
/// the old value may come from different moments.
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_add(detail::Accessed<T>&& element, const V& value) {
  constexpr detail::Atomic add = detail::Atomic::add;
  if constexpr (detail::is_complex_number<T>) {
    using Part = typename T::value_type;
    const Val<T> term = value;
    const Val<Part> old_real = detail::atomic_on_part<Part>(add, element, 0, term.real(), false);
    return {old_real, detail::atomic_on_part<Part>(add, element, sizeof(Part), term.imag(), false)};
  } else {
    return detail::atomic_on(add, element, value, false);
  }
}
/// Propagates NaN, as `minimum` does.
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_min(detail::Accessed<T>&& element, const V& value) {
  return detail::atomic_on(detail::Atomic::min, element, value, false);
}
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_max(detail::Accessed<T>&& element, const V& value) {
  return detail::atomic_on(detail::Atomic::max, element, value, false);
}
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_and(detail::Accessed<T>&& element, const V& value) {
  return detail::bitwise_atomic_on(detail::Atomic::bit_and, element, value);
}
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_or(detail::Accessed<T>&& element, const V& value) {
  return detail::bitwise_atomic_on(detail::Atomic::bit_or, element, value);
}
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_xor(detail::Accessed<T>&& element, const V& value) {
  return detail::bitwise_atomic_on(detail::Atomic::bit_xor, element, value);
}
template <class T, detail::BecomesWithoutCast<T> V>
Val<T> atomic_exchange(detail::Accessed<T>&& element, const V& value) {
  return detail::atomic_on(detail::Atomic::exchange, element, value, false);
}
/// Stores `value` if the element has the bits of `expected`.
template <class T, detail::BecomesWithoutCast<T> Expected, detail::BecomesWithoutCast<T> V>
Val<T> atomic_compare_exchange(detail::Accessed<T>&& element, const Expected& expected,
                               const V& value) {
  return detail::atomic_on(detail::Atomic::compare_exchange, element, value, expected);
}

}  // namespace weft
#pragma GCC visibility pop
