// Converts, compares and prints attributes.
#include "weft/attribute.hpp"

#include <cmath>
#include <cstring>
#include <ostream>

#include "io/number_text.hpp"
#include "support/text.hpp"

namespace weft {
namespace detail {
namespace {

/// Holds a number of any type exactly.
using AnyNumber = std::complex<long double>;

AnyNumber any_number(Type type, const void* element) {
  return with_native(type, [&]<class T>(T number) -> AnyNumber {
    std::memcpy(static_cast<void*>(&number), element, sizeof(T));
    if constexpr (is_complex_number<T>) return {number.real(), number.imag()};
    else if constexpr (std::is_integral_v<T>) return static_cast<long double>(number);
    else return static_cast<double>(number);
  });
}

AnyNumber any_number(const AttributeValue& value, std::size_t index) {
  return any_number(value.type, &value.bytes[index * size_of(value.type)]);
}

bool same_number(const AnyNumber& a, const AnyNumber& b) {
  const auto same = [](long double x, long double y) {
    return x == y || (std::isnan(x) && std::isnan(y));
  };
  return same(a.real(), b.real()) && same(a.imag(), b.imag());
}

/// The bytes of a number of `type` that is near `number`, or of 0 if that is out of its range.
std::string bytes_near(const AnyNumber& number, Type type) {
  return with_native(type, [&]<class T>(T near) {
    const long double real = number.real();
    if constexpr (is_complex_number<T>) near = T(number);
    else if constexpr (!std::is_integral_v<T>) near = T(static_cast<double>(real));
    else if (real >= std::numeric_limits<T>::min() && real <= std::numeric_limits<T>::max())
      near = static_cast<T>(real);
    return std::string(reinterpret_cast<const char*>(&near), sizeof(T));
  });
}

std::size_t item_count(const AttributeValue& value) {
  return value.is_text ? value.texts.size() : value.bytes.size() / size_of(value.type);
}

std::string item_word(const AttributeValue& value, std::size_t index) {
  if (value.is_text) return value.texts[index];
  const auto* const elements = reinterpret_cast<const std::byte*>(value.bytes.data());
  return scalar_word(value.type, elements + index * size_of(value.type));
}

void check_items(const AttributeValue& value, bool as_text, bool only_one) {
  const std::size_t count = item_count(value);
  const char* const held = value.is_text ? "std::string" : name_of(value.type);
  if (count > 0 && value.is_text != as_text) {
    throw IoError(text("cannot read {} as {}. Read it as {}.", value.label,
                       as_text ? "text: it holds numbers" : "numbers: it holds text", held));
  }
  if (only_one && count != 1) {
    throw IoError(text("cannot read {} as one value: it holds {}. Read it as a std::vector of {}.",
                       value.label, count, held));
  }
}

}  // namespace

std::string attribute_numbers(const AttributeValue& value, Type type, bool only_one) {
  check_items(value, false, only_one);
  std::string numbers;
  for (std::size_t i = 0; i < item_count(value); ++i) {
    const std::string converted = bytes_near(any_number(value, i), type);
    if (!same_number(any_number(type, converted.data()), any_number(value, i))) {
      throw IoError(text("cannot read {} as {}: that would change its value {}. Read it as {}.",
                         value.label, name_of(type), item_word(value, i), name_of(value.type)));
    }
    numbers += converted;
  }
  return numbers;
}

std::vector<std::string> attribute_texts(const AttributeValue& value, bool only_one) {
  check_items(value, true, only_one);
  return value.texts;
}

Attribute find_attribute(const Attributes& attributes, const std::string& key,
                         const std::string& owner) {
  if (const auto found = attributes.find(key); found != attributes.end()) return found->second;
  std::vector<std::string> keys;
  for (const auto& [other, value] : attributes) {
    if (keys.size() < 10) keys.push_back(excerpt(other));
  }
  if (keys.size() < attributes.size()) keys.emplace_back("...");
  throw IoError(text("{} has no attribute {}. It has {}.", owner, excerpt(key),
                     keys.empty() ? "none" : join(keys, ", ")));
}

}  // namespace detail

std::size_t Attribute::size() const { return detail::item_count(state_); }

bool Attribute::operator==(const Attribute& other) const {
  if (size() != other.size() || state_.texts != other.state_.texts) return false;
  for (std::size_t i = 0; !is_text() && i < size(); ++i) {
    if (!detail::same_number(detail::any_number(state_, i), detail::any_number(other.state_, i)))
      return false;
  }
  return true;
}

std::ostream& operator<<(std::ostream& stream, const Attribute& attribute) {
  const detail::AttributeValue& value = detail::Internals::state(attribute);
  std::vector<std::string> words(attribute.size());
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = detail::item_word(value, i);
  const std::string joined = detail::join(words, ", ");
  return stream << (value.is_list ? "[" + joined + "]" : joined);
}

}  // namespace weft
