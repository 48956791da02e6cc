// The library call of a factorisation or a solve.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// The buffers are the routine's operands, and are dense.
void schedule_factoring(const Factoring& routine, std::vector<BufferRef> buffers,
                        const Target& target, Plan& plan);

}  // namespace weft::detail
