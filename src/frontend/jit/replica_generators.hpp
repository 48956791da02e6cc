// The Generator that each replica of `vmap` draws from.
#pragma once

#include "frontend/jit/generator_state.hpp"
#include "passes/batching/batching.hpp"

namespace weft::detail {

struct ReplicaGenerators {
  std::array<Replicas, 3> words;  ///< at the start of each replica
  Formula position;               ///< of the original, after all replicas
};

/// One call takes the position from the parameter `before` to the formula `after`. If that is a
/// fixed distance, each replica starts where the one before it ends, as in a loop of calls.
/// Otherwise each takes one block of the original as its own seed and stream.
ReplicaGenerators generators_for_replicas(const Words& original, const Formula& before,
                                          const Formula& after, std::int64_t count);

}  // namespace weft::detail
