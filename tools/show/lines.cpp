// The text that `weft show` prints.
#include "lines.hpp"

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <iostream>

#include "io/number_text.hpp"
#include "weft/core/literal.hpp"

namespace weft::show {
namespace {

struct TerminalText {
  explicit TerminalText(std::string_view bytes) {
    // The files' texts are in UTF-8, whatever the user's locale.
    [[maybe_unused]] static const char* const locale = std::setlocale(LC_CTYPE, "C.UTF-8");
    while (!bytes.empty()) {
      std::mbstate_t state{};
      wchar_t letter = 0;
      const std::size_t size = std::mbrtowc(&letter, bytes.data(), bytes.size(), &state);
      const bool reorders_text =
          (letter >= 0x202a && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
      const bool is_safe = letter != 0 && wcwidth(letter) >= 0 && !reorders_text;
      const std::string piece = is_safe          ? std::string(bytes.substr(0, size))
                                : letter == '\n' ? "\\n"
                                                 : text("\\x{:02x}", bytes[0] & 0xff);
      shown += piece;
      columns += is_safe ? wcwidth(letter) : static_cast<int>(piece.size());
      bytes.remove_prefix(is_safe ? size : 1);
    }
  }

  std::string shown;
  int columns = 0;
};

std::string limit_text(long double value, detail::Type type) {
  using namespace detail;
  const Literal literal = kind_of(type) >= Kind::floating ? Literal(static_cast<double>(value))
                          : value < 0 ? Literal(static_cast<std::int64_t>(value))
                                      : Literal(static_cast<std::uint64_t>(value));
  return scalar_word(type, literal.as(type, "show").data());
}

}  // namespace

std::string printable(std::string_view bytes) { return TerminalText(bytes).shown; }

std::string summary_text(const detail::NumberSummary& summary, detail::Type type) {
  const detail::ValueRange& range = summary.finite;
  if (range.empty() && summary.nans + summary.infinities == 0) return "empty";
  const detail::Type real = detail::real_type(type);
  std::string words = range.empty()
                          ? "no finite value"
                          : text("{}{} to {}", detail::is_complex(type) ? "magnitude " : "",
                                 limit_text(range.low, real), limit_text(range.high, real));
  if (detail::kind_of(type) >= detail::Kind::floating) words += text(", {} NaN", summary.nans);
  if (summary.infinities > 0) words += text(", {} infinite", summary.infinities);
  return words;
}

void Table::make_room(const Heading& heading) {
  // One very long name should not push all other lines apart.
  constexpr int max_width = 48;
  for (std::size_t i = 0; i < heading.size(); ++i)
    widths_[i] = std::clamp(TerminalText(heading[i]).columns, widths_[i], max_width);
}

void Table::print(const Heading& heading, std::string_view rest) const {
  for (std::size_t i = 0; i < heading.size(); ++i) {
    const TerminalText word(heading[i]);
    std::cout << word.shown << std::string(std::max(widths_[i] - word.columns, 0) + 2, ' ');
  }
  std::cout << printable(rest) << std::endl;
}

}  // namespace weft::show
