// Runs a loop forward and then in reverse, within a budget of memory.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// One iteration of a loop, in both directions. The functions take the loop's invariants as free
/// parameters. The adjoint is all that the reverse pass carries.
struct ReversibleStep {
  Function advance;  ///< from the state to the next state
  Function record;   ///< the same, with the residuals as further results
  /// From the adjoint, the residuals and the iteration's number, to the adjoint before it.
  Function reverse;
  /// The part of the state from which the residuals of all later iterations can be recomputed.
  std::int64_t checkpoint_bytes;

  Formulas residuals() const;
};

struct ReversedLoop {
  Formulas state;    ///< after the last iteration
  Formulas adjoint;  ///< before the first
  Formula count;
};

// The loops that these build carry and store the whole state. Prune them to what is needed.

/// How many times `reversed_repeat` would run each iteration forward, if that is at most 3.
std::optional<int> forward_passes(const ReversibleStep& step, std::int64_t count,
                                  std::int64_t memory);
ReversedLoop reversed_repeat(const ReversibleStep& step, std::int64_t count, const Formulas& state,
                             const Formulas& adjoint, std::int64_t memory);

/// Whether the memory holds as many residuals and checkpoints as `reversed_while` would ever take.
bool is_ample_for_while(const ReversibleStep& step, std::int64_t memory);
/// `test` takes the state.
ReversedLoop reversed_while(const ReversibleStep& step, const Function& test, const Formulas& state,
                            const Formulas& adjoint, std::int64_t memory);

}  // namespace weft::detail
