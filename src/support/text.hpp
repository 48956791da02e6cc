// String formatting, and the error that reports a bug in Weft itself.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/for_parts.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

WEFT_FOR_PARTS std::string format_text(fmt::string_view format, fmt::format_args arguments);

/// `fmt::format`, with the library compiled in one place so that users need not link it.
template <class... Arguments>
std::string text(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  return format_text(format, fmt::make_format_args(arguments...));
}

WEFT_FOR_PARTS std::string join(const std::vector<std::string>& parts, std::string_view separator);
WEFT_FOR_PARTS std::vector<std::string> split(std::string_view whole, char separator);
std::string replace_all(std::string whole, std::string_view from, std::string_view to);
/// Quotes the start of a user's text. A byte that is not printable ASCII is shown as in `\xff`.
WEFT_FOR_PARTS std::string excerpt(std::string_view whole, std::size_t longest = 40);
/// Formats a size, as in `512 B` or `1.5 GiB`.
std::string byte_text(std::uint64_t bytes);
/// The system's message for an `errno` value.
WEFT_FOR_PARTS std::string error_text(int code);

[[noreturn]] void throw_bug(const std::string& what);

}  // namespace weft::detail
