// A whole iterative solve as a graph, and its derivative.
#pragma once

#include "ops/krylov/iteration.hpp"
#include "weft/krylov.hpp"

namespace weft::detail {

/// Everything about a solve but its right side. Its formulas read only `parameters`, and the inputs
/// of their maps.
struct LinearSystem {
  /// What the method iterates with. It affects how fast a solve converges, but not to what.
  struct Maps {
    LinearMap product, preconditioner;
  };

  KrylovMethod method;
  std::int64_t restart;
  Formulas parameters;
  LinearMap product;  ///< defines the true residual
  Maps iterated;
  Formula tolerance, absolute_tolerance, max_iterations;
  /// A residual above the tolerance is accepted if rounding errors explain it.
  bool accepts_rounding;
  /// Set if this is the adjoint of another system, to the maps of that one.
  std::optional<Maps> original = {};
  /// Replaces the usual message for a failure, with `{}` for its account.
  const char* failure = nullptr;
};

const char* name_of(KrylovMethod method);
constexpr double default_tolerance(Type type) { return real_type(type) == Type::f32 ? 1e-5 : 1e-8; }

/// Gives `has_failed` back, by way of the check that reports it. The label is of a `Fault::solver`.
Term reported_failure(std::uint64_t label, const Term& has_failed, const Term& cause,
                      const Term& residual, const Term& iterations);

/// The solution, the iterations and the relative residual, none of which has a derivative. There is
/// an operand for each of the system's parameters, and `guess` may be null.
Formulas solve_system(const LinearSystem& system, const Formulas& operands, const Formula& b,
                      const Formula& guess);

/// The solution `x`, with the derivatives that follow from the equation which it solves.
Formula with_implicit_derivative(const LinearSystem& system, const Formulas& operands,
                                 const Formula& b, const Formula& x);

}  // namespace weft::detail
