// Reading and writing elements by index arrays and masks. They take elements of any type.
//
// Every index is checked: a bad one marks the result with an IndexError. With no axis, indices
// refer to the flattened array. Indices may also be one integer or a braced list. A mask selects
// where it is nonzero, and must have the rank or the size of its array.
#pragma once

#include "weft/creation.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

enum class Scattering : std::uint8_t { put, add, put_along, add_along, min, max };
void scatter(Scattering kind, const Tensor& destination, Formula indices, Formula values,
             Bound axis);
template <Scattering Kind, class T>
constexpr void check_scattering() {
  constexpr bool is_extremum = Kind == Scattering::min || Kind == Scattering::max;
  static_assert(Numeric<T> || (Kind != Scattering::add && Kind != Scattering::add_along),
                "weft: structs do not add; add to each field(x, &S::m)");
  static_assert(!is_extremum || (Numeric<T> && !is_complex(static_type_of<T>)),
                "weft: scatter_min and scatter_max need real numbers, which have an order");
}
void put_where(const Tensor& destination, const Formula& mask, const Formula& values);
void place_values(const Tensor& destination, const Formula& mask, const Formula& values);

Tensor extracted(const Formula& mask, const Formula& source);
Tensor compressed(const Formula& mask, Formula source, Bound axis);
Tensor flat_positions(const Formula& mask);
std::vector<Tensor> coordinates(const Formula& mask);
Tensor coordinate_rows(const Formula& mask);

using IndexList = std::initializer_list<std::int64_t>;
template <class I>
concept Indices = ArrayLike<I> || Integer<I> || std::is_same_v<I, IndexList>;

template <Indices I>
Formula indices_beside(Place place, const I& indices) {
  if constexpr (ArrayLike<I>) return indices_of(indices);
  else if constexpr (Integer<I>) return formula_as<std::int64_t>(to_index(indices));
  else return formula_of(array<Later<std::int64_t, I>>(indices, place));
}

}  // namespace detail

/// NumPy's `x[indices]` along one axis, as a formula. A negative index counts from the end.
template <detail::ArrayLike A, detail::Indices I = detail::IndexList>
[[nodiscard]] Expr<detail::ValueOf<A>> take(const A& x, const I& indices,
                                            detail::Bound axis = none) {
  return detail::make_expr<detail::ValueOf<A>>(
      detail::take(detail::formula_of(x), detail::indices_beside(x.place(), indices), axis));
}
/// Like `take`, with separate indices for each row, as from `argsort`. They cannot be negative.
template <detail::ArrayLike A, detail::ArrayLike I>
[[nodiscard]] Expr<detail::ValueOf<A>> take_along_axis(const A& x, const I& indices,
                                                       detail::Bound axis = -1) {
  return detail::make_expr<detail::ValueOf<A>>(
      detail::take_along_axis(detail::formula_of(x), detail::indices_of(indices), axis));
}

#define WEFT_SCATTER(name, kind, usual_axis)                                               \
  template <detail::Writable A, detail::Indices I = detail::IndexList,                     \
            detail::FitsWithoutCast<detail::ValueOf<A>> V>                                 \
  void name(A&& x, const I& indices, const V& values, detail::Bound axis = (usual_axis)) { \
    detail::check_scattering<detail::Scattering::kind, detail::ValueOf<A>>();              \
    detail::scatter(detail::Scattering::kind, detail::Internals::state(x),                 \
                    detail::indices_beside(x.place(), indices),                            \
                    detail::formula_as<detail::ValueOf<A>>(values), axis);                 \
  }

/// Writes the elements that `take` would read, broadcasting the values. If an index repeats, the
/// last value is kept. Indices cannot be negative, and a bad one writes nothing.
WEFT_SCATTER(scatter, put, none)
/// Adds every value. On a GPU it uses atomics, so floating sums may round differently at each run.
WEFT_SCATTER(scatter_add, add, none)
/// Keeps the least, or the greatest, of each element and its values. NaN propagates.
WEFT_SCATTER(scatter_min, min, none)
WEFT_SCATTER(scatter_max, max, none)
/// `scatter` and `scatter_add` for the elements that `take_along_axis` would read.
WEFT_SCATTER(put_along_axis, put_along, -1)
WEFT_SCATTER(add_along_axis, add_along, -1)

#undef WEFT_SCATTER

/// `x = where(mask, values, x)`; the values broadcast to `x`.
template <detail::Writable A, detail::ArrayLike Mask, detail::FitsWithoutCast<detail::ValueOf<A>> V>
void putmask(A&& x, const Mask& mask, const V& values) {
  detail::put_where(detail::Internals::state(x), detail::mask_of(mask),
                    detail::formula_as<detail::ValueOf<A>>(values));
}

// The remaining functions wait for the device to count the elements that the mask selects.

/// NumPy's `x[mask] = values`: one value for each of those elements in row-major order, or one for
/// all.
template <detail::Writable A, detail::ArrayLike Mask, detail::FitsWithoutCast<detail::ValueOf<A>> V>
void place(A&& x, const Mask& mask, const V& values) {
  detail::place_values(detail::Internals::state(x), detail::mask_of(mask),
                       detail::formula_as<detail::ValueOf<A>>(values));
}

/// NumPy's `x[mask]`, as a vector.
template <detail::ArrayLike Mask, detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> extract(const Mask& mask, const A& x) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::extracted(detail::mask_of(mask), detail::formula_of(x)));
}
/// The slices along one axis that a 1-D mask of the same length selects.
template <detail::ArrayLike Mask, detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> compress(const Mask& mask, const A& x,
                                                 detail::Bound axis = none) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::compressed(detail::mask_of(mask), detail::formula_of(x), axis));
}

/// The indices of the nonzero elements, as one vector for each axis.
template <detail::ArrayLike Mask>
[[nodiscard]] std::vector<detail::Positions<Mask>> nonzero(const Mask& mask) {
  std::vector<detail::Positions<Mask>> indices;
  for (detail::Tensor& one : detail::coordinates(detail::mask_of(mask)))
    indices.push_back(detail::make_positions<Mask>(std::move(one)));
  return indices;
}
/// The indices from `nonzero`, as the columns of a matrix.
template <detail::ArrayLike Mask>
[[nodiscard]] detail::Positions<Mask> argwhere(const Mask& mask) {
  return detail::make_positions<Mask>(detail::coordinate_rows(detail::mask_of(mask)));
}
/// The flat row-major indices of the nonzero elements.
template <detail::ArrayLike Mask>
[[nodiscard]] detail::Positions<Mask> flatnonzero(const Mask& mask) {
  return detail::make_positions<Mask>(detail::flat_positions(detail::mask_of(mask)));
}

}  // namespace weft
#pragma GCC visibility pop
