// Converts between UTF-8 and the encodings of NumPy's files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::detail {

/// The encodings have iconv's names. Empty if the text is not valid in the first.
std::optional<std::string> recoded(std::string_view source, const char* from, const char* to);

inline bool is_utf8(std::string_view bytes) {
  return recoded(bytes, "UTF-8", "UTF-32LE").has_value();
}

}  // namespace weft::detail
