// Chooses a picture's decoder, and applies its EXIF data, with libexif.
#include "read_picture.hpp"

#include <libexif/exif-data.h>

#include <cerrno>
#include <cmath>
#include <cstring>

namespace demo {
namespace {

using namespace weft;

/// The number under a tag, or 0 if there is none.
double number_in(ExifData* exif, ExifTag tag) {
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], tag);
  if (!entry || entry->components != 1) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(exif);
  if (entry->format == EXIF_FORMAT_SHORT) return exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) return exif_get_long(entry->data, order);
  if (entry->format != EXIF_FORMAT_RATIONAL) return 0;
  const auto [numerator, denominator] = exif_get_rational(entry->data, order);
  return denominator > 0 ? 1.0 * numerator / denominator : 0;
}

void apply_exif(Picture& picture) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new(), exif_data_unref);
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // it invents tags
  PictureFormat::Bytes bytes = std::exchange(picture.exif, {});
  bytes.insert(bytes.begin(), {'E', 'x', 'i', 'f', 0, 0});
  exif_data_load_data(exif.get(), bytes.data(), bytes.size());

  auto& [x, y, is_metric] = picture.format.resolution;
  if (x == 0) {
    const double unit = number_in(exif.get(), EXIF_TAG_RESOLUTION_UNIT);
    const double metres = unit == 3 ? 0.01 : 0.0254;  // a centimetre, or an inch
    x = std::lround(number_in(exif.get(), EXIF_TAG_X_RESOLUTION) / metres);
    y = std::lround(number_in(exif.get(), EXIF_TAG_Y_RESOLUTION) / metres);
    is_metric = unit != 1;
  }

  const double turn = number_in(exif.get(), EXIF_TAG_ORIENTATION);
  Array<std::uint16_t>& samples = picture.samples;
  if (turn >= 5 && turn <= 8) {
    samples = eval(swapaxes(samples, 0, 1));
    std::swap(x, y);
  }
  if (turn == 2 || turn == 3 || turn == 6 || turn == 7) samples = eval(flip(samples, 1));
  if (turn == 3 || turn == 4 || turn == 7 || turn == 8) samples = eval(flip(samples, 0));
}

}  // namespace

Picture read_picture(const std::string& path) {
  const auto refusal = [&](const std::string& cause) {
    return IoError("cannot read \"" + path + "\" as a picture: " + cause + ".");
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) throw refusal(std::strerror(errno));
  const int first = std::ungetc(std::getc(file.get()), file.get());
  const bool is_png = first == 0x89, is_jpeg = first == 0xff;
  if (!is_png && !is_jpeg)
    throw refusal("it is neither a PNG nor a JPEG; convert it to PNG, or to a .npy file");
  Picture picture;
  try {
    picture = is_png ? decode_png(file.get()) : decode_jpeg(file.get());
  } catch (const IoError& error) {
    if (is_png && std::feof(file.get())) throw refusal("the file is truncated");
    throw refusal("it is damaged or unsupported (" + std::string(error.what()) + ")");
  } catch (const Error& error) {
    throw refusal(error.what());
  }
  apply_exif(picture);
  return picture;
}

}  // namespace demo
