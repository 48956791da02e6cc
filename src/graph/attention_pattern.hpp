// The tracer's hook for an attention that is written out. It is defined in ops/attention.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// If the node is the product of `softmax(q k^T)` and `v`, gives the attention that equals it, and
/// else the node. The tracer calls it on each new primitive, so that derivatives see the attention.
Formula with_attention_fused(const Formula& node);

}  // namespace weft::detail
