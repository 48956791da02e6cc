// Converts between UTF-8 and the encodings of NumPy's files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::detail {

/// The encodings have iconv's names. Empty if the text is not valid in the first.
std::optional<std::string> recoded(std::string_view source, const char* from, const char* to);

}  // namespace weft::detail
