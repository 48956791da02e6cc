// The text that `weft show` prints.
#pragma once

#include <string>

#include "io/picture/value_range.hpp"
#include "support/text.hpp"

namespace weft::show {

using detail::text;

/// Keeps printable UTF-8, and shows any other byte as in `\x1b`, so that a file cannot steer the
/// terminal.
std::string printable(std::string_view bytes);

/// As in `-1.5 to 2.0, 3 NaN`.
std::string summary_text(const detail::NumberSummary& summary, detail::Type type);

/// Prints lines whose names, shapes and types line up.
class Table {
 public:
  using Heading = std::array<std::string, 3>;

  /// Call it for every line before printing any.
  void make_room(const Heading& heading);
  void print(const Heading& heading, std::string_view rest) const;

 private:
  std::array<int, 3> widths_{};
};

}  // namespace weft::show
