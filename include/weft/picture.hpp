// Draws an array as a PNG file.
#pragma once

#include <optional>
#include <string>

#include "weft/array.hpp"

#pragma GCC visibility push(default)
namespace weft {

enum class Colormap : std::uint8_t {
  sequential,  ///< from dark violet through green to yellow
  diverging,   ///< blue below 0, almost white at 0, and red above
  grey,        ///< from black to white
  gray = grey,
};

/// Where row 0 is drawn.
enum class Origin : std::uint8_t { upper, lower };

/// The names are those of Matplotlib's `imshow`.
struct PictureOptions {
  /// The values at the two ends of the colour bar. By default they cover the finite elements.
  std::optional<double> vmin{}, vmax{};
  Colormap cmap = Colormap::sequential;
  Origin origin = Origin::upper;
  bool colorbar = true;
};

namespace detail {

void draw_picture(const std::string& path, const Formula& values, const PictureOptions& options);

}  // namespace detail

/// Draws a matrix or a vector through a colour map, or an array of shape (height, width, 3 or 4) as
/// RGB or RGBA. Complex numbers show their magnitude. An existing file is replaced atomically.
template <detail::ArrayLike A>
void save_picture(const std::string& path, const A& a, const PictureOptions& options = {}) {
  static_assert(detail::Numeric<detail::ValueOf<A>>,
                "weft: a picture shows numbers; draw one field(x, &S::m)");
  detail::draw_picture(path, detail::formula_of(a), options);
}

}  // namespace weft
#pragma GCC visibility pop
