// The options of ndimage.hpp, and the untyped functions behind it.
#pragma once

#include <string_view>

#include "weft/detail/numbers.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace ndimage {

/// What lies beyond the ends of `a b c d`. The names are SciPy's, and not those of `PadMode`.
enum class Mode : std::uint8_t {
  reflect,        ///< `c b a | a b c d | d c b`
  constant,       ///< `cval`; `map_coordinates` gives it for every point outside
  nearest,        ///< `a a a | a b c d | d d d`
  mirror,         ///< `d c b | a b c d | c b a`
  wrap,           ///< `b c d | a b c d | a b c`; in `map_coordinates`, `a` and `d` coincide
  grid_constant,  ///< as `constant`, but `map_coordinates` interpolates towards `cval`
  grid_wrap,      ///< as `wrap`, but `map_coordinates` has `a` one step after `d`
  grid_mirror = reflect,
};

}  // namespace ndimage
namespace detail {

ndimage::Mode mode_named(std::string_view name);

/// A Mode, or SciPy's string for one.
struct BoundaryMode {
  BoundaryMode(ndimage::Mode mode) : value(mode) {}
  template <class Name>
  requires std::is_convertible_v<const Name&, std::string_view> BoundaryMode(const Name& name)
      : value(mode_named(name)) {}

  ndimage::Mode value;
};

}  // namespace detail
namespace ndimage {

// A size, sigma, order, origin or radius is one number, or one for each of the filtered axes.

struct FilterOptions {
  detail::BoundaryMode mode = Mode::reflect;
  double cval = 0;
  Shape origin = 0;  ///< shifts the window from its centre
  Axes axes = {};    ///< by default all
};

struct GaussianOptions {
  Shape order = 0;  ///< of the derivative
  detail::BoundaryMode mode = Mode::reflect;
  double cval = 0;
  double truncate = 4;  ///< the radius, in units of sigma
  Shape radius = {};    ///< in elements; it overrides `truncate`
  Axes axes = {};       ///< by default all
};

struct SplineOptions {
  int order = 3;  ///< from 0 to 5
  detail::BoundaryMode mode = Mode::constant;
  double cval = 0;
  bool prefilter = true;  ///< false if the input holds the spline's coefficients already
};

}  // namespace ndimage
namespace detail {

/// The type of a weighted sum. Integers of up to 16 bits give float, and wider ones double.
constexpr Type filtered_type(Type input, Type weights = Type::b8) {
  const Type type =
      kind_of(input) >= Kind::floating ? input : promote(floating_type(input), Type::f32);
  return is_complex(weights) ? complex_type(real_type(type)) : type;
}
template <class X, class W = double>
using Filtered = Native<filtered_type(static_type_of<ValueOf<X>>, role_of_numbers<W>().type)>;

enum class WindowRank : std::uint8_t { minimum, median, maximum };

Tensor gaussian_filtered(const Formula& x, const NumberList& sigma,
                         const ndimage::GaussianOptions& options);
Tensor gaussian_filtered_by(const Formula& x, const Formula& sigma,
                            const ndimage::GaussianOptions& options);
Tensor uniform_filtered(const Formula& x, const Shape& size, const ndimage::FilterOptions& options);
/// A convolution if `flips`, and otherwise a correlation.
Tensor weight_filtered(const Formula& x, const Formula& weights, bool flips, bool is_1d,
                       const ndimage::FilterOptions& options);
/// `size` counts only if `footprint` is null.
Tensor rank_filtered(const Formula& x, WindowRank rank, const Shape& size, const Formula& footprint,
                     const ndimage::FilterOptions& options);
Tensor spline_filtered(const Formula& x, int order, ndimage::Mode mode);
Tensor spline_sampled(const Formula& x, const Formula& coordinates,
                      const ndimage::SplineOptions& options);

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
