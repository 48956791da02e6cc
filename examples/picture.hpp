// Writes an array as a picture.
#pragma once

#include <string>
#include <weft/weft.hpp>

namespace demo {

/// As PNG. The planes are (channel, y, x), one to four of them, with values from 0 to 1.
void write_picture(const std::string& path, const weft::Expr<double>& planes);

}  // namespace demo
