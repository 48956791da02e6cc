// A user's kernel, launched within a trace.
#pragma once

#include "frontend/jit/trace.hpp"
#include "weft/detail/launch.hpp"

namespace weft::detail {

/// The kernel's operands are whole cells, so that arguments which overlap still do.
void trace_kernel(Trace& trace, const KernelCall& call, Device device);

}  // namespace weft::detail
