// The description of a Fourier transform that the planner and the FFT libraries share.
#pragma once

#include "weft/core/element_type.hpp"
#include "weft/core/fourier_kind.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// The number of bins in the spectrum of real samples. The omitted bins are their conjugates.
constexpr std::int64_t bins_of(std::int64_t samples) { return samples / 2 + 1; }

/// A transform of dense data of the shape `(outer, lengths..., inner)`, as a library plans it. A
/// real transform halves the last of the lengths, and has an `inner` of 1.
struct LibraryFft {
  FourierKind kind;
  Type real;
  Shape lengths;  ///< one to three
  std::int64_t outer;
  std::int64_t inner;
};

/// What a device's FFT library can do, which decides how a transform is passed to it.
struct FftCapabilities {
  /// Whether it takes several axes at once. If not, it gets dense rows that threads can share.
  bool takes_blocks;
  /// Whether it leaves its input unchanged. No library does so for an inverse real transform.
  bool preserves_source;
};

}  // namespace weft::detail
