// Paints pixels, and has libpng encode them.
#include "io/picture/canvas.hpp"

#include <png.h>

#include <algorithm>
#include <memory>

#include "support/file.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr std::string_view font_letters = "0123456789.-enaif";
// clang-format off
constexpr std::string_view font_rows[Canvas::letter_height] = {
    " ###    #    ###  ####  #  #  #####  ###  #####  ###   ###                                  #     ##  ",
    "#   #  ##   #   #     # #  #  #     #         # #   # #   #                                      #    ",
    "#   # # #       #     # #  #  ####  #        #  #   # #   #              ###  ####   ###   ##   ####  ",
    "#   #   #     ##   ###  #####     # ####     #   ###   ####       ####  #   # #   #     #   #    #    ",
    "#   #   #    #        #    #      # #   #   #   #   #     #             ##### #   #  ####   #    #    ",
    "#   #   #   #         #    #  #   # #   #   #   #   #     #  ##         #     #   # #   #   #    #    ",
    " ###  ##### ##### ####     #   ###   ###    #    ###   ###   ##          #### #   #  ####  ###   #    ",
};
// clang-format on

}  // namespace

Canvas::Canvas(int width, int height, int channels)
    : width_(width),
      height_(height),
      channels_(channels),
      pixels_(width * height * channels, 255) {}

void Canvas::fill(int x, int y, int width, int height, Rgba colour) {
  for (int row = y; row < y + height; ++row) {
    for (int column = x; column < x + width; ++column)
      std::copy_n(colour.begin(), channels_, &pixels_[(row * width_ + column) * channels_]);
  }
}

void Canvas::write(int x, int y, std::string_view word, int scale) {
  for (const char letter : word) {
    const std::size_t start = font_letters.find(letter) * letter_width;
    for (int row = 0; row < letter_height; ++row) {
      for (int column = 0; column < letter_width; ++column) {
        if (font_rows[row].at(start + column) == '#')
          fill(x + column * scale, y + row * scale, scale, scale, black);
      }
    }
    x += letter_width * scale;
  }
}

void Canvas::save(const std::string& path) const {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width_;
  image.height = height_;
  image.format = channels_ == 4 ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  const auto bytes = std::make_unique_for_overwrite<char[]>(size);
  if (png_image_write_to_memory(&image, bytes.get(), &size, 0, pixels_.data(), 0, nullptr) == 0)
    throw IoError(text("cannot write \"{}\": {}.", path, std::string(image.message)));
  Replacement replacement(path);
  replacement.file().write({bytes.get(), size});
  replacement.publish();
}

}  // namespace weft::detail
