// Conversions of single values on the host: 16-bit floats, and literals to elements.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/core/literal.hpp"

namespace weft::detail {

// Both work on the bits, so that they are quick and do not depend on the floating-point mode.
std::uint16_t round_to_half(double value, int fraction_bits) noexcept {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const auto wide = std::bit_cast<std::uint64_t>(value);
  const int own_exponent = static_cast<int>(wide >> 52 & 0x7ff) - 1023;
  int bits = (2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) {
    bits |= 1 << (fraction_bits - 1);
  } else if (own_exponent <= bias) {
    const int exponent = std::max(own_exponent, 1 - bias);
    const int shift = std::min(52 - fraction_bits + exponent - own_exponent, 63);
    constexpr std::uint64_t one = 1;
    const std::uint64_t significand = one << 52 | wide % (one << 52);
    // Just under half a unit, or exactly half if the result would be odd, rounds ties to even.
    const std::uint64_t half = (one << (shift - 1)) - 1 + (significand >> shift & 1);
    // Adding the significand carries its leading bit, and any rounding overflow, into the exponent.
    bits =
        ((exponent + bias - 1) << fraction_bits) + static_cast<int>((significand + half) >> shift);
  }
  return static_cast<std::uint16_t>(std::signbit(value) ? bits | 0x8000 : bits);
}

float widen_half(std::uint16_t bits, int fraction_bits) noexcept {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  float magnitude =
      std::bit_cast<float>((exponent - bias + 127) << 23 | fraction << (23 - fraction_bits));
  if (exponent > 2 * bias) magnitude = fraction == 0 ? INFINITY : NAN;
  // A subnormal float16 is a normal float, while a subnormal bfloat16 is a subnormal one.
  if (exponent == 0 && fraction_bits == 10) magnitude = static_cast<float>(fraction) * 0x1p-24F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Literal extreme_value(Type type, bool highest) {
  if (kind_of(type) == Kind::floating)
    return std::numeric_limits<double>::infinity() * (highest ? 1 : -1);
  return with_native(type, [&]<class T>(T /*zero*/) {
    return Literal(highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest());
  });
}

bool Literal::fits(Type type) const {
  if (kind_of(type) != Kind::integer) return true;
  const int bits = 8 * size_of(type) - (is_signed(type) ? 1 : 0);
  if (real_ < 0 && !is_signed(type)) return false;
  return bits == 64 || (real_ < 0 ? ~integer_ : integer_) >> bits == 0;
}

Bits Literal::as(Type type, const char* operation) const {
  const DefaultFloatMode float_mode;
  Bits bits;
  bits.resize(size_of(type));
  if (is_record(type)) return bits;
  const bool exact = kind_of(type_) <= Kind::integer;
  const auto with_sign = static_cast<std::int64_t>(integer_);
  if (type != Type::b8 && kind_of(type_) > kind_of(type)) {
    throw Error(
        text("{}: a {} scalar cannot be stored as {}.", operation, name_of(type_), name_of(type)));
  }
  if (!fits(type)) {
    throw Error(text(
        "{}: the scalar {} is outside the range of {}. Cast the array to a wider type.", operation,
        real_ < 0 ? std::to_string(with_sign) : std::to_string(integer_), name_of(type)));
  }
  with_native(type, [&]<class T>(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = !equals(0);
    } else if constexpr (is_complex_number<T>) {
      value = T(std::complex<double>(real_, imaginary_));
    } else if (exact) {
      value = real_ < 0 ? static_cast<T>(with_sign) : static_cast<T>(integer_);
    } else {
      value = static_cast<T>(real_);
    }

    std::memcpy(bits.data(), &value, sizeof value);
  });
  return bits;
}

}  // namespace weft::detail
