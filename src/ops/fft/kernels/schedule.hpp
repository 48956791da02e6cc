// The steps of a Fourier transform, by Weft's own kernel or by a library.
#pragma once

#include "loops/lowering.hpp"
#include "ops/fft/fourier.hpp"

namespace weft::detail {

/// Weft's own kernel takes a transform along one axis, if the other axes merge into at most two.
/// Those of dense arrays always do.
bool has_few_batch_axes(const Transform& transform, const Layout& source, const Layout& result);
void schedule_fourier(const Transform& transform, const BufferRef& source, const BufferRef& result,
                      const Target& target, Plan& plan);

/// An unscaled transform over one to three neighbouring axes. If other axes follow them, it is
/// complex, and any axes that precede them have extent 1.
struct LibraryTransform {
  FourierKind kind;
  int first_axis;
  int axes;
  std::int64_t length;    ///< of the last of the axes, in samples
  bool preserves_source;  ///< see `FftCapabilities`
};
/// Both buffers are dense and aligned.
void schedule_fourier(const LibraryTransform& transform, const BufferRef& source,
                      const BufferRef& result, const Target& target, Plan& plan);

}  // namespace weft::detail
