// Computes the colour maps by interpolating in Oklab, where equal distances look equally large.
#include "io/picture/palette.hpp"

#include <algorithm>
#include <numbers>

namespace weft::detail {
namespace {

/// A colour in Oklab's polar coordinates.
struct Oklch {
  double lightness, chroma, degrees;
};

// The control points of Bézier curves; a corner would show as a false edge. Lightness is linear, so
// a map keeps its order in a grey print. Chroma stays just within what sRGB can show.
constexpr Oklch violet_to_yellow[] = {{0.28, 0.12, 300},
                                      {0.44, 0.105, 258},
                                      {0.60, 0.05, 200},
                                      {0.76, 0.125, 148},
                                      {0.92, 0.175, 108}};
constexpr Oklch white_to_blue[] = {{0.97, 0, 245}, {0.685, 0.14, 240}, {0.40, 0.13, 258}};
constexpr Oklch white_to_red[] = {{0.97, 0, 40}, {0.685, 0.17, 42}, {0.40, 0.145, 22}};

std::uint8_t srgb_level(double light) {
  const double level =
      light <= 0.0031308 ? 12.92 * light : 1.055 * std::pow(light, 1 / 2.4) - 0.055;
  return static_cast<std::uint8_t>(std::lround(255 * std::clamp(level, 0.0, 1.0)));
}

/// The coefficients are those that define Oklab.
Rgba to_srgb(const Oklch& colour) {
  const double angle = colour.degrees * std::numbers::pi / 180;
  const double a = colour.chroma * std::cos(angle), b = colour.chroma * std::sin(angle);
  const double l = std::pow(colour.lightness + 0.3963377774 * a + 0.2158037573 * b, 3);
  const double m = std::pow(colour.lightness - 0.1055613458 * a - 0.0638541728 * b, 3);
  const double s = std::pow(colour.lightness - 0.0894841775 * a - 1.2914855480 * b, 3);
  return {srgb_level(4.0767416621 * l - 3.3077115913 * m + 0.2309699292 * s),
          srgb_level(-1.2684380046 * l + 2.6097574011 * m - 0.3413193965 * s),
          srgb_level(-0.0041960863 * l - 0.7034186147 * m + 1.7076147010 * s), 255};
}

/// `t` runs from 0 at the first control point to 1 at the last.
Oklch bezier_point(std::span<const Oklch> points, double t) {
  if (points.size() == 1) return points[0];
  const Oklch from = bezier_point(points.first(points.size() - 1), t);
  const Oklch to = bezier_point(points.subspan(1), t);
  return {std::lerp(from.lightness, to.lightness, t), std::lerp(from.chroma, to.chroma, t),
          std::lerp(from.degrees, to.degrees, t)};
}

Rgba colour_of_shade(Colormap map, const ValueRange& limits, double shade) {
  if (map == Colormap::sequential) return to_srgb(bezier_point(violet_to_yellow, shade));
  if (map == Colormap::grey) {
    // sRGB's own greys are close to uniform, and leave a photograph as it is.
    const auto level = static_cast<std::uint8_t>(std::lround(255 * shade));
    return {level, level, level, 255};
  }
  const long double reach = std::max(-limits.low, limits.high);
  const double signed_shade =
      reach > 0 ? std::lerp(limits.low / reach, limits.high / reach, shade) : 2 * shade - 1;
  return to_srgb(
      bezier_point(signed_shade < 0 ? white_to_blue : white_to_red, std::abs(signed_shade)));
}

}  // namespace

Palette::Palette(Colormap map, const ValueRange& limits) {
  for (int i = 0; i <= steps; ++i)
    colours_[i] = colour_of_shade(map, limits, static_cast<double>(i) / steps);
}

}  // namespace weft::detail
