// Writes an array as a PNG picture.
#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include <weft/weft.hpp>

namespace demo {

/// What a picture says about its samples, and a processed copy should say too.
struct PictureFormat {
  using Bytes = std::vector<unsigned char>;
  struct Chunk {
    std::string name;
    Bytes data;
  };
  struct Resolution {
    std::uint32_t x = 0, y = 0;  ///< pixels in a metre, or 0 if that is unknown
    bool is_metric = true;       ///< else only their ratio has a meaning
  };

  int depth = 8;                     ///< 8 or 16 bits
  Bytes profile;                     ///< a JPEG's ICC profile
  std::vector<Chunk> colour_chunks;  ///< a PNG's profile, gamma and primaries, as they were stored
  Resolution resolution;
};

/// `planes` has the axes (channel, y, x), 1 to 4 channels, and values from 0 to 1. An existing file
/// is replaced atomically, and kept on any failure.
void write_picture(const std::string& path, const weft::Expr<double>& planes,
                   const PictureFormat& format = {});

}  // namespace demo
