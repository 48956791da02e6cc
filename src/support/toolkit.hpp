// The libraries of CUDA and ROCm. A process takes all of a vendor's from one major version, as they
// call each other, and a driver may be too old for the newest that is installed.
#pragma once

#include <optional>

#include "support/shared_library.hpp"

namespace weft::detail {

enum class ToolkitPart { runtime, compiler, blas, solver, fft };

/// Throws Unsupported if the chosen version lacks it.
SharedLibrary toolkit_library(Vendor vendor, ToolkitPart part);

/// The chosen major version of CUDA, if it has any.
std::optional<int> cuda_major_version();

}  // namespace weft::detail
