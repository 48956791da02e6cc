// What the standard library's templates mean for a Val: limits, constants and complex numbers.
#pragma once

#include <limits>
#include <numbers>

#include "weft/detail/val_base.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// The limits of `T`, whose functions give a `Number`. Without a specialisation each would give 0.
template <class Number, class T>
class LimitsAs : public std::numeric_limits<T> {
  using Limits = std::numeric_limits<T>;

 public:
  static Number min() { return Limits::min(); }
  static Number max() { return Limits::max(); }
  static Number lowest() { return Limits::lowest(); }
  static Number epsilon() { return Limits::epsilon(); }
  static Number round_error() { return Limits::round_error(); }
  static Number infinity() { return Limits::infinity(); }
  static Number denorm_min() { return Limits::denorm_min(); }
  // NOLINTBEGIN(readability-identifier-naming)
  static Number quiet_NaN() { return Limits::quiet_NaN(); }
  static Number signaling_NaN() { return Limits::signaling_NaN(); }
  // NOLINTEND(readability-identifier-naming)
};

}  // namespace weft::detail

template <class T>
class std::numeric_limits<weft::Val<T>> : public weft::detail::LimitsAs<weft::Val<T>, T> {};
template <class T, bool Writable>
class std::numeric_limits<weft::detail::Accessed<T, Writable>>
    : public std::numeric_limits<weft::Val<T>> {};
template <class T>
class std::numeric_limits<weft::Tracked<T>> : public weft::detail::LimitsAs<weft::Tracked<T>, T> {};

// A constant is a plain number, since a Val exists only while something is recorded.
namespace std::numbers {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_CONSTANT(name) \
  template <class T>        \
  inline constexpr T name<weft::Val<T>> = name<T>;
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
WEFT_CONSTANT(e_v)  WEFT_CONSTANT(log2e_v)  WEFT_CONSTANT(log10e_v)  WEFT_CONSTANT(ln2_v)  WEFT_CONSTANT(ln10_v)
WEFT_CONSTANT(pi_v)  WEFT_CONSTANT(inv_pi_v)  WEFT_CONSTANT(inv_sqrtpi_v)  WEFT_CONSTANT(egamma_v)
WEFT_CONSTANT(sqrt2_v)  WEFT_CONSTANT(sqrt3_v)  WEFT_CONSTANT(inv_sqrt3_v)  WEFT_CONSTANT(phi_v)
// clang-format on
#undef WEFT_CONSTANT
}  // namespace std::numbers

// These allow `auto [x, y, z] = a` for a Val of a std::array.
template <class T, std::size_t Count>
struct std::tuple_size<weft::Val<std::array<T, Count>>> : std::tuple_size<std::array<T, Count>> {};
template <std::size_t Index, class T, std::size_t Count>
struct std::tuple_element<Index, weft::Val<std::array<T, Count>>> {
  using type = weft::detail::Lifted<T>;
};

/// What `std::complex<T>` becomes in a template whose `T` is a Val. It is one variable, as a
/// `Val<std::complex<T>>` is. That derives from it, so that such templates accept it too.
template <class T>
class std::complex<weft::Val<T>> : public weft::detail::val_bases::Variable<std::complex<T>> {
  using Plain = std::complex<T>;
  using Variable = weft::detail::val_bases::Variable<Plain>;

 public:
  using value_type = weft::Val<T>;

  complex() : complex(false) {}
  complex(const complex& other) : Variable(weft::detail::current<Plain>(other)) {}
  complex(const value_type& re, const value_type& im)
      : Variable(weft::detail::joined<Plain>(re, im)) {}
  template <weft::detail::BecomesWithoutCast<Plain> V>
  complex(const V& value) : Variable(weft::detail::current<Plain>(value)) {}
  template <weft::detail::NarrowsTo<Plain> V>
  explicit complex(const V& value) : Variable(weft::detail::current<Plain>(value)) {}
  ~complex() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it records a store of the same value
  complex& operator=(const complex& other) & {
    this->record_store(other);
    return *this;
  }
  template <weft::detail::TracedOrPlain V>
  complex& operator=(const V& value) & {
    this->record_store(value);
    return *this;
  }

  value_type real() const { return part(weft::detail::Op::real); }
  value_type imag() const { return part(weft::detail::Op::imag); }
  void real(const value_type& value) & { *this = complex(value, imag()); }
  void imag(const value_type& value) & { *this = complex(real(), value); }

  /// In libstdc++, `std::abs`, `std::exp` and the like begin by calling this.
  Plain __rep() const {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
    static_assert(sizeof(T) == 0,
                  "weft: this function needs a plain number. Call Weft's own: abs(z), not "
                  "std::abs(z)");
    return {};
  }

 protected:
  complex(weft::detail::Internals tag, const weft::detail::Location& location)
      : Variable(tag, location) {}

 private:
  friend struct weft::detail::Internals;

  value_type part(weft::detail::Op op) const {
    return weft::detail::make_val<T>(
        weft::detail::operate(op, weft::detail::current<Plain>(*this)));
  }
};
#pragma GCC visibility pop
