// Filters and spline interpolation for pictures and volumes of any rank, as in scipy.ndimage.
// The modes and the options are in detail/ndimage.hpp.
#pragma once

#include "weft/detail/ndimage.hpp"
#include "weft/weft.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class X, class W>
auto filtered_by(const X& input, const W& weights, bool flips, bool is_1d,
                 const ndimage::FilterOptions& options) {
  const Formula x = formula_of(input);
  return make_array<Filtered<X, W>>(
      weight_filtered(x, formula_on(weights, place_of(x).device), flips, is_1d, options));
}

template <class Options>
Options along_axis(Options options, std::int64_t axis) {
  options.axes = {axis};
  return options;
}

/// The coordinates of `map_coordinates`, whose first axis is that of the input's axes.
class Coordinates {
 public:
  template <ArrayLike A>
  Coordinates(const A& stacked) : formula_(ordered(stacked)) {}
  template <ArrayLike A, ArrayLike B, ArrayLike... More>
  Coordinates(const A& first, const B& second, const More&... more)
      : formula_(stack({ordered(first), ordered(second), ordered(more)...}, 0)) {}
  template <ArrayLike A>
  Coordinates(std::initializer_list<A> parts) : Coordinates(weft::stack(parts)) {}
  /// A tuple or a container of arrays.
  template <class Parts>
  requires ArrayLike<typename Parts::value_type> || ArrayLike<std::tuple_element_t<0, Parts>>
  Coordinates(const Parts& parts) : Coordinates(weft::stack(parts)) {}
  Coordinates(std::initializer_list<NumberList> numbers) : numbers_(numbers) {}

  Formula on(Device device) const { return numbers_ ? numbers_->on(device) : formula_; }

 private:
  Formula formula_;
  std::optional<NumberList> numbers_;
};

}  // namespace detail
namespace ndimage {

/// Smooths with a Gaussian of standard deviation `sigma`. An axis whose sigma is 0 is skipped.
template <detail::NumericArrays X>
[[nodiscard]] auto gaussian_filter(const X& input, const detail::NumberList& sigma,
                                   const GaussianOptions& options = {}) {
  return detail::make_array<detail::Filtered<X>>(
      detail::gaussian_filtered(detail::formula_of(input), sigma, options));
}
/// The same with `sigma` in an array, which may be differentiated or batched. A traced function
/// cannot derive a shape from it, and must give `options.radius`.
template <detail::NumericArrays X, detail::NumericArrays Sigma>
[[nodiscard]] auto gaussian_filter(const X& input, const Sigma& sigma,
                                   const GaussianOptions& options = {}) {
  return detail::make_array<detail::Filtered<X>>(
      detail::gaussian_filtered_by(detail::formula_of(input), detail::ordered(sigma), options));
}
template <detail::NumericArrays X, detail::ArrayOrScalar Sigma>
[[nodiscard]] auto gaussian_filter1d(const X& input, const Sigma& sigma, detail::Int axis = -1,
                                     const GaussianOptions& options = {}) {
  return gaussian_filter(input, sigma, detail::along_axis(options, axis));
}

/// The mean of a box.
template <detail::NumericArrays X>
[[nodiscard]] auto uniform_filter(const X& input, const Shape& size = 3,
                                  const FilterOptions& options = {}) {
  return detail::make_array<detail::Filtered<X>>(
      detail::uniform_filtered(detail::formula_of(input), size, options));
}

// The weights have one axis for each filtered axis. `convolve` flips them, and `correlate`
// conjugates them.
#define WEFT_WEIGHT_FILTER(name, name_1d, flips)                                                 \
  template <detail::NumericArrays X, detail::ArrayOrNumbers W = detail::NumberList>              \
  [[nodiscard]] auto name(const X& input, const W& weights, const FilterOptions& options = {}) { \
    return detail::filtered_by(input, weights, flips, false, options);                           \
  }                                                                                              \
  template <detail::NumericArrays X, detail::ArrayOrNumbers W = detail::NumberList>              \
  [[nodiscard]] auto name_1d(const X& input, const W& weights, detail::Int axis = -1,            \
                             const FilterOptions& options = {}) {                                \
    return detail::filtered_by(input, weights, flips, true, detail::along_axis(options, axis));  \
  }
WEFT_WEIGHT_FILTER(convolve, convolve1d, true)
WEFT_WEIGHT_FILTER(correlate, correlate1d, false)
#undef WEFT_WEIGHT_FILTER

// The window is a box of `size`, or the true elements of `footprint`. The result has the input's
// type, and is NaN where the window holds one. The median of an even count is the upper one.
#define WEFT_RANK_FILTER(rank)                                                      \
  template <detail::NumericArrays X>                                                \
  [[nodiscard]] auto rank##_filter(const X& input, const Shape& size,               \
                                   const FilterOptions& options = {}) {             \
    return detail::make_array<detail::ValueOf<X>>(detail::rank_filtered(            \
        detail::ordered(input), detail::WindowRank::rank, size, nullptr, options)); \
  }                                                                                 \
  template <detail::NumericArrays X, detail::NumericArrays F>                       \
  [[nodiscard]] auto rank##_filter(const X& input, const F& footprint,              \
                                   const FilterOptions& options = {}) {             \
    return detail::make_array<detail::ValueOf<X>>(                                  \
        detail::rank_filtered(detail::ordered(input), detail::WindowRank::rank, {}, \
                              detail::formula_of(footprint), options));             \
  }
WEFT_RANK_FILTER(minimum)
WEFT_RANK_FILTER(median)
WEFT_RANK_FILTER(maximum)
#undef WEFT_RANK_FILTER

#define WEFT_BOX_FILTER_1D(name, name_1d)                                             \
  template <detail::NumericArrays X>                                                  \
  [[nodiscard]] auto name_1d(const X& input, detail::Int size, detail::Int axis = -1, \
                             const FilterOptions& options = {}) {                     \
    return name(input, size.value, detail::along_axis(options, axis));                \
  }
WEFT_BOX_FILTER_1D(uniform_filter, uniform_filter1d)
WEFT_BOX_FILTER_1D(minimum_filter, minimum_filter1d)
WEFT_BOX_FILTER_1D(maximum_filter, maximum_filter1d)
#undef WEFT_BOX_FILTER_1D

/// The coefficients of the B-spline of this order that passes through the input.
template <detail::NumericArrays X>
[[nodiscard]] auto spline_filter(const X& input, int order = 3,
                                 detail::BoundaryMode mode = Mode::mirror) {
  return detail::make_array<detail::Filtered<X>>(
      detail::spline_filtered(detail::formula_of(input), order, mode.value));
}

/// Interpolates the input by a spline. `coordinates(i)` holds the positions along axis `i`, and has
/// the result's shape.
template <detail::NumericArrays X>
[[nodiscard]] auto map_coordinates(const X& input, const detail::Coordinates& coordinates,
                                   const SplineOptions& options = {}) {
  const detail::Formula x = detail::formula_of(input);
  return detail::make_array<detail::Filtered<X>>(
      detail::spline_sampled(x, coordinates.on(detail::place_of(x).device), options));
}

// The options may also be given one by one, in SciPy's order.

template <detail::NumericArrays X, detail::Integer Order>
[[nodiscard]] auto map_coordinates(const X& input, const detail::Coordinates& coordinates,
                                   Order order, detail::BoundaryMode mode = Mode::constant,
                                   double cval = 0, bool prefilter = true) {
  return map_coordinates(input, coordinates,
                         SplineOptions{static_cast<int>(order), mode, cval, prefilter});
}
template <detail::NumericArrays X>
[[nodiscard]] auto gaussian_filter(const X& input, const detail::NumberList& sigma,
                                   const Shape& order, detail::BoundaryMode mode, double cval = 0,
                                   double truncate = 4) {
  return gaussian_filter(input, sigma, GaussianOptions{order, mode, cval, truncate});
}
template <detail::NumericArrays X, detail::Integer Order>
[[nodiscard]] auto gaussian_filter(const X& input, const detail::NumberList& sigma, Order order) {
  return gaussian_filter(input, sigma, GaussianOptions{.order = order});
}
template <detail::NumericArrays X, detail::Integer Order>
[[nodiscard]] auto gaussian_filter1d(const X& input, double sigma, detail::Int axis, Order order,
                                     detail::BoundaryMode mode = Mode::reflect, double cval = 0,
                                     double truncate = 4) {
  return gaussian_filter1d(input, sigma, axis, GaussianOptions{order, mode, cval, truncate});
}

// `Window` is the type that a braced list takes.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_WITH_MODE(name, Window)                                                  \
  template <detail::NumericArrays X, class W = Window>                                \
  [[nodiscard]] auto name(const X& input, const W& window, detail::BoundaryMode mode, \
                          double cval = 0) {                                          \
    return name(input, window, {.mode = mode, .cval = cval});                         \
  }
#define WEFT_WITH_MODE_1D(name, name_1d, Window)                                \
  WEFT_WITH_MODE(name, Window)                                                  \
  template <detail::NumericArrays X, class W = Window>                          \
  [[nodiscard]] auto name_1d(const X& input, const W& window, detail::Int axis, \
                             detail::BoundaryMode mode, double cval = 0) {      \
    return name_1d(input, window, axis, {.mode = mode, .cval = cval});          \
  }
// NOLINTEND(bugprone-macro-parentheses)
WEFT_WITH_MODE_1D(gaussian_filter, gaussian_filter1d, detail::NumberList)
WEFT_WITH_MODE_1D(convolve, convolve1d, detail::NumberList)
WEFT_WITH_MODE_1D(correlate, correlate1d, detail::NumberList)
WEFT_WITH_MODE_1D(uniform_filter, uniform_filter1d, Shape)
WEFT_WITH_MODE_1D(minimum_filter, minimum_filter1d, Shape)
WEFT_WITH_MODE_1D(maximum_filter, maximum_filter1d, Shape)
WEFT_WITH_MODE(median_filter, Shape)
#undef WEFT_WITH_MODE_1D
#undef WEFT_WITH_MODE

using weft::interp;

}  // namespace ndimage
}  // namespace weft
#pragma GCC visibility pop
