// The Krylov methods. Each runs one cycle: it reduces a residual until its own estimate of that is
// small enough, or it can go no further. solve.cpp judges the outcome, and starts further cycles.
#pragma once

#include "ops/krylov/iteration.hpp"

namespace weft::detail {

struct KrylovCycle {
  const LinearMap& product;
  const LinearMap& preconditioner;
  Formula residual;        ///< scaled so that its largest element is near 1
  Formula squared;         ///< its squared norm, as a double
  Formula target;          ///< the squared norm to reach
  Formula ceiling;         ///< the squared norm at which it has diverged
  Formula max_iterations;  ///< an i64

  /// What the test below reads.
  Formulas limits() const { return {target, ceiling, max_iterations}; }
  /// Whether to make another iteration.
  Term goes_on(const Term& squared_now, const Term& iterations) const {
    return is_less(target, squared_now) & is_less(squared_now, ceiling) &
           is_less(iterations, max_iterations);
  }
};

struct CycleOutcome {
  Formula correction;  ///< whose product approximates the residual
  Formula squared;     ///< the method's estimate of the squared norm of what remains
  Formula iterations;
};

CycleOutcome cg_cycle(const KrylovCycle& cycle);
CycleOutcome bicgstab_cycle(const KrylovCycle& cycle);
CycleOutcome gmres_cycle(const KrylovCycle& cycle, std::int64_t restart);

}  // namespace weft::detail
