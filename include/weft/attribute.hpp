// The attributes of HDF5 and NetCDF files: small named values, such as units, kept beside arrays.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/error.hpp"
#include "weft/detail/operand.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

struct AttributeValue {
  Type type = Type::u8;
  bool is_text = false;
  /// False for a single number or text.
  bool is_list = false;
  /// The numbers, as `type` lies in memory.
  std::string bytes{};
  std::vector<std::string> texts{};
  /// For messages, such as `the attribute "units" of "u" in "run.h5"`.
  std::string label = "an attribute";
};

/// The numbers converted to `type`. These throw IoError if a value would change, or, given
/// `only_one`, if there are more or fewer.
std::string attribute_numbers(const AttributeValue& value, Type type, bool only_one);
std::vector<std::string> attribute_texts(const AttributeValue& value, bool only_one);

template <class T>
concept AttributeText = std::is_convertible_v<const T&, std::string_view>;
template <class T>
concept AttributeItem = Numeric<T> || AttributeText<T>;
template <class T>
concept AttributeList =
    !AttributeText<T> && AttributeItem<typename T::value_type> && requires(const T& list) {
  list.begin() != list.end();
};

}  // namespace detail

/// A number, a text, or a list of either. Numbers keep their type.
class Attribute {
 public:
  /// An empty list.
  Attribute() { state_.is_list = true; }
  template <detail::AttributeItem T>
  Attribute(const T& value) {
    start<T>(false);
    add(value);
  }
  template <detail::AttributeList List>
  Attribute(const List& list) {
    start<typename List::value_type>(true);
    for (const auto& value : list) add<typename List::value_type>(value);
  }
  template <detail::AttributeItem T>
  Attribute(std::initializer_list<T> list) : Attribute(std::vector<T>(list)) {}

  bool is_text() const { return state_.is_text; }
  /// How many numbers or texts it holds.
  std::size_t size() const;

  /// `T` is a number, `std::string`, or a `std::vector` of either. A single value and a list of one
  /// convert to each other. Throws IoError if a value would change.
  template <class T>
  T as() const {
    if constexpr (std::is_same_v<T, std::string>) {
      return detail::attribute_texts(state_, true)[0];
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return detail::attribute_texts(state_, false);
    } else if constexpr (detail::Numeric<T>) {
      return number_at<T>(detail::attribute_numbers(state_, detail::type_of<T>, true), 0);
    } else {
      using Number = typename T::value_type;
      const std::string bytes = detail::attribute_numbers(state_, detail::type_of<Number>, false);
      T list;
      for (std::size_t at = 0; at < bytes.size(); at += sizeof(Number))
        list.push_back(number_at<Number>(bytes, at));
      return list;
    }
  }

  /// Compares the values, whatever their types.
  bool operator==(const Attribute& other) const;

 private:
  friend struct detail::Internals;
  Attribute(detail::Internals /*tag*/, detail::AttributeValue state) : state_(std::move(state)) {}

  template <class T>
  void start(bool is_list) {
    state_.is_list = is_list;
    if constexpr (detail::Numeric<T>) state_.type = detail::type_of<T>;
    else state_.is_text = true;
  }
  template <class T>
  void add(const T& value) {
    if constexpr (detail::Numeric<T>)
      state_.bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    else state_.texts.emplace_back(std::string_view(value));
  }
  template <class T>
  static T number_at(const std::string& bytes, std::size_t at) {
    T number{};
    bytes.copy(reinterpret_cast<char*>(&number), sizeof(T), at);
    return number;
  }

  detail::AttributeValue state_;
};

using Attributes = std::map<std::string, Attribute>;

/// A text is printed as it is, and a list as in `[1, 2]`.
std::ostream& operator<<(std::ostream& stream, const Attribute& attribute);

namespace detail {

/// Throws an IoError that lists the attributes if there is none of that name. `owner` is for that
/// message, as in `"u" in "run.h5"`.
Attribute find_attribute(const Attributes& attributes, const std::string& key,
                         const std::string& owner);

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
