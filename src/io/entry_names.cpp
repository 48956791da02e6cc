// The names of a tree's entries: paths whose parts are safe in an archive, a folder or HDF5.
#include <charconv>

#include "io/unicode.hpp"
#include "support/text.hpp"
#include "weft/detail/tree_files.hpp"

namespace weft::detail {

std::string child_name(const std::string& parent, std::string_view part) {
  return parent.empty() ? std::string(part) : text("{}/{}", parent, part);
}

std::string root_name(const std::string& name) {
  const std::size_t first = name.find_first_not_of('/');
  if (first == std::string::npos) return "";
  return name.substr(first, name.find_last_not_of('/') + 1 - first);
}

std::string escape_key(std::string_view key) {
  if (key.empty()) return "%";
  const bool is_text = is_utf8(key);
  std::string part;
  for (const char letter : key) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_special = byte < ' ' || byte == 127 || letter == '/' || letter == '\\' ||
                            letter == '%' || (letter == '.' && part.empty()) ||
                            (byte > 127 && !is_text);
    part += is_special ? text("%{:02X}", byte) : std::string(1, letter);
  }
  return part;
}

std::string unescape_key(std::string_view part) {
  std::string key;
  for (std::size_t i = 0; part != "%" && i < part.size(); ++i) {
    const char* digits = part.data() + i + 1;
    unsigned char byte = 0;
    // Another program's name may hold a percent sign that escapes nothing.
    const bool is_escape = part[i] == '%' && i + 2 < part.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    key += is_escape ? static_cast<char>(byte) : part[i];
    if (is_escape) i += 2;
  }
  return key;
}

}  // namespace weft::detail
