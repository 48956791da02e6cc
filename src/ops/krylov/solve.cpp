// Runs cycles of a Krylov method until the true residual is small enough, and reports a failure.
//
// A method's own estimate of the residual drifts from the truth, and means nothing after a
// breakdown, or for an operator that lacks a property which the method assumes. So each cycle only
// proposes a correction, and `b - a x` decides what happens next.
#include "ops/krylov/solve.hpp"

#include <cfloat>
#include <cmath>

#include "core/reports.hpp"
#include "ops/krylov/methods.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// A solve gives up after this many cycles in a row that do not reduce its least residual by that
/// part. More would rescue a few solves after a breakdown, and delay the errors of the rest.
constexpr int max_idle_cycles = 3;
constexpr double min_progress = 1e-6;
/// Rounding errors excuse a residual of this many times their estimate, but never one above the
/// limit, which a singular system reaches as its solution grows without bound.
constexpr double rounding_margin = 4, max_excused_residual = 1e-2;

Formula double_scalar(double value) { return scalar(value, Type::f64, "solve"); }

Formula divided_by(const Formula& x, const Formula& scale) {
  const Term narrow = convert(scale, real_type(x->type));
  return by_parts(x, [&](const Term& part) { return part / narrow; });
}

/// A norm as `scale * sqrt(squared)`, which neither overflows nor underflows.
struct ScaledNorm {
  ScaledNorm(Formula power, Formula sum) : scale(std::move(power)), squared(std::move(sum)) {}
  explicit ScaledNorm(const Formula& x) {
    const auto size = [&](Op part) { return call(Op::abs, call(part, x)); };
    const Term sizes =
        is_complex(x->type) ? call(Op::maximum, size(Op::real), size(Op::imag)) : call(Op::abs, x);
    const Term largest =
        convert(reshape(reduce(Reduction::max, sizes, std::nullopt, 0), {}), Type::f64);
    const Term exponent = call(Op::minimum, call(Op::floor, call(Op::log2, largest)),
                               (real_type(x->type) == Type::f32 ? FLT_MAX_EXP : DBL_MAX_EXP) - 1);
    scale = call(Op::ldexp, double_scalar(1),
                 convert(choose(is_less(0, largest), exponent, 0), Type::i32));
    squared = squared_norm(divided_by(x, scale));
  }

  Term over(const ScaledNorm& other) const {
    return Term(scale) / other.scale * call(Op::sqrt, Term(squared) / other.squared);
  }

  Formula scale;  ///< a power of 2, so that scaling is exact
  Formula squared;
};

CycleOutcome run_cycle(const LinearSystem& system, const KrylovCycle& cycle) {
  if (system.method == KrylovMethod::gmres) return gmres_cycle(cycle, system.restart);
  return system.method == KrylovMethod::cg ? cg_cycle(cycle) : bicgstab_cycle(cycle);
}

/// What rounding each element of `x` changes in its product, for errors of irregular sign.
Formula rounding_in_product(const LinearMap& product, const Formula& x) {
  const Term at = reshape(convert(iota(count_of(x->shape)), Type::u32), x->shape);
  const Term mixed =
      call(Op::bitwise_xor, at * 0x2545f491, call(Op::right_shift, at * 0x4f1bbcdd, 15));
  const Term is_up = is_less(convert(mixed * 0x2c1b3c6d, Type::i32), 0);
  return product(times(double_scalar(epsilon_of(x->type)), choose(is_up, x, -Term(x))));
}

std::uint64_t failure_label(const LinearSystem& system) {
  if (system.failure != nullptr) return label_number(system.failure, Fault::solver);
  const char* needs[] = {"symmetric (or Hermitian) and definite; for others use gmres",
                         "not singular; a larger restart may help",
                         "not singular; gmres is more robust"};
  return label_number(
      text("{}: {} did not converge: {{}}. The operator must be linear and {}.",
           name_of(system.method), system.original ? "the solve for its derivative" : "it",
           needs[static_cast<int>(system.method)]),
      Fault::solver);
}

Formulas solved_by_cycles(const LinearSystem& system, const Formula& b, const Formula& guess) {
  const ScaledNorm of_b(b);
  // If b is 0, so is the solution, and residuals are absolute.
  const Term is_zero = is_equal(of_b.squared, 0);
  const ScaledNorm unit(of_b.scale, choose(is_zero, 1, of_b.squared));
  const Term threshold =
      call(Op::maximum, system.tolerance,
           Term(system.absolute_tolerance) / unit.scale / call(Op::sqrt, unit.squared));
  const Formula first_x = guess ? choose(is_zero, 0, guess).formula : zeros_like(b);
  const Formula first_r = guess ? (Term(b) - system.product(first_x)).formula : b;
  const ScaledNorm of_first = guess ? ScaledNorm(first_r) : of_b;

  // `aim` is the part of the threshold that a cycle aims at. It shrinks whenever a cycle reaches
  // its target and the true residual does not. `claims` says that the last cycle reached it.
  enum Part : std::uint8_t { x, r, scale, squared, least, aim, claims, idle, iterations };
  const Formula count = zeros_of(Type::i64, {}), yes = scalar(true, Type::b8, "solve");
  const Formulas start{first_x,
                       first_r,
                       of_first.scale,
                       of_first.squared,
                       of_first.over(unit),
                       double_scalar(1),
                       yes,
                       count,
                       count,
                       yes};
  const Formulas end =
      iterate(start, {threshold, unit.scale, unit.squared}, [&](const Formulas& s) {
        // One cycle cannot gain more digits than the type has.
        const Term reduction =
            call(Op::maximum, s[aim] * threshold / ScaledNorm(s[scale], s[squared]).over(unit),
                 epsilon_of(b->type));
        const Term target = s[squared] * reduction * reduction;
        const CycleOutcome outcome =
            run_cycle(system, {system.iterated.product, system.iterated.preconditioner,
                               divided_by(s[r], s[scale]), s[squared], target,
                               Term(system.max_iterations) - s[iterations]});

        const Term next_x = s[x] + times(s[scale], outcome.correction);
        const Formula next_r = Term(b) - system.product(next_x);
        const ScaledNorm norm(next_r);
        const Term residual = norm.over(unit), done = Term(s[iterations]) + outcome.iterations;
        const Term has_reached = call(Op::less_equal, outcome.squared, target);
        const Term next_idle =
            choose(is_less(residual, s[least] * Term(1 - min_progress)), 0, s[idle] + Term(1));
        return Formulas{next_x,
                        next_r,
                        norm.scale,
                        norm.squared,
                        call(Op::minimum, s[least], residual),
                        choose(has_reached, s[aim] * Term(0.5), s[aim]),
                        has_reached,
                        next_idle,
                        done,
                        is_less(threshold, residual) & call(Op::isfinite, residual) &
                            is_less(done, system.max_iterations) &
                            is_less(next_idle, max_idle_cycles)};
      });

  const Term residual = ScaledNorm(end[scale], end[squared]).over(unit);
  Term accepted = threshold;
  if (system.accepts_rounding) {
    const Term rounding = ScaledNorm(rounding_in_product(system.product, end[x])).over(unit);
    accepted = call(Op::fmax, threshold,
                    call(Op::minimum, rounding_margin * rounding, max_excused_residual));
  }
  const auto named = [](SolverFault::Cause cause) {
    return scalar(int{cause}, Type::i64, "solve");
  };
  const Term is_finite = call(Op::isfinite, residual);
  const Term stalled =
      choose(end[claims], named(SolverFault::rounding), named(SolverFault::breakdown));
  const Term cause = choose(is_finite,
                            choose(is_less(end[iterations], system.max_iterations), stalled,
                                   named(SolverFault::iteration_limit)),
                            named(SolverFault::not_finite));
  const Term has_converged = is_finite & call(Op::less_equal, residual, accepted);
  const Term has_failed =
      reported_failure(failure_label(system), call(Op::logical_not, has_converged), cause, residual,
                       end[iterations]);
  // Every result depends on the check. An exported module has no errors, and gives these values.
  return {choose(has_failed, double{NAN}, end[x]),
          convert(choose(has_failed, -1, end[iterations]), Type::i32),
          choose(has_failed, double{NAN}, residual)};
}

}  // namespace

Term reported_failure(std::uint64_t label, const Term& has_failed, const Term& cause,
                      const Term& residual, const Term& iterations) {
  using Word = SolverFault;
  const Term logarithm = clamped(
      call(Op::rint, call(Op::log2, residual) * Word::steps_per_octave) + Word::residual_bias, 0,
      2 * Word::residual_bias - 1);
  const Term code = convert(choose(call(Op::isfinite, residual), logarithm, 0), Type::i64);
  const Term word =
      1 + cause * (1 << Word::cause_shift) + code * (1 << Word::residual_shift) +
      call(Op::minimum, iterations, Word::max_iterations) * (1 << Word::iterations_shift);
  return is_less(
      plain_node(node::Check{1, false, label}, Type::i64, {}, {choose(has_failed, word, 0)}), 0);
}

const char* name_of(KrylovMethod method) {
  constexpr const char* names[] = {"cg", "gmres", "bicgstab"};
  return names[static_cast<int>(method)];
}

Formulas solve_system(const LinearSystem& system, const Formulas& operands, const Formula& b,
                      const Formula& guess) {
  Formulas parameters = system.parameters, values = operands;
  const auto parameter_for = [&](const Formula& value) {
    values.push_back(value);
    return parameters.emplace_back(make_parameter(value->type, value->shape));
  };
  const Formula right = parameter_for(b), start = guess ? parameter_for(guess) : nullptr;
  for (Formula& value : values)
    value = plain_node(node::Mark{.stops = true}, value->type, value->shape, {value});
  return substituted(solved_by_cycles(system, right, start), parameters, values);
}

}  // namespace weft::detail
