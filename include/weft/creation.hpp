// Functions that make an Array. The place comes last, and is the default device unless given.
#pragma once

#include <cstring>
#include <initializer_list>

#include "weft/array.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor filled(const Shape& shape, const Formula& value, Place place);
Tensor progression(Type type, Literal start, Literal stop, Literal step, Place place);
Tensor evenly_spaced(Type type, double start, double stop, std::int64_t count, bool with_stop,
                     Place place);
Tensor identity(Type type, std::int64_t rows, std::int64_t columns, std::int64_t diagonal,
                Place place);
/// Copies `count` host elements of type `from` into a tensor of `type` and `shape`. A trace
/// compares elements by their bytes, so it first applies `clean` to each, if that is given.
Tensor copied(const void* elements, std::size_t count, Type from, Type type, const Shape& shape,
              Place place, void (*clean)(void*) = nullptr);
template <class From>
Tensor copied(const From* elements, std::size_t count, Type type, const Shape& shape, Place place) {
  void (*clean)(void*) = nullptr;
  if constexpr (Record<From>) {
    clean = [](void* bytes) {
      From element;
      std::memcpy(&element, bytes, sizeof element);
      clear_padding(element);
      std::memcpy(bytes, &element, sizeof element);
    };
  }
  return copied(elements, count, type_of<From>, type, shape, place, clean);
}
void check_row_length(std::size_t length, std::size_t first);

template <class T, class Otherwise>
using Or = std::conditional_t<std::is_void_v<T>, Otherwise, T>;

template <class R>
using RangeValue = std::remove_cvref_t<decltype(*std::data(std::declval<const R&>()))>;
template <class R>
concept ContiguousRange = !ArrayLike<R> && Element<RangeValue<R>> && requires(const R& range) {
  std::size(range);
};

template <class V>
concept Real = Scalar<V> && !is_complex_number<V>;

}  // namespace detail

/// The elements are not initialised.
template <class T = double>
Array<T> empty(const Shape& shape, Place place = default_device()) {
  return detail::make_array<T>(detail::allocate(detail::type_of<T>, shape, place));
}

/// The element type is that of the value, unless `T` is given.
template <class T = void, detail::Plain V>
requires detail::FitsWithoutCast<V, detail::Or<T, V>> Array<detail::Or<T, V>> full(
    const Shape& shape, V value, Place place = default_device()) {
  return detail::make_array<detail::Or<T, V>>(
      detail::filled(shape, detail::formula_as<detail::Or<T, V>>(value), place));
}
/// The element type is double unless `T` is given. A struct gets zero in every field.
template <class T = double>
Array<T> zeros(const Shape& shape, Place place = default_device()) {
  return detail::make_array<T>(detail::filled(shape, detail::formula_as<T>(false), place));
}
/// The element type is double unless `T` is given. It cannot be a struct.
template <class T = double>
Array<T> ones(const Shape& shape, Place place = default_device()) {
  return full<T>(shape, true, place);
}

/// These four have the model's shape and place, and its type unless `T` is given.
template <class T = void, detail::ArrayLike A>
auto empty_like(const A& model) {
  return empty<detail::Or<T, detail::ValueOf<A>>>(model.shape(), model.place());
}
template <class T = void, detail::ArrayLike A, detail::Plain V>
auto full_like(const A& model, V value) {
  return full<detail::Or<T, detail::ValueOf<A>>>(model.shape(), value, model.place());
}
template <class T = void, detail::ArrayLike A>
auto zeros_like(const A& model) {
  return zeros<detail::Or<T, detail::ValueOf<A>>>(model.shape(), model.place());
}
template <class T = void, detail::ArrayLike A>
auto ones_like(const A& model) {
  return full_like<T>(model, true);
}

/// The values from `start` up to but excluding `stop`. Unless `T` is given, the element type is
/// int64 or double, depending on the arguments.
template <class T = void, detail::Real Start, detail::Real Stop, detail::Real Step>
auto arange(Start start, Stop stop, Step step, Place place = default_device()) {
  constexpr bool whole =
      std::is_integral_v<Start> && std::is_integral_v<Stop> && std::is_integral_v<Step>;
  using Result = detail::Or<T, std::conditional_t<whole, std::int64_t, double>>;
  static_assert(!std::is_same_v<Result, bool> && (whole || !std::is_integral_v<Result>),
                "weft: an arange of integers takes integers");
  return detail::make_array<Result>(
      detail::progression(detail::type_of<Result>, start, stop, step, place));
}
template <class T = void, detail::Real Start, detail::Real Stop>
auto arange(Start start, Stop stop, Place place = default_device()) {
  return arange<T>(start, stop, 1, place);
}
template <class T = void, detail::Real Stop>
auto arange(Stop stop, Place place = default_device()) {
  return arange<T>(0, stop, 1, place);
}

/// `count` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint`.
template <class T = double>
Array<T> linspace(double start, double stop, detail::Int count, bool endpoint,
                  Place place = default_device()) {
  static_assert(!std::is_integral_v<T>,
                "weft: linspace gives floating values; cast them, or use arange");
  return detail::make_array<T>(
      detail::evenly_spaced(detail::type_of<T>, start, stop, count, endpoint, place));
}
template <class T = double>
Array<T> linspace(double start, double stop, detail::Int count, Place place = default_device()) {
  return linspace<T>(start, stop, count, true, place);
}

/// Ones on a diagonal, which lies above the main one if `diagonal` is positive.
template <class T = double>
Array<T> eye(detail::Int rows, detail::Int columns, detail::Int diagonal,
             Place place = default_device()) {
  return detail::make_array<T>(
      detail::identity(detail::type_of<T>, rows, columns, diagonal, place));
}
template <class T = double>
Array<T> eye(detail::Int rows, detail::Int columns, Place place = default_device()) {
  return eye<T>(rows, columns, 0, place);
}
template <class T = double>
Array<T> eye(detail::Int size, Place place = default_device()) {
  return eye<T>(size, size, 0, place);
}

/// A copy of a contiguous range in host memory, of its own type unless a wider `T` is given.
template <class T = void, detail::ContiguousRange R>
auto array(const R& range, const Shape& shape, Place place = default_device()) {
  using From = detail::RangeValue<R>;
  using Result = detail::Or<T, From>;
  static_assert(detail::widens_to<From, Result>(), "weft: narrowing needs cast<T>(array(range))");
  return detail::make_array<Result>(
      detail::copied(std::data(range), std::size(range), detail::type_of<Result>, shape, place));
}
template <class T = void, detail::ContiguousRange R>
auto array(const R& range, Place place = default_device()) {
  return array<detail::Or<T, detail::RangeValue<R>>>(range, {std::size(range)}, place);
}
/// From a braced list, which fills the shape in row-major order.
template <detail::Element T>
Array<T> array(std::initializer_list<T> values, const Shape& shape,
               Place place = default_device()) {
  return detail::make_array<T>(
      detail::copied(values.begin(), values.size(), detail::type_of<T>, shape, place));
}
template <detail::Element T>
Array<T> array(std::initializer_list<T> values, Place place = default_device()) {
  return array<T>(values, {values.size()}, place);
}
/// Builds a real matrix from its rows. For complex elements, inner braces would denote one number,
/// so build a vector and reshape it instead.
template <detail::Real T>
Array<T> array(std::initializer_list<std::initializer_list<T>> rows,
               Place place = default_device()) {
  if (rows.size() == 0) return empty<T>({0}, place);
  const std::size_t length = rows.begin()->size();
  std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> values;
  for (const std::initializer_list<T>& row : rows) {
    detail::check_row_length(row.size(), length);
    values.insert(values.end(), row.begin(), row.end());
  }
  return detail::make_array<T>(detail::copied(values.data(), values.size(), detail::type_of<T>,
                                              detail::type_of<T>, {rows.size(), length}, place));
}

}  // namespace weft
#pragma GCC visibility pop
