// Array: an N-dimensional array that owns its elements.
#pragma once

#include "weft/expr.hpp"
#include "weft/view.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Owns dense row-major elements in one place. A copy is deep, and in the same place.
///
/// Assignment keeps the place and takes the source's shape; a scalar fills the array. The Array
/// takes the source's place only if it is default-constructed or moved-from, or if the source is
/// the result of `to`.
template <class T>
class Array : public detail::Readable<Array<T>, T>, detail::ArrayTag {
  static_assert(!std::is_const_v<T>, "weft: write const Array<T> or View<const T>");

 public:
  /// An empty array of shape (0,), which has no place yet.
  Array() noexcept : state_{{nullptr, nullptr, {detail::type_of<T>, {0}, {sizeof(T)}}}} {}
  Array(const Array& other) : Array() { *this = other; }
  Array(Array&& other) noexcept : state_{detail::release(other.state_), other.state_.imposes} {}
  /// Evaluates a formula, or copies a view, in the source's place.
  template <detail::ArrayLike Source>
  requires(detail::FitsWithoutCast<Source, T> && !std::is_base_of_v<Array, Source>)
      Array(const Source& source)
      : state_{detail::evaluate(detail::formula_as<T>(source))} {}
  ~Array() { detail::disown(state_); }

  Array& operator=(const Array& other) {
    if (this != &other) detail::assign_array(state_, detail::read(other.state_));
    return *this;
  }
  /// Takes over the storage if no view could observe that, and otherwise copies the elements.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor,bugprone-exception-escape)
  Array& operator=(Array&& other) {
    detail::move_array(state_, other.state_);
    return *this;
  }
  template <detail::FitsWithoutCast<T> Source>
  requires(!std::is_base_of_v<Array, Source>) Array& operator=(const Source& source) {
    if constexpr (detail::ArrayLike<Source>)
      detail::assign_array(state_, detail::formula_as<T>(source));
    else copy(*this, source);
    return *this;
  }

  const Shape& shape() const { return detail::shape_of(state_); }
  std::int64_t shape(detail::Int axis) const { return this->extent(axis); }
  Place place() const { return detail::place_of(state_); }
  Strides strides() const { return detail::strides_of(state_); }
  bool is_contiguous() const { return true; }

  /// Keeps the place and the leading elements in row-major order, and zeroes the rest. Growth is
  /// amortised.
  void resize(const Shape& shape) { detail::resize(state_, shape); }
  /// Makes room to grow to `count` elements, unless that would detach views.
  void reserve(detail::Int count) { detail::reserve(state_, count); }

  // The remaining members behave like those of View.
  template <detail::IsSubscript... Subscripts>
  View<T> operator()(Subscripts... subscripts) {
    return detail::sliced(*this, subscripts...);
  }
  template <detail::IsSubscript... Subscripts>
  View<const T> operator()(Subscripts... subscripts) const {
    return detail::sliced(*this, subscripts...);
  }
  template <class... Subscripts>
  requires detail::ArraySubscripts<Subscripts...> Indexed<T>
  operator()(const Subscripts&... subscripts) { return detail::indexed(*this, subscripts...); }
  template <class... Subscripts>
  requires detail::ArraySubscripts<Subscripts...> Expr<T>
  operator()(const Subscripts&... subscripts) const {
    return detail::indexed(*this, subscripts...);
  }
  T* data() { return detail::pointer_to<T>(state_, detail::Exposure::both); }
  const T* data() const { return detail::pointer_to<const T>(state_, detail::Exposure::both); }
  template <int Rank>
  Span<T, Rank> span() {
    return detail::span_of<T, Rank>(state_, detail::Exposure::stream);
  }
  template <int Rank>
  Span<const T, Rank> span() const {
    return detail::span_of<const T, Rank>(state_, detail::Exposure::stream);
  }
  template <int Rank>
  Span<T, Rank> host_span() {
    return detail::span_of<T, Rank>(state_, detail::Exposure::host);
  }
  template <int Rank>
  Span<const T, Rank> host_span() const {
    return detail::span_of<const T, Rank>(state_, detail::Exposure::host);
  }

 private:
  friend struct detail::Internals;
  Array(detail::Internals /*tag*/, detail::Tensor tensor) : state_{std::move(tensor)} {}

  detail::Owner state_;
};

/// An Array whose shape never changes, and whose address changes only if `to` moves it. This also
/// holds through an `Array<T>&`. If default-constructed, its first assignment sets its shape.
template <class T>
class FixedArray : public Array<T> {
 public:
  FixedArray() noexcept { fix(); }
  FixedArray(const FixedArray& other) : Array<T>(other) { fix(); }
  FixedArray(FixedArray&& other) noexcept : Array<T>(std::move(other)) { fix(); }
  FixedArray(Array<T>&& other) noexcept : Array<T>(std::move(other)) { fix(); }
  template <detail::ArrayLike Source>
  requires detail::FitsWithoutCast<Source, T> FixedArray(const Source& source) : Array<T>(source) {
    fix();
  }
  ~FixedArray() = default;

  FixedArray& operator=(const FixedArray&) = default;
  FixedArray& operator=(FixedArray&& other) {  // NOLINT(performance-noexcept-move-constructor)
    return *this = static_cast<Array<T>&&>(other);
  }
  FixedArray& operator=(Array<T>&& other) {
    Array<T>::operator=(std::move(other));
    return *this;
  }
  template <detail::FitsWithoutCast<T> Source>
  FixedArray& operator=(const Source& source) {
    Array<T>::operator=(source);
    return *this;
  }

 private:
  void fix() { detail::Internals::state(static_cast<Array<T>&>(*this)).fixed = true; }
};

/// The formula's result, or a copy of the elements.
template <detail::ArrayLike A>
Array<detail::ValueOf<A>> eval(const A& source) {
  return source;
}

}  // namespace weft
#pragma GCC visibility pop
