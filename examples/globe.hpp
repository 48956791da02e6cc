// Draws a field on the sphere as a globe.
#pragma once

#include "sphere.hpp"

namespace demo {

/// A field's values at any points, by linear interpolation along and between the rings.
inline Array<double> interpolated(const Sphere& sphere, const Fields& field,
                                  const Array<double>& latitude, const Array<double>& longitude) {
  const Array<std::int64_t> starts = array(sphere.rings.sample_offsets());
  const double rings = static_cast<double>(starts.size() - 1);
  const auto between = [](const Array<double>& position, const auto& at) -> Array<double> {
    const Array<std::int64_t> below = cast<std::int64_t>(floor(position));
    return at(below) + (position - below) * (at(below + 1) - at(below));
  };
  // Gaussian latitudes are spaced almost evenly.
  const auto row = clip((0.5 - latitude / pi) * (rings + 0.5) - 0.75, 0, rings - 1.001);
  return between(row, [&](const Expr<std::int64_t>& ring) {
    const Array<std::int64_t> start = starts(ring), length = starts(ring + 1) - start;
    return between(longitude / (2 * pi) * length,
                   [&](const Expr<std::int64_t>& i) { return field(start + mod(i, length)); });
  });
}

/// An orthographic view from above 65 degrees north, as red, green, blue and opacity. Values of 1
/// are deep red, and values of -1 deep blue.
inline Array<double> globe(const Sphere& sphere, const Fields& field, double longitude, int size) {
  const double sine = std::sin(65 * pi / 180), cosine = std::cos(65 * pi / 180);
  const Array<double> x = linspace(-1.04, 1.04, size), y = -x(all(), newaxis);
  const Array<double> r = hypot(x, y), z = sqrt(maximum(1 - r * r, 0));
  const Array<double> value = interpolated(sphere, field, asin(clip(z * sine + y * cosine, -1, 1)),
                                           longitude + atan2(x, z * cosine - y * sine));

  const Array<double> shade = round(16 * tanh(1.5 * value)) / 16;  // in bands, like contours
  const Array<double> red = array<double>({0.3, 0.9, 0.85})(all(), newaxis, newaxis);
  const Array<double> blue = array<double>({0.9, 0.65, 0.35})(all(), newaxis, newaxis);
  const Array<double> colour = (1 - abs(shade) * where(shade > 0, red, blue)) * (0.7 + 0.28 * z);
  const Array<double> opacity = clip((1 - r) * size / 2, 0, 1)(newaxis);
  return concatenate(std::tuple(colour * (opacity > 0), opacity));
}

}  // namespace demo
