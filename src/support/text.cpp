// Formatting, and the names of the core's plain values.
#define FMT_HEADER_ONLY
#include "support/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ostream>
#include <system_error>

#include "support/backends.hpp"
#include "weft/core/operation.hpp"
#include "weft/core/place.hpp"
#include "weft/core/shape.hpp"

namespace weft {
namespace detail {

std::string format_text(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string whole;
  for (const std::string& part : parts) {
    if (&part != parts.data()) whole += separator;
    whole += part;
  }
  return whole;
}

std::vector<std::string> split(std::string_view whole, char separator) {
  std::vector<std::string> parts;
  while (!whole.empty()) {
    const std::size_t end = std::min(whole.find(separator), whole.size());
    if (end > 0) parts.emplace_back(whole.substr(0, end));
    whole.remove_prefix(std::min(end + 1, whole.size()));
  }
  return parts;
}

std::string replace_all(std::string whole, std::string_view from, std::string_view to) {
  for (auto at = whole.find(from); at != std::string::npos; at = whole.find(from, at + to.size())) {
    whole.replace(at, from.size(), to);
  }
  return whole;
}

std::string excerpt(std::string_view whole, std::size_t longest) {
  std::string shown = "\"";
  for (const char byte : whole.substr(0, longest)) {
    if (byte >= ' ' && byte <= '~') shown += byte;
    else shown += text("\\x{:02x}", byte & 0xff);
  }
  return shown + (whole.size() > longest ? "\"..." : "\"");
}

std::string byte_text(std::uint64_t bytes) {
  if (bytes < 1024) return text("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  while (size >= 1024) {
    size /= 1024;
    ++prefix;
  }
  return text("{:.1f} {}iB", size, *prefix);
}

std::string error_text(int code) { return std::generic_category().message(code); }

void throw_bug(const std::string& what) {
  throw Error(text("This is a bug in Weft, not in your program. Please report it: {}", what));
}

const char* name_of(Type type) {
  constexpr const char* names[] = {"bool",     "int8",    "int16",   "int32",     "int64",
                                   "uint8",    "uint16",  "uint32",  "uint64",    "float16",
                                   "bfloat16", "float32", "float64", "complex64", "complex128"};
  return is_record(type) ? "struct" : names[static_cast<int>(type)];
}

const char* name_of(Reduction reduction) {
  constexpr const char* names[] = {"sum", "prod", "min",           "max",  "argmin", "argmax",
                                   "any", "all",  "count_nonzero", "mean", "var",    "stddev"};
  return names[static_cast<int>(reduction)];
}

}  // namespace detail

namespace {

const char* memory_name(Memory memory) {
  constexpr const char* names[] = {"device", "pinned", "unified"};
  return names[static_cast<int>(memory)];
}

}  // namespace

std::string to_string(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape.begin(), shape.end(), ", "),
                     shape.size() == 1 ? "," : "");
}

std::string Device::name() const {
  const char* kind = detail::backend_name(backend_);
  return is_cpu() ? kind : detail::text("{}:{}", kind, number_);
}

std::string to_string(Place place) {
  if (place.memory == Memory::device) return place.device.name();
  return detail::text("{} ({})", place.device.name(), memory_name(place.memory));
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}
std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.name(); }
std::ostream& operator<<(std::ostream& stream, Memory memory) {
  return stream << memory_name(memory);
}
std::ostream& operator<<(std::ostream& stream, Place place) { return stream << to_string(place); }

}  // namespace weft
