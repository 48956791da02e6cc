// Functions that build a new Array from the elements of others. They run immediately.
#pragma once

#include "weft/creation.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor tiled(const Formula& source, Shape repeats);
Tensor repeated(Formula source, std::int64_t count, Bound axis);
Tensor repeated_by(Formula source, const Formula& counts, Bound axis);
std::vector<Tensor> grids(const std::vector<Formula>& vectors, bool swaps_first_axes);
Tensor triangle(const Formula& source, std::int64_t diagonal, bool upper);
Tensor diagonal_or_matrix(const Formula& source, std::int64_t offset);
Tensor differences(Formula source, std::int64_t order, std::int64_t axis);
Tensor appended(Formula first, Formula second, Bound axis);

}  // namespace detail

/// Repeats the whole array along each of the trailing axes.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> tile(const A& a, const Shape& repeats) {
  return detail::make_array<detail::ValueOf<A>>(detail::tiled(detail::formula_of(a), repeats));
}

/// Repeats each element `count` times along the axis. With no axis, the array is flattened first.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> repeat(const A& a, detail::Int count,
                                               detail::Bound axis = none) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::repeated(detail::formula_of(a), count, axis));
}
/// The same with a count for each element. Waits for the device to sum the counts.
template <detail::ArrayLike A, detail::ArrayLike Counts>
[[nodiscard]] Array<detail::ValueOf<A>> repeat(const A& a, const Counts& counts,
                                               detail::Bound axis = none) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::repeated_by(detail::formula_of(a), detail::indices_of(counts), axis));
}

/// With `xy` the first vector of `meshgrid` runs along the columns; with `ij`, along the rows.
enum class Indexing : std::uint8_t { xy, ij };

/// A tuple of coordinate arrays, one for each vector.
template <detail::ArrayLike... A>
[[nodiscard]] auto meshgrid(Indexing indexing, const A&... vectors) {
  std::vector<detail::Tensor> all =
      detail::grids({detail::formula_of(vectors)...}, indexing == Indexing::xy);
  auto next = all.begin();
  return std::tuple<Array<detail::ValueOf<A>>...>{
      detail::make_array<detail::ValueOf<A>>(std::move(*next++))...};
}
template <detail::ArrayLike... A>
[[nodiscard]] auto meshgrid(const A&... vectors) {
  return meshgrid(Indexing::xy, vectors...);
}

/// With zeros below, or above, a diagonal of the last two axes.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> triu(const A& a, detail::Int diagonal = 0) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::triangle(detail::formula_of(a), diagonal, true));
}
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> tril(const A& a, detail::Int diagonal = 0) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::triangle(detail::formula_of(a), diagonal, false));
}

/// Of a vector, the square matrix that has it as a diagonal; of a matrix, a copy of that diagonal.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> diag(const A& a, detail::Int offset = 0) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::diagonal_or_matrix(detail::formula_of(a), offset));
}

/// The differences of adjacent elements, taken `order` times. For bool, whether they differ.
template <detail::ArrayLike A>
requires detail::Numeric<detail::ValueOf<A>>
[[nodiscard]] Array<detail::ValueOf<A>> diff(const A& a, detail::Int order = 1,
                                             detail::Int axis = -1) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::differences(detail::formula_of(a), order, axis));
}

/// Appends `more`, which may be one value, along the axis. With no axis, the result is flat.
template <detail::ArrayLike A, class B>
requires detail::ArrayLike<B> || detail::Plain<B>
[[nodiscard]] auto append(const A& a, const B& more, detail::Bound axis = none) {
  const auto as = [&]<class T>(std::type_identity<T> /*element*/) {
    return detail::make_array<T>(
        detail::appended(detail::formula_as<T>(a), detail::formula_as<T>(more), axis));
  };
  if constexpr (detail::Record<detail::ValueOf<A>>) {
    static_assert(detail::FitsWithoutCast<B, detail::ValueOf<A>>,
                  "weft: structs join only with their own type");
    return as(std::type_identity<detail::ValueOf<A>>());
  } else {
    constexpr detail::Role roles[] = {detail::role_of<A>(), detail::role_of<B>()};
    return as(std::type_identity<detail::Native<detail::common_type(roles)>>());
  }
}

/// Appends a braced list. The result is flat.
template <detail::ArrayLike A>
[[nodiscard]] auto append(const A& a, std::initializer_list<detail::ValueOf<A>> more) {
  return append(a, array<detail::ValueOf<A>>(more, a.place()));
}

}  // namespace weft
#pragma GCC visibility pop
