// The methods with short recurrences: conjugate gradients and BiCGSTAB.
#include <cmath>

#include "ops/krylov/methods.hpp"
#include "ops/sparse/slices.hpp"

namespace weft::detail {
namespace {

/// A step's length, or 0 if arrays like `model` cannot take it. A length of 0 is a breakdown.
Term usable_length(const Term& length, const Formula& model) {
  const Type type = is_complex(length.formula->type) ? model->type : real_type(model->type);
  return choose(call(Op::isfinite, convert(length, type)), length, 0);
}

Term is_nonzero(const Term& x) { return call(Op::not_equal, x, 0); }

}  // namespace

// An iteration starts with the preconditioner, so the graph holds it once, and the last residual is
// never preconditioned. The alignment of a diagonal one is instead summed by the kernel that
// updates the residual, which saves a pass. So does moving `x` one iteration late, in the kernel
// that reads the old direction anyway.
CycleOutcome cg_cycle(const KrylovCycle& cycle) {
  const auto real_product = [](const Term& a, const Term& b) {
    return call(Op::real, inner_product(a, b));
  };
  const LinearMap& preconditioner = cycle.preconditioner;
  const bool looks_ahead = preconditioner.is_diagonal();
  const auto alignment_ahead = [&](const Formula& r, const Formula& squared) -> Formula {
    return looks_ahead && !preconditioner.is_identity() ? real_product(r, preconditioner(r)).formula
                                                        : squared;
  };
  const Formula zero = zeros_like(cycle.residual), count = zeros_of(Type::i64, {});
  enum Part : std::uint8_t {
    x,
    r,
    direction,
    length,
    alignment,
    last_alignment,
    squared,
    iterations
  };
  const Formulas start{zero,
                       cycle.residual,
                       zero,
                       zeros_of(Type::f64, {}),
                       alignment_ahead(cycle.residual, cycle.squared),
                       scalar(INFINITY, Type::f64, "cg"),  // the first direction keeps nothing
                       cycle.squared,
                       count,
                       cycle.goes_on(cycle.squared, count)};
  const Formulas end = iterate(start, cycle.limits(), [&](const Formulas& s) {
    const Term z = preconditioner(s[r]);
    const Term rho = looks_ahead ? Term(s[alignment]) : real_product(s[r], z);
    const Term p = z + times(rho / s[last_alignment], s[direction]);
    const Term q = cycle.product(p);
    const Formula energy = energy_from_product(p, q);
    const Term alpha = usable_length(rho / (energy ? Term(energy) : real_product(p, q)), zero);
    const Term next_r = s[r] - times(alpha, q);
    const Term next_squared = squared_norm(next_r), done = s[iterations] + Term(1);
    return Formulas{s[x] + times(s[length], s[direction]),
                    next_r,
                    p,
                    alpha,
                    alignment_ahead(next_r, next_squared),
                    rho,
                    next_squared,
                    done,
                    is_nonzero(alpha) & cycle.goes_on(next_squared, done)};
  });
  return {end[x] + times(end[length], end[direction]), end[squared], end[iterations]};
}

// It is preconditioned on the right, so its residuals are those of the system itself.
CycleOutcome bicgstab_cycle(const KrylovCycle& cycle) {
  const Formula& shadow = cycle.residual;
  const Formula zero = zeros_like(shadow), count = zeros_of(Type::i64, {});
  enum Part : std::uint8_t { x, r, direction, alignment, squared, iterations };
  const Formulas start{zero,
                       shadow,
                       shadow,
                       convert(cycle.squared, wide_type(zero->type)),
                       cycle.squared,
                       count,
                       cycle.goes_on(cycle.squared, count)};
  Formulas invariants = cycle.limits();
  invariants.push_back(shadow);
  const Formulas end = iterate(start, invariants, [&](const Formulas& s) {
    const Term p = cycle.preconditioner(s[direction]), v = cycle.product(p);
    const Term alpha = usable_length(s[alignment] / inner_product(shadow, v), zero);
    const Term half = s[r] - times(alpha, v);
    const Term y = cycle.preconditioner(half), t = cycle.product(y);
    // If the first half of the step solved the system, this is 0 / 0.
    const Term omega = usable_length(inner_product(t, half) / squared_norm(t), zero);
    const Term next_r = half - times(omega, t);
    const Term rho = inner_product(shadow, next_r);
    const Term beta = usable_length(rho / s[alignment] * (alpha / omega), zero);
    const Term next_squared = squared_norm(next_r), done = s[iterations] + Term(1);
    return Formulas{s[x] + times(alpha, p) + times(omega, y),
                    next_r,
                    next_r + times(beta, s[direction] - times(omega, v)),
                    rho,
                    next_squared,
                    done,
                    is_nonzero(beta) & cycle.goes_on(next_squared, done)};
  });
  return {end[x], end[squared], end[iterations]};
}

}  // namespace weft::detail
