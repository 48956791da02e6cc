// The two 16-bit floating-point types. On the host they store a value and compute as float.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

std::uint16_t round_to_half(double value, int fraction_bits) noexcept;
float widen_half(std::uint16_t bits, int fraction_bits) noexcept;

template <int FractionBits>
class Half {
 public:
  Half() = default;
  /// Rounds to the nearest value, ties to even.
  template <class T>
  requires std::is_arithmetic_v<T> Half(T value)
  noexcept : bits_(round_to_half(static_cast<double>(value), FractionBits)) {}
  operator float() const noexcept { return widen_half(bits_, FractionBits); }

  /// Takes the low 16 bits as the representation, with no conversion.
  static constexpr Half from_bits(unsigned bits) noexcept {
    Half result{};
    result.bits_ = static_cast<std::uint16_t>(bits);
    return result;
  }
  constexpr std::uint16_t bits() const noexcept { return bits_; }

 private:
  std::uint16_t bits_;
};

}  // namespace detail

/// IEEE binary16.
using float16 = detail::Half<10>;
/// The upper 16 bits of a float: the same range, with less precision.
using bfloat16 = detail::Half<7>;

}  // namespace weft

template <int FractionBits>
class std::numeric_limits<weft::detail::Half<FractionBits>> {
  using Half = weft::detail::Half<FractionBits>;
  static constexpr unsigned bias = (1U << (14 - FractionBits)) - 1;
  static constexpr unsigned infinite = (2 * bias + 1) << FractionBits;

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool has_infinity = true;
  static constexpr bool has_quiet_NaN = true;
  static constexpr int radix = 2;
  static constexpr int digits = FractionBits + 1;
  static constexpr Half min() noexcept { return Half::from_bits(1U << FractionBits); }
  static constexpr Half max() noexcept { return Half::from_bits(infinite - 1); }
  static constexpr Half lowest() noexcept { return Half::from_bits(0x8000U | (infinite - 1)); }
  static constexpr Half denorm_min() noexcept { return Half::from_bits(1); }
  static constexpr Half infinity() noexcept { return Half::from_bits(infinite); }
  static constexpr Half epsilon() noexcept {
    return Half::from_bits((bias - FractionBits) << FractionBits);
  }
  static constexpr Half quiet_NaN() noexcept {  // NOLINT(readability-identifier-naming)
    return Half::from_bits(infinite | (1U << (FractionBits - 1)));
  }
};
#pragma GCC visibility pop
