// What the compiler and the libraries both need to know of a Fourier transform.
#pragma once

#include "weft/core/element_type.hpp"
#include "weft/core/fourier_kind.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// The spectrum of so many real samples has this many bins; the rest are their conjugates.
constexpr std::int64_t bins_of(std::int64_t samples) { return samples / 2 + 1; }

/// What a library's plan is made for: dense data of the shape `(outer, lengths..., inner)`. A real
/// transform halves the last of the lengths, and has an `inner` of 1.
struct LibraryFft {
  FourierKind kind;
  Type real;
  Shape lengths;  ///< one to three
  std::int64_t outer;
  std::int64_t inner;
};

/// What a device's FFT library is best given.
struct FftHabits {
  /// Otherwise it gets one axis at a time, as dense rows, which threads can share out.
  bool takes_blocks;
  /// Whether the source outlasts each transform but the inverse real one, which none spares.
  bool preserves_source;
};

}  // namespace weft::detail
