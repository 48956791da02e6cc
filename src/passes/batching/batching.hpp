// Batching of a graph: the function that computes many replicas of another at once.
#pragma once

#include "passes/batching/batch_step.hpp"

namespace weft::detail {

/// An array for all replicas. If it is batched, it has theirs along a new first axis, and otherwise
/// they share it.
struct Replicas {
  Formula value;
  bool is_batched = false;

  Formula stacked(std::int64_t count) const {
    return is_batched ? value : replicated(value, count);
  }
};
using ReplicasList = std::vector<Replicas>;

/// What a function, or a multi-output node, gives for all replicas.
struct BatchedResults {
  ReplicasList results;
  Formulas effects = {};
};

/// Applies the function to all replicas. `active` is as in `BatchStep`, and at least one replica
/// must be active whenever the results are computed. Nodes that depend on no argument keep their
/// identity, so an outer derivative still finds its marks.
BatchedResults batched_call(const Function& function, const ReplicasList& arguments,
                            std::int64_t count, const Formula& active = nullptr);

// The rules.
/// For a core node with one result.
Formula batch_array_node(const BatchStep& step);
/// `is_used` tells which results are read, as far as the last that is.
BatchedResults batch_control(const BatchStep& step, const std::vector<bool>& is_used);
BatchedResults batch_custom(const BatchStep& step);

/// Gives each replica the slice of `a` if its flag is set, and otherwise that of `b`.
Formula chosen_by_replica(const Formula& flags, const Replicas& a, const Replicas& b);
/// The cotangent of an array that the replicas share, from each replica's.
Formula summed_over_replicas(const Formula& each);

}  // namespace weft::detail
