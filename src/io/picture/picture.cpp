// save_picture: checks the arguments, chooses the limits and the size, and paints the cells.
#include "io/picture/picture.hpp"

#include <strings.h>

#include <algorithm>

#include "frontend/arrays/statements.hpp"
#include "io/picture/colour_bar.hpp"
#include "io/picture/shades.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// How an axis of the array is drawn. The sides of a picture are in pixels.
struct DrawnAxis : Blocking {
  /// It is about a screen's size, and bounds the host's memory.
  static constexpr std::int64_t max_side = 2048;
  /// A small array is enlarged up to this size.
  static constexpr std::int64_t usual_side = 512;
  /// The short axis of a long and thin array is stretched to this size, so that it can be seen.
  static constexpr std::int64_t min_side = 32;
  /// The short axis is not reduced below this size either.
  static constexpr std::int64_t min_reduced_side = 128;

  DrawnAxis(std::int64_t own, std::int64_t longest)
      : Blocking{own,
                 std::clamp<std::int64_t>(own / min_reduced_side, 1, (longest - 1) / max_side + 1)},
        zoom(std::max(usual_side / longest, (min_side - 1) / own + 1)) {}

  int side() const { return cells() * zoom; }

  int zoom;  ///< the pixels of one cell
};

/// The shape as (rows, columns, channels).
Shape picture_shape(const Shape& whole) {
  if (count_of(whole) == 0) {
    throw ShapeError(text("save_picture: the shape {} has no elements to draw.", to_string(whole)));
  }
  if (has_colour_axis(whole)) return whole;
  Shape shape;
  for (const std::int64_t extent : whole) {
    if (extent > 1 || whole.rank() <= 2) shape.push_back(extent);
  }
  if (has_colour_axis(shape)) return shape;
  if (shape.rank() > 2) {
    throw ShapeError(text(
        "save_picture: the shape {} is neither (height, width) nor (height, width, 3 or 4). Draw a "
        "slice such as a(0), or, if the colours come first, permute(a, {{1, 2, 0}}).",
        to_string(whole)));
  }
  return {shape.rank() == 2 ? shape[0] : 1, shape.empty() ? 1 : shape.back(), 1};
}

void check_given_limits(const PictureOptions& options) {
  for (const std::optional<double>& limit : {options.vmin, options.vmax}) {
    if (limit && !std::isfinite(*limit))
      throw Error(text("save_picture: vmin and vmax must be finite, and one is {}.", *limit));
  }
  if (options.vmin && options.vmax && *options.vmin > *options.vmax) {
    throw Error(text("save_picture: vmin is {}, which is above vmax, {}. Swap them.", *options.vmin,
                     *options.vmax));
  }
}

/// `range` is that of the finite elements.
ValueRange picture_limits(ValueRange range, Type type, bool is_colour,
                          const PictureOptions& options) {
  if (is_colour || type == Type::b8) {
    const long double full = kind_of(type) == Kind::integer ? 255 : 1;
    range = {std::min(range.low, 0.0L), std::max(range.high, full)};
  }
  if (range.empty()) range = {0, 0};
  if (options.cmap == Colormap::diverging && !is_colour) {
    const std::optional<double> given = options.vmax ? options.vmax : options.vmin;
    const long double reach = given ? std::abs(*given) : std::max(-range.low, range.high);
    range = {-reach, reach};
  }
  if (options.vmin) range = {*options.vmin, std::max<long double>(range.high, *options.vmin)};
  if (options.vmax) range = {std::min<long double>(range.low, *options.vmax), *options.vmax};
  return range;
}

Rgba colour_of_channels(std::span<const double> shades) {
  Rgba colour = Canvas::black;
  for (std::size_t i = 0; i < shades.size(); ++i) {
    if (std::isnan(shades[i])) return nan_colour;
    colour[i] = static_cast<std::uint8_t>(std::lround(255 * shades[i]));
  }
  return colour;
}

}  // namespace

void check_picture_name(const std::string& path) {
  if (path.size() >= 4 && strcasecmp(&path[path.size() - 4], ".png") == 0) return;
  throw IoError(
      text("cannot write \"{}\": a picture is a PNG file, so its name must end in .png.", path));
}

void draw_picture(const std::string& path, const Formula& values, const PictureOptions& options) {
  const DefaultFloatMode float_mode;
  refuse_while_tracing("An array is read by save_picture");
  check_picture_name(path);
  check_given_limits(options);
  const Shape shape = picture_shape(values->shape);
  const int channels = shape[2];
  const std::int64_t longest = std::max(shape[0], shape[1]);
  const DrawnAxis rows(shape[0], longest), columns(shape[1], longest);

  const ShadeSource source(reshape(values, shape), rows, columns);
  const ValueRange limits =
      picture_limits(source.finite_range(), values->type, channels > 1, options);
  const std::vector<double> shades = source.mean_shades(limits);
  const Palette palette(options.cmap, limits);

  const bool has_scale = !source.finite_range().empty() || options.vmin || options.vmax;
  const ColourBar bar(has_scale ? ticks_for(limits, kind_of(values->type) <= Kind::integer)
                                : std::vector<Tick>{{0, "-inf"}, {1, "inf"}},
                      std::ranges::any_of(shades, [](double shade) { return std::isnan(shade); }),
                      columns.side(), rows.side());
  const bool has_bar = options.colorbar && channels == 1;
  Canvas canvas(columns.side() + (has_bar ? bar.width() : 0), has_bar ? bar.height() : rows.side(),
                std::max(channels, 3));
  const double* shade = shades.data();
  for (int y = 0; y < rows.side(); y += rows.zoom) {
    const int top = options.origin == Origin::upper ? y : rows.side() - rows.zoom - y;
    for (int x = 0; x < columns.side(); x += columns.zoom, shade += channels) {
      canvas.fill(x, top, columns.zoom, rows.zoom,
                  channels == 1 ? palette(*shade) : colour_of_channels({shade, shade + channels}));
    }
  }
  if (has_bar) bar.paint(canvas, columns.side(), palette);
  canvas.save(path);
}

}  // namespace weft::detail
