// View: a strided reference to the elements of an Array, or to external memory.
#pragma once

#include "weft/indexed.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Aliases elements and keeps them alive. As with a pointer, you can write through a const View,
/// but not through a `View<const T>`. Assignment writes elements, and never rebinds the View.
template <class T>
class View : public detail::Readable<View<T>, std::remove_const_t<T>>, detail::ViewTag {
  static constexpr bool writable = !std::is_const_v<T>;

 public:
  template <detail::Stored Source>
  requires std::is_same_v<detail::ValueOf<Source>, std::remove_const_t<T>> &&
      (!writable || detail::Writable<Source>)
          View(Source&& source)  // NOLINT(bugprone-forwarding-reference-overload): it copies too
      : state_(detail::Internals::state(source)) {}
  // A move is a copy, so that no View is ever empty.
  View(const View&) = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator)
  /// Accepts any source that broadcasts to the view's shape, from any place.
  template <detail::FitsWithoutCast<T> Source>
  requires(writable && !detail::IsView<Source>) const View& operator=(const Source& source) const& {
    return write(source);
  }
  template <detail::FitsWithoutCast<T> Source>
  requires writable const View& operator=(const Source& source) && { return write(source); }
  const View& operator=(const View& source) && requires writable { return write(source); }
  /// Deleted, because it would look like rebinding. Write `copy(left, right)` or `left() = right`.
  View& operator=(const View&) const& = delete;
  // NOLINTEND(misc-unconventional-assign-operator)

  const Shape& shape() const { return state_.layout.shape; }
  std::int64_t shape(detail::Int axis) const { return this->extent(axis); }
  Place place() const { return detail::place_of(state_); }
  /// In elements. Throws Unsupported for a `field` view whose strides are not whole elements.
  Strides strides() const { return detail::strides_of(state_); }
  /// Whether the elements are in row-major order with no gaps.
  bool is_contiguous() const { return detail::is_dense(detail::true_layout(state_)); }

  /// Takes integers, `range`, `all()`, `newaxis` and `ellipsis`, as NumPy's brackets do.
  template <detail::IsSubscript... Subscripts>
  View operator()(Subscripts... subscripts) const {
    return detail::sliced(*this, subscripts...);
  }
  /// With arrays of integers or masks among them, gives an Indexed, or an Expr if `T` is const.
  template <class... Subscripts>
  requires detail::ArraySubscripts<Subscripts...>
  auto operator()(const Subscripts&... subscripts) const {
    return detail::indexed(*this, subscripts...);
  }

  /// Points to the first element. Use it on the current stream, or on the host if that has access.
  T* data() const { return detail::pointer_to<T>(state_, detail::Exposure::both); }
  /// For the caller's own kernels on the current stream. Does not wait.
  template <int Rank>
  Span<T, Rank> span() const {
    return detail::span_of<T, Rank>(state_, detail::Exposure::stream);
  }
  /// For host code. Waits for pending work, and throws for a GPU's device memory.
  template <int Rank>
  Span<T, Rank> host_span() const {
    return detail::span_of<T, Rank>(state_, detail::Exposure::host);
  }

 private:
  friend struct detail::Internals;
  View(detail::Internals /*tag*/, const detail::Tensor& tensor) : state_(tensor) {}
  View(detail::Internals /*tag*/, detail::Tensor&& tensor) : state_(std::move(tensor)) {}

  template <class Source>
  const View& write(const Source& source) const {
    detail::assign(state_, detail::formula_as<T>(source));
    return *this;
  }

  detail::Viewer state_;
};

/// Writes `source`, broadcast, into the elements of `destination`, between any layouts and places.
template <detail::Writable Destination,
          detail::FitsWithoutCast<detail::ValueOf<Destination>> Source>
void copy(Destination&& destination, const Source& source) {
  detail::assign(detail::Internals::state(destination),
                 detail::formula_as<detail::ValueOf<Destination>>(source));
}

struct ColumnMajor {
  explicit ColumnMajor() = default;
};
/// The first axis is the fastest, as in Fortran.
inline constexpr ColumnMajor column_major{};

/// A view of the caller's memory, which it neither owns nor keeps alive. Strides count elements.
template <class T>
View<T> wrap(T* pointer, const Shape& shape, const Strides& strides, Place place = cpu()) {
  return detail::Internals::make<View<T>>(
      detail::wrapped(pointer, detail::type_of<T>, shape, &strides, place));
}
template <class T>
View<T> wrap(T* pointer, const Shape& shape, Place place = cpu()) {
  return detail::Internals::make<View<T>>(
      detail::wrapped(pointer, detail::type_of<T>, shape, nullptr, place));
}
template <class T>
View<T> wrap(T* pointer, const Shape& shape, ColumnMajor /*order*/, Place place = cpu()) {
  return wrap(pointer, shape, detail::column_major_strides(shape), place);
}

}  // namespace weft
#pragma GCC visibility pop
