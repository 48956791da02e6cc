// The steps of a Fourier transform, by Weft's own kernel or by a library.
#pragma once

#include "schedule/lowering.hpp"

namespace weft::detail {

/// Whether the transform can go straight from the one home to the other. Dense ones always do.
bool suits(const node::Fourier& fourier, const Home& source, const Home& result);
bool suits(const node::LibraryFourier& fourier, const Home& source, const Home& result);

void schedule_fourier(const node::Fourier& fourier, const Home& source, const Home& result,
                      const Target& target, Plan& plan);
void schedule_fourier(const node::LibraryFourier& fourier, const Home& source, const Home& result,
                      const Target& target, Plan& plan);

}  // namespace weft::detail
