// Decodes the faults and printed lines that kernels report.
#include "core/reports.hpp"

#include <bit>
#include <cmath>
#include <map>
#include <optional>

#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Numbers up to `Capacity` distinct values, from 1.
template <class T, std::size_t Capacity>
class Numbering {
 public:
  static Numbering& instance() {
    return immortal([] { return new Numbering; });
  }

  std::optional<std::uint64_t> number_of(const T& value) {
    const std::lock_guard lock(mutex_);
    if (values_.size() == Capacity && !numbers_.contains(value)) return std::nullopt;
    const auto [entry, is_new] = numbers_.try_emplace(value, values_.size() + 1);
    if (is_new) values_.push_back(&entry->first);
    return entry->second;
  }

  const T* find(std::uint64_t number) {
    const std::lock_guard lock(mutex_);
    return number - 1 < values_.size() ? values_[number - 1] : nullptr;
  }

 private:
  Mutex mutex_;
  std::map<T, std::uint64_t> numbers_;
  std::vector<const T*> values_;
};

struct Label {
  std::string text;
  Fault kind;
  std::vector<std::uint64_t> paths;

  auto operator<=>(const Label&) const = default;
};

/// A label has 12 bits. 0 is unused, and the last number is for all labels that do not fit.
constexpr std::size_t max_labels = 4094;
using Labels = Numbering<Label, max_labels>;
using Formats = Numbering<PrintFormat, 65536>;

/// Formats one value, and removes its words from the front of `words`.
std::string value_text(const std::string& field, Type type, std::span<const std::uint64_t>& words) {
  const auto show = [&](auto value) { return format_text(field, fmt::make_format_args(value)); };
  if (is_complex(type)) {
    const std::string real = value_text(field, real_type(type), words);
    return text("({}, {})", real, value_text(field, real_type(type), words));
  }
  const std::uint64_t word = words[0];
  words = words.subspan(1);
  if (type == Type::b8) return show(word != 0);
  if (kind_of(type) == Kind::integer)
    return is_signed(type) ? show(static_cast<std::int64_t>(word)) : show(word);
  return type == Type::f64 ? show(std::bit_cast<double>(word))
                           : show(static_cast<float>(std::bit_cast<double>(word)));
}

std::string line_of(const PrintFormat& format, std::span<const std::uint64_t>& words) {
  std::string line;
  std::size_t used = 0;
  for (std::string_view rest = format.text; !rest.empty();) {
    std::size_t length = 1;
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      line += rest[0];
      length = 2;
    } else if (rest[0] != '{') {
      line += rest[0];
    } else {
      length = rest.find('}') + 1;
      if (length == 0 || used == format.types.size())
        throw Error("it has too many fields, or an unclosed one");
      line += value_text(std::string(rest.substr(0, length)), format.types[used++], words);
    }
    rest.remove_prefix(length);
  }
  if (used != format.types.size()) throw Error("it has too few fields");
  return line.ends_with('\n') ? line : line + '\n';
}

std::string account_of_solve(std::int64_t fault) {
  using Word = SolverFault;
  const std::int64_t count = fault >> Word::iterations_shift;
  const std::string iterations =
      text("{}{} iteration{}", count == Word::max_iterations ? "over " : "", count,
           count == 1 ? "" : "s");
  const auto steps =
      static_cast<double>((fault >> Word::residual_shift) % (2 * Word::residual_bias));
  const std::string state =
      text("the relative residual is {:.1e} after {}",
           std::exp2((steps - Word::residual_bias) / Word::steps_per_octave), iterations);
  switch (fault >> Word::cause_shift & 3) {
    case Word::iteration_limit: return state + ". Raise max_iterations, or use a preconditioner";
    case Word::breakdown: return state + ", and the method has broken down or stagnated";
    case Word::rounding:
      return state + ", and rounding errors keep it there. Raise the tolerance, or the precision";
    default: return "the residual is NaN or infinite after " + iterations;
  }
}

}  // namespace

std::uint64_t label_number(const std::string& label, Fault kind,
                           std::span<const std::uint64_t> paths) {
  return Labels::instance()
      .number_of({label, kind, {paths.begin(), paths.end()}})
      .value_or(max_labels + 1);
}

std::string argument_name(std::uint64_t path, std::size_t number) {
  std::string name;
  for (; path > 255; path >>= 8) name += text("member {} of ", path & 255);
  return text("{}argument {}", name, path != 0 ? path : number + 1);
}

void throw_fault(std::uint64_t fault) {
  const auto* known = Labels::instance().find(fault >> fault_label_shift);
  const std::string* label = known != nullptr ? &known->text : nullptr;
  const std::uint64_t array = fault >> fault_array_shift & 127;
  const std::int64_t index =
      static_cast<std::int64_t>(fault << (64 - fault_axis_shift)) >> (64 - fault_axis_shift);
  const std::string number =
      text("{}{}", index, std::abs(index) == largest_fault_index ? " or beyond" : "");
  if (known != nullptr && known->kind == Fault::matrix)
    throw LinalgError(replace_all(known->text, "{}", std::to_string(index - 1)));
  if (known != nullptr && known->kind == Fault::solver)
    throw LinalgError(replace_all(known->text, "{}", account_of_solve(index)));
  if (array == message_array_number)
    throw IndexError(
        replace_all(label != nullptr ? *label : "index {} is outside an array.", "{}", number));
  const bool has_path = known != nullptr && array < known->paths.size();
  std::string what = argument_name(has_path ? known->paths[array] : 0, array) +
                     " (counted from 1, after the item)";
  if (array >= local_array_number)
    what = array == local_array_number ? "a local array" : "a private array";
  throw IndexError(text("{}: index {} is outside axis {} of {}.",
                        label != nullptr ? *label : "a kernel", number,
                        fault >> fault_axis_shift & 31, what));
}

std::uint64_t format_number(const PrintFormat& format) {
  const std::vector<std::uint64_t> zeros(2 * format.types.size());
  try {
    std::span<const std::uint64_t> words = zeros;
    line_of(format, words);
  } catch (const std::runtime_error& error) {
    throw TraceError(text("print: \"{}\" does not fit its {} values: {}.", format.text,
                          format.types.size(), error.what()));
  }
  if (const auto number = Formats::instance().number_of(format)) return *number;
  throw TraceError(
      "print: a process may use 65,536 different formats. Pass what changes as a value.");
}

std::string printed_text(std::span<const std::uint64_t> words) {
  std::string lines;
  while (const PrintFormat* format = words.empty() ? nullptr : Formats::instance().find(words[0])) {
    words = words.subspan(1);
    lines += line_of(*format, words);
  }
  return lines;
}

}  // namespace weft::detail
