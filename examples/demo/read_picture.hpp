// Reads a PNG or JPEG picture.
#pragma once

#include <cstdio>

#include "../picture.hpp"

namespace demo {

struct Picture {
  weft::Array<std::uint16_t> samples;  ///< (y, x, channel), on the host; white is 65,535
  PictureFormat format;
  PictureFormat::Bytes exif;
};

/// Tells the format by the file's contents, and turns the picture upright. The channels are grey or
/// RGB, and then alpha if there is any. A damaged file is an IoError.
Picture read_picture(const std::string& path);

/// These give the samples as they are stored, and throw the library's own message.
Picture decode_png(std::FILE* file);
Picture decode_jpeg(std::FILE* file);

}  // namespace demo
