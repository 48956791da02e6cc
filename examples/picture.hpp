// Writes an array as a picture.
#pragma once

#include <string>
#include <weft/weft.hpp>

namespace demo {

/// Writes a PNG. `planes` has the axes (channel, y, x), 1 to 4 channels, and values from 0 to 1.
void write_picture(const std::string& path, const weft::Expr<double>& planes);

}  // namespace demo
