// Kernel IR to loaded modules, through the cache in memory.
#pragma once

#include "codegen/ir.hpp"
#include "device/runtime/context.hpp"

namespace weft::detail {

struct LoadedKernels {
  std::vector<std::shared_ptr<Module>> modules;  ///< one for each kernel
  std::size_t bytes = 0;                         ///< of the distinct binaries
};

/// Kernels that no cache has are compiled side by side, outside any lock.
LoadedKernels load_kernels(const std::vector<ir::Kernel>& kernels, Context& context);

}  // namespace weft::detail
