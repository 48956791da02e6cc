// How a running kernel reports to the host: the layout of the words that both sides reach.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "support/for_parts.hpp"
#include "weft/core/element_type.hpp"

namespace weft::detail {

/// A device's print buffer has the count of the words that `print` has asked for, and then those
/// words.
inline constexpr std::int64_t printed_word = 0;
inline constexpr std::int64_t first_print_word = 1;
inline constexpr std::int64_t report_words = std::int64_t{1} << 17;

/// Work that checks its data has a status word, which is 0 until a kernel stores the first fault.
/// That is one word, so that items which race to report cannot mix theirs: from the top,
/// the kernel's label (12 bits), the array (7), the axis (5), and the index, saturated (40).
inline constexpr int fault_label_shift = 52;
inline constexpr int fault_array_shift = 45;
inline constexpr int fault_axis_shift = 40;
inline constexpr std::int64_t largest_fault_index = (std::int64_t{1} << 39) - 1;
/// Arguments are numbered from 0. With this number the label is the whole message, and `{}` in it
/// stands for the index.
inline constexpr int message_array_number = 125;
/// These stand for the kernel's own arrays.
inline constexpr int local_array_number = 126;
inline constexpr int private_array_number = 127;

enum class Fault : std::uint8_t {
  index,
  matrix,  ///< a LinalgError, whose index is one more than the matrix's
};
/// The number, from 1, by which a running kernel names itself.
std::uint64_t label_number(const std::string& label, Fault kind = Fault::index);
[[noreturn]] WEFT_FOR_PARTS void throw_fault(std::uint64_t fault);

/// A `print` statement. Its text stays on the host; a kernel writes its number, and then a word for
/// each value: an integer's 64 bits, or those of a double for each floating part.
struct PrintFormat {
  std::string text;
  std::vector<Type> types;

  auto operator<=>(const PrintFormat&) const = default;
};

/// From 1. Throws TraceError if the text does not fit the types.
std::uint64_t format_number(const PrintFormat& format);
/// The lines in `words`, which end at the first 0 where a number belongs.
std::string printed_text(std::span<const std::uint64_t> words);

}  // namespace weft::detail
