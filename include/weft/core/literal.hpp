// A C++ scalar of any type, held until an operation decides which element type it takes.
#pragma once

#include <cstddef>

#include "weft/core/element_type.hpp"
#include "weft/core/small_vector.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// The bytes of one element of any type.
using Bits = SmallVector<std::byte, 16>;

class Literal {
 public:
  Literal() = default;
  template <Scalar T>
  Literal(T value) : type_(nearest_type<T>()) {
    if constexpr (is_complex_number<T>) {
      real_ = static_cast<double>(value.real());
      imaginary_ = static_cast<double>(value.imag());
    } else {
      real_ = static_cast<double>(value);
      if constexpr (std::is_integral_v<T>) integer_ = static_cast<std::uint64_t>(+value);
    }
  }

  Type type() const { return type_; }
  bool equals(double value) const { return real_ == value && imaginary_ == 0; }
  /// False for an integer outside the range of an integer `type`.
  bool fits(Type type) const;
  /// Converts the value to an element of `type`. If it does not fit, throws an error that names
  /// `operation`. `false` converts to the zero of every type, including structs.
  Bits as(Type type, const char* operation) const;

 private:
  Type type_ = Type::b8;
  std::uint64_t integer_ = 0;
  double real_ = 0;
  double imaginary_ = 0;
};

/// The highest or lowest value of a real type, which is an infinity for a floating type.
Literal extreme_value(Type type, bool highest);

}  // namespace weft::detail
#pragma GCC visibility pop
