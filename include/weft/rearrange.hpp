// Functions that rearrange elements. Those in the first part return a View when given an Array or
// View, and an Expr when given an Expr. Those in the second part always return an Expr.
#pragma once

#include <initializer_list>
#include <tuple>

#include "weft/array.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

IndexMap matrix_transpose_map(const Shape& shape);
Shape common_shape(std::initializer_list<Shape> shapes, const char* operation);

}  // namespace detail

/// The same elements in row-major order; one extent may be -1. Throws if strides cannot express the
/// result; `reshape(eval(view), shape)` copies first. An rvalue Array gives an Array.
template <detail::ArrayLike A>
[[nodiscard]] auto reshape(A&& a, const Shape& shape) {
  using T = detail::ValueOf<A>;
  if constexpr (detail::IsExpr<A>) {
    return detail::make_expr<T>(detail::reshape(detail::formula_of(a), shape));
  } else if constexpr (std::is_same_v<A, Array<T>>) {
    detail::Layout layout = detail::reshaped(detail::Internals::state(a), shape).layout;
    Array<T> result = std::forward<A>(a);
    detail::Internals::state(result).layout = std::move(layout);
    return result;
  } else {
    return detail::Internals::make<View<detail::ElementOf<A>>>(
        detail::reshaped(detail::Internals::state(a), shape));
  }
}
/// `reshape(a, {-1})`.
template <detail::ArrayLike A>
[[nodiscard]] auto ravel(A&& a) {
  const std::int64_t count = a.size();
  return reshape(std::forward<A>(a), {count});
}

/// Axis `i` of the result is axis `order[i]` of `a`.
template <detail::ArrayLike A>
[[nodiscard]] auto permute(A&& a, const Axes& order) {
  return detail::rearranged(a, detail::permute_map(a.shape(), order));
}
/// Reverses the order of the axes.
template <detail::ArrayLike A>
[[nodiscard]] auto transpose(A&& a) {
  return detail::rearranged(a, detail::transpose_map(a.shape()));
}
/// NumPy's spelling of `permute`.
template <detail::ArrayLike A>
[[nodiscard]] auto transpose(A&& a, const Axes& order) {
  return permute(a, order);
}
template <detail::ArrayLike A>
[[nodiscard]] auto swapaxes(A&& a, detail::Int first, detail::Int second) {
  return detail::rearranged(a, detail::swap_axes_map(a.shape(), first, second));
}
/// Transposes each matrix of a batch: exchanges the last two axes.
template <detail::ArrayLike A>
[[nodiscard]] auto matrix_transpose(A&& a) {
  return detail::rearranged(a, detail::matrix_transpose_map(a.shape()));
}
/// Axis `from` becomes axis `to`, and the others keep their order.
template <detail::ArrayLike A>
[[nodiscard]] auto moveaxis(A&& a, detail::Int from, detail::Int to) {
  return detail::rearranged(a, detail::move_axis_map(a.shape(), from, to));
}

/// Reverses the elements along the axes, or along all.
template <detail::ArrayLike A>
[[nodiscard]] auto flip(A&& a, const Axes& axes) {
  return detail::rearranged(a, detail::flip_map(a.shape(), axes));
}
template <detail::ArrayLike A>
[[nodiscard]] auto flip(A&& a) {
  return detail::rearranged(a, detail::flip_map(a.shape(), std::nullopt));
}

/// Removes the axes, or all axes of extent 1.
template <detail::ArrayLike A>
[[nodiscard]] auto squeeze(A&& a, const Axes& axes) {
  return detail::rearranged(a, detail::squeeze_map(a.shape(), axes));
}
template <detail::ArrayLike A>
[[nodiscard]] auto squeeze(A&& a) {
  return detail::rearranged(a, detail::squeeze_map(a.shape(), std::nullopt));
}
/// Inserts axes of extent 1, at these positions of the result.
template <detail::ArrayLike A>
[[nodiscard]] auto expand_dims(A&& a, const Axes& axes) {
  return detail::rearranged(a, detail::expand_dims_map(a.shape(), axes));
}

/// Repeats elements without copying them. Writing through the result is refused.
template <detail::ArrayLike A>
[[nodiscard]] auto broadcast_to(A&& a, const Shape& shape) {
  if (shape.rank() < a.rank()) detail::refuse_broadcast(a.shape(), shape, "broadcast_to");
  return detail::rearranged(a, detail::broadcast_map(a.shape(), shape, "broadcast_to"));
}

/// The shape that the shapes broadcast to. The first three may be braced lists.
template <std::convertible_to<Shape>... More>
[[nodiscard]] Shape broadcast_shapes(const Shape& a = {}, const Shape& b = {}, const Shape& c = {},
                                     const More&... more) {
  return detail::common_shape({a, b, c, more...}, "broadcast_shapes");
}
/// A tuple of the arrays, each broadcast to the shape that they have together.
template <detail::ArrayLike... A>
[[nodiscard]] auto broadcast_arrays(A&&... arrays) {
  const Shape shape = detail::common_shape({arrays.shape()...}, "broadcast_arrays");
  return std::make_tuple(broadcast_to(arrays, shape)...);
}

/// The slices along an axis, without that axis, in a `std::vector`. `stack` is its inverse.
template <detail::ArrayLike A>
[[nodiscard]] auto unstack(A&& a, detail::Int axis = 0) {
  const int along = detail::normal_axis(axis, a.rank(), "unstack");
  const auto whole = moveaxis(a, along, 0);
  std::vector<decltype(detail::rearranged(a, {}))> slices;
  slices.reserve(a.shape(along));
  for (std::int64_t i = 0; i < a.shape(along); ++i) slices.push_back(whole(i));
  return slices;
}

/// The diagonal of two axes, as the last axis; above the main one if `offset` is positive.
template <detail::ArrayLike A>
[[nodiscard]] auto diagonal(A&& a, detail::Int offset = 0, detail::Int first = 0,
                            detail::Int second = 1) {
  return detail::rearranged(a, detail::diagonal_map(a.shape(), offset, first, second));
}

namespace detail {
// Each window's axis follows those of the source.
Tensor sliding_windows(const Tensor& source, const Shape& window, const std::optional<Axes>& axes);
Formula sliding_windows(const Formula& source, const Shape& window,
                        const std::optional<Axes>& axes);

template <ArrayLike A>
auto window_view(const A& a, const Shape& window, const std::optional<Axes>& axes) {
  if constexpr (IsExpr<A>)
    return make_expr<ValueOf<A>>(sliding_windows(formula_of(a), window, axes));
  else
    return Internals::make<View<const ValueOf<A>>>(
        sliding_windows(Internals::state(a), window, axes));
}
}  // namespace detail

/// Every window of the given shape along the axes, or along all. The window's axes come last. The
/// windows overlap, so a View of them is read-only.
template <detail::ArrayLike A>
[[nodiscard]] auto sliding_window_view(const A& a, const Shape& window, const Axes& axes) {
  return detail::window_view(a, window, axes);
}
template <detail::ArrayLike A>
[[nodiscard]] auto sliding_window_view(const A& a, const Shape& window, None /*axes*/ = none) {
  return detail::window_view(a, window, std::nullopt);
}

/// The same bytes as elements of `T`. If the sizes differ, the last axis must be contiguous, and
/// its extent changes.
template <class T, detail::Stored A>
[[nodiscard]] auto reinterpret(A&& a) {
  using Result = View<std::conditional_t<detail::Writable<A>, T, const T>>;
  return detail::Internals::make<Result>(
      detail::reinterpreted(detail::Internals::state(a), detail::type_of<T>));
}

/// Shifts elements cyclically along the axes: those that pass the end wrap to the start.
template <detail::ArrayLike A>
[[nodiscard]] auto roll(const A& a, const Shape& shifts, const Axes& axes) {
  return detail::make_expr<detail::ValueOf<A>>(detail::roll(detail::formula_of(a), shifts, axes));
}
/// The same, as if the array were flattened in row-major order.
template <detail::ArrayLike A>
[[nodiscard]] auto roll(const A& a, detail::Int shift) {
  return detail::make_expr<detail::ValueOf<A>>(
      detail::roll(detail::formula_of(a), {shift.value}, std::nullopt));
}

namespace detail {

struct PadWidths {
  struct Pair {
    Pair(Int first, Int second) : before(first), after(second) {}
    Int before;
    Int after;
  };

  template <Integer I>
  PadWidths(I width) : list(width, width) {}
  PadWidths(Int before, Int after) : list(before.value, after.value) {}
  PadWidths(std::initializer_list<Pair> pairs) {
    for (const Pair& pair : pairs) {
      list.push_back(pair.before);
      list.push_back(pair.after);
    }
  }

  Shape list;
};

template <class... Parts>
auto joined(Formula (*join)(std::vector<Formula>, std::int64_t), const std::tuple<Parts...>& parts,
            std::int64_t axis) {
  const auto list = [](const auto&... part) { return std::vector<Formula>{formula_of(part)...}; };
  using First = ValueOf<std::tuple_element_t<0, std::tuple<Parts...>>>;
  if constexpr ((std::is_same_v<First, ValueOf<Parts>> && ...)) {
    return make_expr<First>(join(std::apply(list, parts), axis));
  } else {
    constexpr Role roles[] = {role_of<Parts>()...};
    static_assert((Numeric<ValueOf<Parts>> && ...), "weft: structs join only with their own type");
    return make_expr<Native<common_type(roles)>>(join(std::apply(list, parts), axis));
  }
}

template <class Parts>
requires ArrayLike<typename Parts::value_type>
auto joined(Formula (*join)(std::vector<Formula>, std::int64_t), const Parts& parts,
            std::int64_t axis) {
  std::vector<Formula> list;
  list.reserve(parts.size());
  for (const auto& part : parts) list.push_back(formula_of(part));
  return make_expr<ValueOf<typename Parts::value_type>>(join(std::move(list), axis));
}

}  // namespace detail

/// Adds a border. `widths` is one number, `{before, after}`, or such a pair for each axis.
template <detail::ArrayLike A>
[[nodiscard]] auto pad(const A& a, const detail::PadWidths& widths,
                       PadMode mode = PadMode::constant) {
  return detail::make_expr<detail::ValueOf<A>>(detail::pad(
      detail::formula_of(a), widths.list, mode, detail::formula_as<detail::ValueOf<A>>(false)));
}
/// The same with a constant other than zero.
template <detail::ArrayLike A, detail::Plain V>
requires detail::FitsWithoutCast<V, detail::ValueOf<A>>
[[nodiscard]] auto pad(const A& a, const detail::PadWidths& widths, V value) {
  return detail::make_expr<detail::ValueOf<A>>(
      detail::pad(detail::formula_of(a), widths.list, PadMode::constant,
                  detail::formula_as<detail::ValueOf<A>>(value)));
}

/// Joins arrays end to end. `parts` is a tuple, such as `std::tie(a, b)`, or a container.
template <class Parts>
[[nodiscard]] auto concatenate(const Parts& parts, detail::Int axis = 0) {
  return detail::joined(detail::concatenate, parts, axis);
}
/// Joins arrays of one shape along a new axis.
template <class Parts>
[[nodiscard]] auto stack(const Parts& parts, detail::Int axis = 0) {
  return detail::joined(detail::stack, parts, axis);
}

}  // namespace weft
#pragma GCC visibility pop
