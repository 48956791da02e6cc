// Writes an array as a picture.
#include "picture.hpp"

#include <stb/stb_image_write.h>

#include <fstream>

namespace demo {

using namespace weft;

void write_picture(const std::string& path, const Expr<double>& planes) {
  const Array<std::uint8_t> pixels = cast<std::uint8_t>(round(255 * permute(planes, {1, 2, 0})));
  const auto extent = [&](int axis) { return static_cast<int>(pixels.shape(axis)); };
  std::ofstream file(path, std::ios::binary);
  const auto write = [](void* stream, void* bytes, int count) {
    static_cast<std::ofstream*>(stream)->write(static_cast<char*>(bytes), count);
  };
  if (stbi_write_png_to_func(write, &file, extent(1), extent(0), extent(2),
                             pixels.to_vector().data(), 0) == 0 ||
      !file.flush()) {
    throw IoError("cannot write \"" + path + "\".");
  }
}

}  // namespace demo
