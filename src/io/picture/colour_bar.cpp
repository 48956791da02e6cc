// Chooses the colour bar's labels, and paints it.
#include "io/picture/colour_bar.hpp"

#include <algorithm>
#include <charconv>

#include "support/text.hpp"

namespace weft::detail {
namespace {

// The layout, in dots of the font.
constexpr int bar_margin = 6, bar_thickness = 10, tick_length = 2, min_bar_height = 128;
constexpr int label_start = bar_margin + bar_thickness + 2 * tick_length;

template <class T, class... Format>
std::string digits_in(T value, Format... format) {
  std::array<char, 64> buffer{};
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value, format...).ptr};
}

/// The label of `count` times 10^`power`. It is made from the digits, so nothing is rounded.
std::string tick_label(long double count, int power, bool with_exponent) {
  if (count == 0) return "0";
  std::string digits = digits_in(std::abs(count), std::chars_format::fixed);
  const int length = static_cast<int>(digits.size());
  if (with_exponent) {
    digits.erase(digits.find_last_not_of('0') + 1);
    if (digits.size() > 1) digits.insert(1, ".");
    digits += text("e{}", power + length - 1);
  } else if (power >= 0) {
    digits.append(power, '0');
  } else {
    digits.insert(0, std::max(1 - power - length, 0), '0');
    digits.insert(digits.size() + power, ".");
  }
  return count < 0 ? "-" + digits : digits;
}

std::string constant_label(long double value) {
  if (value == std::trunc(value) && std::abs(value) < 0x1p64L) return tick_label(value, 0, false);
  const auto narrow = static_cast<float>(value);
  return replace_all(narrow == value ? digits_in(narrow) : digits_in(static_cast<double>(value)),
                     "+", "");
}

}  // namespace

std::vector<Tick> ticks_for(const ValueRange& limits, bool whole) {
  const long double span = limits.high - limits.low;
  if (span == 0) return {{0.5, constant_label(limits.low)}};
  // The step is the first of 1, 2, 5, 10, ... units that leaves at most 8 gaps, and so at least 3.
  const long double min_step = std::max(span / 8, whole && span >= 1 ? 1.0L : 0.0L);
  int power = static_cast<int>(std::floor(std::log10(min_step)));
  const long double ratio = min_step / std::pow(10.0L, power);
  const int units = ratio > 5 || ratio <= 1 ? 1 : ratio > 2 ? 5 : 2;
  if (ratio > 5) ++power;
  const long double step = units * std::pow(10.0L, power);
  const bool with_exponent = power >= 5 || std::max(-limits.low, limits.high) < 1e-3L;

  // A limit such as 0.9999 is less than a pixel from a round number, and should get its tick.
  constexpr long double slack = 2e-3L;
  const long double first = std::ceil(limits.low / step - slack);
  const int gaps = static_cast<int>(std::floor(limits.high / step + slack) - first);
  std::vector<Tick> ticks;
  for (int i = 0; i <= gaps; ++i) {
    const auto shade = static_cast<double>(((first + i) * step - limits.low) / span);
    ticks.push_back(
        {std::clamp(shade, 0.0, 1.0), tick_label((first + i) * units, power, with_exponent)});
  }
  return ticks;
}

ColourBar::ColourBar(std::vector<Tick> ticks, bool has_nan, int picture_width, int picture_height)
    : ticks_(std::move(ticks)),
      has_nan_(has_nan),
      // A viewer shrinks a large picture to fit, so its labels must be larger.
      scale_(std::max(2, std::max(picture_width, picture_height) / 400)),
      height_(std::max(picture_height, min_bar_height * scale_)) {}

int ColourBar::width() const {
  int letters = has_nan_ ? 3 : 0;
  for (const Tick& tick : ticks_) letters = std::max(letters, static_cast<int>(tick.label.size()));
  return (label_start + letters * Canvas::letter_width + bar_margin) * scale_;
}

void ColourBar::paint(Canvas& canvas, int x, const Palette& palette) const {
  const int margin = bar_margin * scale_, thickness = bar_thickness * scale_, left = x + margin;
  const auto outline = [&](int top, int height) {
    canvas.fill(left - 1, top - 1, thickness + 2, height + 2, Canvas::black);
  };
  const auto label = [&](int middle, std::string_view word) {
    canvas.write(x + label_start * scale_, middle - Canvas::letter_height * scale_ / 2, word,
                 scale_);
  };
  int bottom = height_ - margin;
  if (has_nan_) {
    outline(bottom - thickness, thickness);
    canvas.fill(left, bottom - thickness, thickness, thickness, nan_colour);
    label(bottom - thickness / 2, "nan");
    bottom -= thickness + margin;
  }
  const int last = bottom - margin - 1;
  outline(margin, last + 1);
  for (int i = 0; i <= last; ++i)
    canvas.fill(left, bottom - 1 - i, thickness, 1, palette(static_cast<double>(i) / last));
  for (const Tick& tick : ticks_) {
    const int y = bottom - 1 - static_cast<int>(std::lround(tick.shade * last));
    canvas.fill(left + thickness, y - scale_ / 4, tick_length * scale_, scale_ / 2, Canvas::black);
    label(y, tick.label);
  }
}

}  // namespace weft::detail
