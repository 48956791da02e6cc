// Decodes a PNG picture, with libpng.
#include <png.h>

#include <bit>
#include <span>

#include "read_picture.hpp"

namespace demo {
namespace {

using namespace weft;

struct PngReader {
  static void fail(png_structp, const char* message) { throw IoError(message); }
  static void ignore(png_structp, const char*) {}
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore);
  png_infop info = png_create_info_struct(png);
};

}  // namespace

Picture decode_png(std::FILE* file) {
  const PngReader reader;
  const auto& [png, info] = reader;
  png_init_io(png, file);
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  // libpng hands these chunks over untouched, so the result's colours mean exactly the same.
  constexpr png_byte kept[] = "iCCP\0sRGB\0gAMA\0cHRM\0cICP\0eXIf";
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, kept, sizeof kept / 5);
  png_read_info(png, info);

  Picture picture;
  picture.format.depth = png_get_bit_depth(png, info) == 16 ? 16 : 8;
  png_set_expand_16(png);  // also turns a palette into RGB, and a transparent colour into alpha
  if (std::endian::native == std::endian::little) png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  picture.samples =
      empty<std::uint16_t>({png_get_image_height(png, info), png_get_image_width(png, info),
                            png_get_channels(png, info)},
                           cpu());
  auto* const bytes = reinterpret_cast<png_bytep>(picture.samples.data());
  std::vector<png_bytep> rows(picture.samples.shape(0));
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = bytes + y * png_get_rowbytes(png, info);
  png_read_image(png, rows.data());
  png_read_end(png, info);

  auto& [x, y, is_metric] = picture.format.resolution;
  int unit = PNG_RESOLUTION_UNKNOWN;
  png_get_pHYs(png, info, &x, &y, &unit);
  is_metric = unit == PNG_RESOLUTION_METER;
  png_unknown_chunkp chunks = nullptr;
  const int count = png_get_unknown_chunks(png, info, &chunks);
  for (const png_unknown_chunk& chunk : std::span(chunks, count)) {
    const std::string name(chunk.name, chunk.name + 4);
    const PictureFormat::Bytes data(chunk.data, chunk.data + chunk.size);
    if (name == "eXIf") picture.exif = data;
    else picture.format.colour_chunks.push_back({name, data});
  }
  return picture;
}

}  // namespace demo
