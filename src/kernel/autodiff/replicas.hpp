// Many items often add to one element of a gradient, such as that of a parameter. Atomics would
// take them one at a time, so these rewrites give the items several replicas to add to.
#pragma once

#include <map>

#include "kernel/program.hpp"

namespace weft::detail::portable {

struct Replicated {
  Program program;
  /// The operands that have a new axis of replicas, and where it is. Each must begin as dead.
  std::map<ArrayId, int> axes;
};

/// For a GPU: neighbouring items get neighbouring replicas. None if no operand would gain.
std::optional<Replicated> replicated_for_lanes(const Program& program);
/// For the CPU: each new item runs a share of the old ones, and needs no atomics for its replica.
std::optional<Replicated> replicated_for_threads(const Program& program, int threads);

/// Adds the replicas to the array, and leaves its elements as they are where all of them are dead.
Formula plus_replicas(const Formula& array, const Formula& replicas, int axis);

}  // namespace weft::detail::portable
