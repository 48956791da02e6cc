// The layout of the pinned memory through which kernels print and report errors to the host.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "support/for_parts.hpp"
#include "weft/core/element_type.hpp"

namespace weft::detail {

/// A print buffer starts with the number of words that `print` has requested; the words follow.
inline constexpr std::int64_t printed_word = 0;
inline constexpr std::int64_t first_print_word = 1;
inline constexpr std::int64_t report_words = std::int64_t{1} << 17;

/// Work that checks its data has a status word, which is 0 until a kernel stores the first fault. A
/// fault is a single word, so that items which race to report cannot mix their reports. From the
/// top it holds the kernel's label (12 bits), the array (7), the axis (5) and the saturated index
/// (40).
inline constexpr int fault_label_shift = 52;
inline constexpr int fault_array_shift = 45;
inline constexpr int fault_axis_shift = 40;
inline constexpr std::int64_t largest_fault_index = (std::int64_t{1} << 39) - 1;
/// Arrays are numbered by argument, from 0. This special number means that the label is the whole
/// message, in which `{}` stands for the index.
inline constexpr int message_array_number = 125;
/// These stand for arrays that the kernel declares itself.
inline constexpr int local_array_number = 126;
inline constexpr int private_array_number = 127;

enum class Fault : std::uint8_t {
  index,
  matrix,  ///< a LinalgError; the index is the matrix's number plus 1
  solver,  ///< a LinalgError; the index is a `SolverFault`, and its account replaces `{}`
};

/// Why an iterative solve failed, as the index of a fault. From the bottom it holds a bit that is
/// always set, the cause (2 bits), the residual's logarithm (15) and the saturated iterations (20).
struct SolverFault {
  enum Cause : std::uint8_t { iteration_limit, breakdown, rounding, not_finite };

  static constexpr int cause_shift = 1, residual_shift = 3, iterations_shift = 18;
  /// The residual is stored as `steps_per_octave * log2(residual) + residual_bias`.
  static constexpr int steps_per_octave = 128, residual_bias = 1 << 14;
  static constexpr int max_iterations = (1 << 20) - 1;
};

/// Interns a label, and returns the number, from 1, that a kernel stores in its faults.
/// `paths` has the `KernelArgument::path` of each array, if they are not simply counted.
std::uint64_t label_number(const std::string& label, Fault kind = Fault::index,
                           std::span<const std::uint64_t> paths = {});
/// Such as "member 2 of argument 1". `number` counts from 0, and serves if the path is 0.
std::string argument_name(std::uint64_t path, std::size_t number);
[[noreturn]] WEFT_FOR_PARTS void throw_fault(std::uint64_t fault);

/// A `print` statement. Its text stays on the host. A kernel writes the format's number, and then a
/// word for each value: an integer's 64 bits, or those of a double for each floating part.
struct PrintFormat {
  std::string text;
  std::vector<Type> types;

  auto operator<=>(const PrintFormat&) const = default;
};

/// Interns a format, numbered from 1. Throws TraceError if the text does not match the types.
std::uint64_t format_number(const PrintFormat& format);
/// Formats the lines in `words`, up to the first format number that is 0.
std::string printed_text(std::span<const std::uint64_t> words);

}  // namespace weft::detail
