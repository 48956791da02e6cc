// Decodes a JPEG picture, with libjpeg.
#include "read_picture.hpp"
// These need <cstdio> before them.
#include <jpeglib.h>
// And this needs the one above.
#include <jerror.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

namespace demo {
namespace {

using namespace weft;

void fail(j_common_ptr jpeg) {
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  throw IoError(message);
}

/// libjpeg only warns of missing or corrupt data, and paints them grey. So a warning is an error,
/// unless it is about a quirk of the headers, which some cameras have.
void warn(j_common_ptr jpeg, int level) {
  const bool in_headers = reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number == 0;
  const int code = jpeg->err->msg_code;
  if (level < 0 && !in_headers && code != JWRN_NOT_SEQUENTIAL && code != JWRN_ADOBE_XFORM)
    fail(jpeg);
}

}  // namespace

Picture decode_jpeg(std::FILE* file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = fail;
  errors.emit_message = warn;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> destroy(
      &jpeg, jpeg_destroy_decompress);
  constexpr int exif_marker = JPEG_APP0 + 1, profile_marker = JPEG_APP0 + 2;
  jpeg_stdio_src(&jpeg, file);
  jpeg_save_markers(&jpeg, exif_marker, 0xffff);
  jpeg_save_markers(&jpeg, profile_marker, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space != JCS_GRAYSCALE && jpeg.out_color_space != JCS_RGB)
    throw Unsupported("it is a CMYK JPEG, whose inks a PNG cannot hold; convert it to RGB");

  Picture picture;
  for (jpeg_saved_marker_ptr saved = jpeg.marker_list; saved; saved = saved->next) {
    if (saved->marker == exif_marker && saved->data_length > 6 && picture.exif.empty() &&
        std::memcmp(saved->data, "Exif", 4) == 0)
      picture.exif.assign(saved->data + 6, saved->data + saved->data_length);
  }
  JOCTET* profile = nullptr;
  if (unsigned size = 0; jpeg_read_icc_profile(&jpeg, &profile, &size))
    picture.format.profile.assign(profile, profile + size);
  std::free(profile);
  if (jpeg.density_unit != 0 || jpeg.X_density != jpeg.Y_density) {
    const double metres = jpeg.density_unit == 1 ? 0.0254 : 0.01;  // an inch, or a centimetre
    picture.format.resolution.x = std::lround(jpeg.X_density / metres);
    picture.format.resolution.y = std::lround(jpeg.Y_density / metres);
    picture.format.resolution.is_metric = jpeg.density_unit != 0;
  }

  jpeg_start_decompress(&jpeg);
  picture.samples =
      empty<std::uint16_t>({jpeg.output_height, jpeg.output_width, jpeg.output_components}, cpu());
  std::uint16_t* sample = picture.samples.data();
  std::vector<JSAMPLE> row(std::size_t{jpeg.output_width} * jpeg.output_components);
  for (JSAMPROW start = row.data(); jpeg.output_scanline < jpeg.output_height;) {
    jpeg_read_scanlines(&jpeg, &start, 1);
    for (const JSAMPLE level : row) *sample++ = 257 * level;
  }
  jpeg_finish_decompress(&jpeg);
  return picture;
}

}  // namespace demo
