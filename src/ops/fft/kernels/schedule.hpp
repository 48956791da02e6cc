// The steps of a Fourier transform, by Weft's own kernel or by a library.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// Whether the transform can go straight from the one buffer to the other. Dense ones always do.
bool suits(const node::Fourier& fourier, const BufferRef& source, const BufferRef& result);
bool suits(const node::LibraryFourier& fourier, const BufferRef& source, const BufferRef& result);

void schedule_fourier(const node::Fourier& fourier, const BufferRef& source,
                      const BufferRef& result, const Target& target, Plan& plan);
void schedule_fourier(const node::LibraryFourier& fourier, const BufferRef& source,
                      const BufferRef& result, const Target& target, Plan& plan);

}  // namespace weft::detail
