// Pixels in host memory, to paint rectangles and numbers on and to save as a PNG.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::detail {

/// sRGB, and opacity.
using Rgba = std::array<std::uint8_t, 4>;

class Canvas {
 public:
  /// The pixels that a character takes at scale 1, with the gap after it.
  static constexpr int letter_width = 6, letter_height = 7;
  static constexpr Rgba black{0, 0, 0, 255};

  /// It starts white. With 3 channels, opacity is dropped.
  Canvas(int width, int height, int channels);

  /// (x, y) is the top left corner. The rectangle must lie within the canvas.
  void fill(int x, int y, int width, int height, Rgba colour);
  /// Writes in black. The font has only the characters of numbers, `nan` and `inf`.
  void write(int x, int y, std::string_view word, int scale);
  void save(const std::string& path) const;

 private:
  int width_, height_, channels_;
  std::vector<std::uint8_t> pixels_;
};

}  // namespace weft::detail
