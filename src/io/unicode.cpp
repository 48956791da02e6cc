// Converts text with the C library's iconv.
#include "io/unicode.hpp"

#include <iconv.h>

#include <cerrno>

#include "support/text.hpp"

namespace weft::detail {

std::optional<std::string> recoded(std::string_view source, const char* from, const char* to) {
  std::string result;
  if (source.empty()) return result;
  result.resize(4 * source.size());
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw IoError(text("cannot convert text from {} to {}: {}.", from, to, error_text(errno)));
  char* in = const_cast<char*>(source.data());
  char* out = result.data();
  std::size_t unread = source.size(), room = result.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0) return std::nullopt;
  result.resize(result.size() - room);
  return result;
}

}  // namespace weft::detail
