// What `weft show` shares with save_picture.
#pragma once

#include "weft/picture.hpp"

namespace weft::detail {

/// Throws unless the name ends in `.png`.
void check_picture_name(const std::string& path);

/// Whether the shape is (height, width, 3 or 4).
inline bool has_colour_axis(const Shape& shape) {
  return shape.rank() == 3 && (shape[2] == 3 || shape[2] == 4);
}

}  // namespace weft::detail
