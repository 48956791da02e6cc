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
/// A cycle that refines a solution aims at half the threshold, but at no less than this part of its
/// residual. That residual is mostly rounding errors, of which a singular operator cannot remove
/// all. With a larger part, the cycle would not notice that a system is slightly inconsistent.
constexpr double min_refinement = 1.0 / 256;
/// Such a cycle may take as many iterations as all before it, and this many more.
constexpr int spare_refinement_iterations = 1000;
/// Rounding errors excuse a residual of this many times their estimate, up to a limit. Refinement
/// aims at a part of that, a little below the least that the true residual usually reaches.
constexpr double rounding_margin = 4, refined_part_of_excused = 1.0 / 32;
double max_excused_residual(Type type) { return real_type(type) == Type::f32 ? 1e-2 : 1e-5; }

Formula double_scalar(double value) { return scalar(value, Type::f64, "solve"); }

/// The largest magnitude of a real or an imaginary part, as a double.
Term largest_part(const Formula& x) {
  const auto size = [&](Op part) { return call(Op::abs, call(part, x)); };
  const Term sizes =
      is_complex(x->type) ? call(Op::maximum, size(Op::real), size(Op::imag)) : call(Op::abs, x);
  return convert(reshape(reduce(Reduction::max, sizes, std::nullopt, 0), {}), Type::f64);
}

/// A norm as `scale * sqrt(squared)`, which neither overflows nor underflows.
struct ScaledNorm {
  ScaledNorm(Formula power, Formula sum) : scale(std::move(power)), squared(std::move(sum)) {}
  explicit ScaledNorm(const Formula& x) {
    const Term largest = largest_part(x);
    const Term exponent = call(Op::minimum, call(Op::floor, call(Op::log2, largest)),
                               (real_type(x->type) == Type::f32 ? FLT_MAX_EXP : DBL_MAX_EXP) - 1);
    scale = call(Op::ldexp, double_scalar(1),
                 convert(choose(is_less(0, largest), exponent, 0), Type::i32));
    squared = squared_norm(divided_by_reals(x, scale));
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

class CycleLoop {
 public:
  // If b is 0, so is the solution, and residuals are absolute.
  CycleLoop(const LinearSystem& system, Formula b)
      : system_(system),
        b_(std::move(b)),
        of_b_(b_),
        is_zero_(is_equal(of_b_.squared, 0)),
        unit_(of_b_.scale, choose(is_zero_, 1, of_b_.squared)),
        threshold_(
            call(Op::maximum, system.tolerance,
                 Term(system.absolute_tolerance) / unit_.scale / call(Op::sqrt, unit_.squared))) {}

  Formulas solved_from(const Formula& guess) const {
    return checked_results(iterate(first_state(guess), {threshold_, unit_.scale, unit_.squared},
                                   [&](const Formulas& s) { return after_cycle(s); }));
  }

 private:
  enum Part : std::uint8_t {
    x,
    r,
    scale,    ///< of the ScaledNorm of `r`
    squared,  ///< likewise
    least,    ///< of the relative residuals so far
    excused,  ///< the relative residual that rounding errors explain, or else 0
    refines,  ///< a cycle has reached its target, and the true residual did not follow
    /// Only rounding errors keep `x` from the solution. The `x` of an inconsistent system grows
    /// until they would explain any residual, but it never settles.
    is_settled,
    idle_cycles,
    iterations,
  };

  Term residual_in(const Formulas& s) const { return ScaledNorm(s[scale], s[squared]).over(unit_); }

  Formulas first_state(const Formula& guess) const {
    const Formula start = guess ? choose(is_zero_, 0, guess).formula : zeros_like(b_);
    const Formula rest = guess ? (Term(b_) - system_.product(start)).formula : b_;
    const ScaledNorm norm = guess ? ScaledNorm(rest) : of_b_;
    const Formula count = zeros_of(Type::i64, {}), no = zeros_of(Type::b8, {});
    return {start, rest, norm.scale, norm.squared, norm.over(unit_),         double_scalar(0),
            no,    no,   count,      count,        call(Op::logical_not, no)};
  }

  CycleOutcome cycle_from(const Formulas& s, const Term& target) const {
    const Term left = Term(system_.max_iterations) - s[iterations];
    const Term limit =
        choose(s[refines],
               call(Op::minimum, left, s[iterations] + Term(spare_refinement_iterations)), left);
    // A cycle cannot recover from losing all the digits that the type has.
    const Term ceiling = s[squared] / Term(std::pow(epsilon_of(b_->type), 2));
    return run_cycle(system_,
                     {system_.iterated.product, system_.iterated.preconditioner,
                      divided_by_reals(s[r], s[scale]), s[squared], target, ceiling, limit});
  }

  /// The squared norm that the next cycle aims at. It cannot gain more digits than the type has.
  Term target_in(const Formulas& s) const {
    const Term refined =
        call(Op::maximum, threshold_ / 2, s[excused] * Term(refined_part_of_excused));
    const Term reduction =
        choose(s[refines], call(Op::maximum, refined / residual_in(s), min_refinement),
               call(Op::maximum, threshold_ / residual_in(s), epsilon_of(b_->type)));
    return s[squared] * reduction * reduction;
  }

  /// It has settled if a cycle that did its work hardly changed it. A first cycle that reaches the
  /// threshold shows that too, but not one of GMRES, whose estimate fails for a singular system.
  Term has_settled(const Formulas& s, const CycleOutcome& outcome, const Term& has_reached,
                   const Term& change, const Term& next_x) const {
    const Term has_worked = has_reached | is_less(4 * Term(outcome.squared), s[squared]);
    const Term is_slight =
        is_less(largest_part(change), max_excused_residual(b_->type) / 10 * largest_part(next_x));
    Term stays = is_slight & (has_worked | s[is_settled]);
    if (system_.method == KrylovMethod::gmres) return stays;
    const Term estimate = ScaledNorm(s[scale], outcome.squared).over(unit_);
    return stays |
           (is_equal(s[iterations], 0) &
            call(Op::less_equal, estimate, call(Op::maximum, threshold_, epsilon_of(b_->type))));
  }

  Term excused_residual(const Term& solution, const Term& settled) const {
    if (!system_.accepts_rounding) return double_scalar(0);
    const Term rounding = ScaledNorm(rounding_in_product(system_.product, solution)).over(unit_);
    return choose(settled & call(Op::isfinite, rounding),
                  call(Op::minimum, rounding_margin * rounding, max_excused_residual(b_->type)), 0);
  }

  Formulas after_cycle(const Formulas& s) const {
    const Term target = target_in(s);
    const CycleOutcome outcome = cycle_from(s, target);
    const Term change = times(s[scale], outcome.correction), next_x = s[x] + change;
    const Formula next_r = Term(b_) - system_.product(next_x);
    const ScaledNorm norm(next_r);
    const Term residual = norm.over(unit_), done = Term(s[iterations]) + outcome.iterations;
    const Term has_reached = call(Op::less_equal, outcome.squared, target);
    const Term settled = has_settled(s, outcome, has_reached, change, next_x);
    const Term excuse = excused_residual(next_x, settled);
    // Rounding ends a solve only once it has been refined.
    const Term enough = call(Op::maximum, threshold_, choose(s[refines], excuse, 0));
    const Term idle =
        choose(is_less(residual, s[least] * Term(1 - min_progress)), 0, s[idle_cycles] + Term(1));
    return {next_x,
            next_r,
            norm.scale,
            norm.squared,
            call(Op::minimum, s[least], residual),
            excuse,
            has_reached | s[refines],
            settled,
            idle,
            done,
            is_less(enough, residual) & call(Op::isfinite, residual) &
                is_less(done, system_.max_iterations) & is_less(idle, max_idle_cycles)};
  }

  Formulas checked_results(const Formulas& s) const {
    const auto named = [](SolverFault::Cause cause) {
      return scalar(int{cause}, Type::i64, "solve");
    };
    const Term residual = residual_in(s), is_finite = call(Op::isfinite, residual);
    const Term stalled =
        choose(s[is_settled], named(SolverFault::rounding), named(SolverFault::breakdown));
    const Term cause = choose(is_finite,
                              choose(is_less(s[iterations], system_.max_iterations), stalled,
                                     named(SolverFault::iteration_limit)),
                              named(SolverFault::not_finite));
    const Term has_converged =
        is_finite & call(Op::less_equal, residual, call(Op::maximum, threshold_, s[excused]));
    const Term has_failed =
        reported_failure(failure_label(system_), call(Op::logical_not, has_converged), cause,
                         residual, s[iterations]);
    // Every result depends on the check. An exported module has no errors, and gives these values.
    return {choose(has_failed, double{NAN}, s[x]),
            convert(choose(has_failed, -1, s[iterations]), Type::i32),
            choose(has_failed, double{NAN}, residual)};
  }

  const LinearSystem& system_;
  Formula b_;
  ScaledNorm of_b_;
  Term is_zero_;
  ScaledNorm unit_;  ///< to which residuals are relative
  Term threshold_;
};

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
  return substituted(CycleLoop(system, right).solved_from(start), parameters, values);
}

}  // namespace weft::detail
