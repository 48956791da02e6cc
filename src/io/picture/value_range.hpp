// The range of numbers in host memory, found by plain loops that need no compiled kernel.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "weft/core/element_type.hpp"

namespace weft::detail {

/// Numbers of one type, which need not be aligned.
struct HostNumbers {
  Type type;
  const std::byte* first;
  std::int64_t count;
  std::int64_t stride;  ///< in bytes
};

/// Calls `visit` on each number. An integer comes as a 64-bit one, and any other as a double, which
/// for a complex number is its magnitude.
template <class Visit>
void for_each_number(const HostNumbers& numbers, const Visit& visit) {
  with_native(numbers.type, [&]<class T>(T /*zero*/) {
    for (std::int64_t i = 0; i < numbers.count; ++i) {
      std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> x;
      std::memcpy(&x, numbers.first + i * numbers.stride, sizeof x);
      if constexpr (std::is_same_v<T, bool>) visit(std::int64_t{x != 0});
      else if constexpr (std::is_same_v<T, std::uint64_t>) visit(x);
      else if constexpr (std::is_integral_v<T>) visit(std::int64_t{x});
      else if constexpr (!is_complex_number<T>) visit(static_cast<double>(x));
      else if (std::isnan(x.real()) || std::isnan(x.imag())) visit(double{NAN});
      else visit(std::abs(std::complex<double>(x)));
    }
  });
}

/// Both ends are included. A long double holds any 64-bit integer, and any difference of doubles.
struct ValueRange {
  long double low = std::numeric_limits<long double>::infinity();
  long double high = -std::numeric_limits<long double>::infinity();

  bool empty() const { return low > high; }
};

struct NumberSummary {
  void add(const HostNumbers& numbers);

  ValueRange finite;
  std::int64_t nans = 0, infinities = 0;
};

}  // namespace weft::detail
