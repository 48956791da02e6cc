// Finds the libraries of CUDA and ROCm. All of a vendor's libraries come from one major version,
// because they call each other, and the driver may be too old for the newest one installed.
#pragma once

#include <optional>

#include "support/shared_library.hpp"

namespace weft::detail {

enum class ToolkitPart { runtime, compiler, blas, solver, fft };

/// Throws Unsupported if the chosen version lacks the library.
SharedLibrary toolkit_library(Vendor vendor, ToolkitPart part);

/// The chosen major version of CUDA, or nothing if none was found.
std::optional<int> cuda_major_version();

}  // namespace weft::detail
