// Environment variables.
#include "base/settings.hpp"

#include <charconv>
#include <cstdlib>

#include "base/text.hpp"

namespace weft::detail {

std::optional<std::string> setting(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int> integer_setting(const char* name, int low, int high) {
  const auto value = setting(name);
  if (!value) return std::nullopt;
  int number = 0;
  const char* end = value->data() + value->size();
  const auto parsed = std::from_chars(value->data(), end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number < low || number > high) {
    throw Error(
        text("{} is \"{}\"; it takes a whole number from {} to {}.", name, *value, low, high));
  }
  return number;
}

}  // namespace weft::detail
