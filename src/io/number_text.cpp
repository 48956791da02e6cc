// Elements as text.
#include "io/number_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr int shown_digits = 8;

template <class T>
T element_at(const std::byte* elements, std::size_t index) {
  T value;
  std::memcpy(&value, elements + index * sizeof value, sizeof value);
  return value;
}

double rounded_to(Type type, double value) {
  if (type == Type::f16) return float16(value);
  if (type == Type::bf16) return bfloat16(value);
  return type == Type::f32 ? static_cast<float>(value) : value;
}

/// A finite number's text, split at its decimal point and its `e`.
struct Digits {
  std::string whole;
  std::string fraction;
  int exponent = 0;
};

Digits digits_of(const std::string& word) {
  const std::size_t e = std::min(word.find('e'), word.size());
  const std::size_t point = std::min(word.find('.'), e);
  std::string fraction = word.substr(std::min(point + 1, e), e - std::min(point + 1, e));
  fraction.erase(fraction.find_last_not_of('0') + 1);
  return {word.substr(0, point), fraction, e < word.size() ? std::stoi(word.substr(e + 1)) : 0};
}

/// The double nearest to the shortest decimal that reads back as `value` in `type`.
double shortest(double value, Type type) {
  const auto read = [](const std::string& word) {
    double number = 0;
    std::from_chars(word.data(), word.data() + word.size(), number);
    return number;
  };
  if (type == Type::f64) return value;
  if (type == Type::f32) return read(text("{}", static_cast<float>(value)));
  for (int digits = 0;; ++digits) {
    const double candidate = read(text("{:.{}e}", value, digits));
    if (rounded_to(type, candidate) == value) return candidate;
  }
}

/// The shortest digits, or the exact value rounded to `max_decimals` if that is shorter.
Digits digits_of(double value, Type type, bool scientific, std::size_t max_decimals) {
  std::array<char, 400> buffer{};
  const auto notation = scientific ? std::chars_format::scientific : std::chars_format::fixed;
  Digits digits = digits_of(std::string(
      buffer.begin(),
      std::to_chars(buffer.begin(), buffer.end(), shortest(value, type), notation).ptr));
  if (!scientific && value == std::trunc(value) && max_decimals <= shown_digits)
    return digits_of(text("{:.0f}", value));
  if (digits.fraction.size() <= max_decimals) return digits;
  return digits_of(scientific ? text("{:.{}e}", value, max_decimals)
                              : text("{:.{}f}", value, max_decimals));
}

std::string special_word(double value, bool with_sign) {
  return text("{}{}", value < 0 ? "-" : with_sign ? "+" : "", std::isnan(value) ? "nan" : "inf");
}

/// Numbers from here up are written with an exponent.
double positional_limit(Type type, double for_double) {
  if (type == Type::f64) return for_double;
  return type == Type::f32 ? 1e6 : 1e3;
}

bool needs_exponents(const std::vector<double>& values, Type type) {
  double smallest = INFINITY;
  double largest = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min(smallest, std::fabs(value));
    largest = std::max(largest, std::fabs(value));
  }
  return largest > 0 &&
         (largest >= positional_limit(type, 1e8) || smallest < rounded_to(type, 1e-4) ||
          rounded_to(type, largest / smallest) > 1000);
}

void align_right(std::vector<std::string>& words) {
  std::size_t width = 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

std::vector<std::string> floating_words(const std::vector<double>& values, Type type,
                                        bool with_sign) {
  const bool scientific = needs_exponents(values, type);
  std::vector<Digits> all;
  std::size_t decimals = 0;
  std::size_t exponent_digits = 2;
  for (const double value : values) {
    all.push_back(std::isfinite(value) ? digits_of(value, type, scientific, shown_digits)
                                       : Digits{});
    decimals = std::max(decimals, all.back().fraction.size());
    if (std::abs(all.back().exponent) >= 100) exponent_digits = 3;
  }
  std::vector<std::string> words;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) {
      words.push_back(special_word(values[i], with_sign));
      continue;
    }
    // In scientific notation every number shows all the decimals, with exact digits and not zeros.
    const bool is_short = scientific && all[i].fraction.size() < decimals;
    const Digits digits = is_short ? digits_of(text("{:.{}e}", values[i], decimals)) : all[i];
    std::string word = text("{}{}.{}", with_sign && !std::signbit(values[i]) ? "+" : "",
                            digits.whole, digits.fraction);
    word.append(decimals - digits.fraction.size(), scientific ? '0' : ' ');
    words.push_back(scientific ? text("{}e{:+0{}}", word, digits.exponent, exponent_digits + 1)
                               : word);
  }
  align_right(words);
  return words;
}

std::string floating_word(double value, Type type, bool with_sign, bool with_point) {
  if (!std::isfinite(value)) return special_word(value, with_sign);
  const bool scientific =
      value != 0 && (std::fabs(value) >= positional_limit(type, 1e16) || std::fabs(value) < 1e-4);
  Digits digits = digits_of(value, type, scientific, SIZE_MAX);
  if (digits.fraction.empty() && with_point && !scientific) digits.fraction = "0";
  return text("{}{}{}{}{}", with_sign && !std::signbit(value) ? "+" : "", digits.whole,
              digits.fraction.empty() ? "" : ".", digits.fraction,
              scientific ? text("e{:+03}", digits.exponent) : "");
}

/// The values of a floating type, or the real (`first` is 0) or imaginary parts of a complex one.
std::vector<double> part_values(Type type, const std::byte* elements, std::size_t count,
                                std::size_t first) {
  std::vector<double> values(count);
  with_native(real_type(type), [&]<class T>(T /*zero*/) {
    if constexpr (!is_complex_number<T>) {
      for (std::size_t i = 0; i < count; ++i)
        values[i] =
            static_cast<double>(element_at<T>(elements, is_complex(type) ? 2 * i + first : i));
    }
  });
  return values;
}

std::string exact_word(Type type, const std::byte* elements, std::size_t index) {
  if (type == Type::b8) return element_at<bool>(elements, index) ? "True" : "False";
  return with_native(type, [&]<class T>(T /*zero*/) {
    if constexpr (std::is_integral_v<T>) return std::to_string(+element_at<T>(elements, index));
    else return std::string();
  });
}

}  // namespace

std::vector<std::string> element_words(Type type, const std::byte* elements, std::size_t count) {
  if (kind_of(type) < Kind::floating) {
    std::vector<std::string> words(count);
    for (std::size_t i = 0; i < count; ++i)
      words[i] = text("{:>{}}", exact_word(type, elements, i), type == Type::b8 ? 5 : 1);
    align_right(words);
    return words;
  }
  std::vector<std::string> words =
      floating_words(part_values(type, elements, count, 0), real_type(type), false);
  if (!is_complex(type)) return words;
  const std::vector<std::string> imaginary =
      floating_words(part_values(type, elements, count, 1), real_type(type), true);
  for (std::size_t i = 0; i < count; ++i) {
    words[i] += imaginary[i];
    words[i].insert(words[i].find_last_not_of(' ') + 1, "j");
  }
  return words;
}

std::string scalar_word(Type type, const std::byte* element) {
  if (kind_of(type) < Kind::floating) return exact_word(type, element, 0);
  const double real = part_values(type, element, 1, 0)[0];
  if (!is_complex(type)) return floating_word(real, type, false, true);
  const double imaginary = part_values(type, element, 1, 1)[0];
  if (real == 0 && !std::signbit(real))
    return floating_word(imaginary, real_type(type), false, false) + "j";
  return text("({}{}j)", floating_word(real, real_type(type), false, false),
              floating_word(imaginary, real_type(type), true, false));
}

}  // namespace weft::detail
