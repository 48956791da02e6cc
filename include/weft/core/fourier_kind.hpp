// The kinds of Fourier transform, and their scalings.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace weft {
namespace fft {

/// Which direction of the transform divides by the number of points, as in NumPy. With `ortho`,
/// both divide by its square root.
enum class Norm : std::uint8_t { backward, ortho, forward };

}  // namespace fft

namespace detail {

/// Each transform is followed by its inverse; `inverse_of` relies on that.
enum class FourierKind : std::uint8_t { fft, ifft, rfft, irfft };

constexpr bool is_real(FourierKind kind) { return kind >= FourierKind::rfft; }
constexpr bool is_inverse(FourierKind kind) { return static_cast<int>(kind) % 2 == 1; }
constexpr FourierKind inverse_of(FourierKind kind) {
  return static_cast<FourierKind>(static_cast<int>(kind) ^ 1);
}

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
