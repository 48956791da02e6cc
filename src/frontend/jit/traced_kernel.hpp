// A user's kernel, launched within a trace.
#pragma once

#include "frontend/jit/trace.hpp"
#include "weft/detail/launch.hpp"

namespace weft::detail {

/// The kernel gets whole cells, so arguments that share memory still do.
void trace_kernel(Trace& trace, const KernelCall& call, Device device);

}  // namespace weft::detail
