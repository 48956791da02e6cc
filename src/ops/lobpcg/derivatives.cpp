// The derivatives of a few eigenpairs, which do not pass through the iterations that found them.
//
// As the operator changes, the span of the vectors moves, and they turn within it. A step of
// Newton's method from the solution is 0, but its derivative is the span's, and each further step
// makes one more order exact. The turn, and the values, are those of `eigh` of the projected
// operator, whose rule knows how to treat equal values.
#include <cmath>

#include "ops/krylov/solve.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/lobpcg/search.hpp"

namespace weft::detail {
namespace {

Formula without_span(const Formula& x, const Formula& z) {
  return z - matrix_product(x, matrix_product(adjoint_of(x), z));
}

/// Shifts the operator by each column's value, outside the span of the vectors, where that leaves
/// it positive definite. Within the span, it only scales. Fills in the system's `operands`.
LinearSystem newton_system(const EigenProblem& problem, const EigenSolution& solution,
                           Formulas& operands) {
  Formulas parameters = problem.parameters;
  operands = problem.operands;
  const auto given = [&](const Formula& value) {
    operands.push_back(value);
    return parameters.emplace_back(make_parameter(value->type, value->shape));
  };
  const Formula x = given(solution.vectors), values = given(solution.values);
  const Formula size = given(convert(solution.norm, values->type));
  const Formula z = make_parameter(x->type, x->shape), outside = without_span(x, z);
  const auto within = [&](const Term& factor) {
    return matrix_product(x, matrix_product(adjoint_of(x), z) * factor);
  };
  const LinearMap product{
      z, without_span(x, problem.product(outside) - outside * values) + within(size)};
  LinearMap preconditioner{z, z};
  if (!problem.preconditioner.is_identity())
    preconditioner.output = without_span(x, problem.preconditioner(outside)) + within(1 / size);
  const Formula tolerance = given(problem.tolerance);
  const Formula limit =
      given(call(Op::maximum, problem.max_iterations, default_lobpcg_iterations(x->shape[0])));
  for (Formula& operand : operands)
    operand = plain_node(node::Mark{.stops = true}, operand->type, operand->shape, {operand});
  return {.method = KrylovMethod::cg,
          .restart = 1,
          .parameters = parameters,
          .product = product,
          .iterated = {product, preconditioner},
          .tolerance = tolerance,
          .absolute_tolerance = zeros_of(Type::f64, {}),
          .max_iterations = limit,
          .accepts_rounding = true,
          .failure =
              "lobpcg: the solve for the derivative of its vectors did not converge: {}. If "
              "the last eigenvalue equals the next one, give start more columns."};
}

/// Values that agree to within their errors, which are about the square of the residual over the
/// gap to the rest of the spectrum, become equal.
Formula with_exact_ties(const EigenSolution& solution) {
  const Formula& values = solution.values;
  const Term error = call(Op::pow, solution.residual, 1.5) * solution.scale +
                     4 * epsilon_of(values->type) * Term(solution.norm);
  const Term is_tie = call(Op::less_equal, call(Op::abs, values - laid_along(values, 0, 2)), error);
  return flattened(reduce(Reduction::min, choose(is_tie, values, INFINITY), Axes{1}, 0));
}

}  // namespace

void add_derivatives(const EigenProblem& problem, int order, EigenSolution& solution) {
  const Formula x = solution.vectors;
  const std::int64_t k = x->shape[1];
  const Formula identity = identity_matrix(x->type, k, k);
  const LinearMap product{
      problem.product.input,
      substituted({problem.product.output}, problem.parameters, problem.operands)[0]};
  Formulas operands;
  const LinearSystem system = newton_system(problem, solution, operands);

  Formulas spans{x};
  for (int i = 0; i < order; ++i) {
    const Formula y = spans.back(), image = product(y);
    const Formula misses =
        without_span(x, image - matrix_product(y, matrix_product(adjoint_of(x), image)));
    spans.push_back(
        y - without_span(x, with_implicit_derivative(system, operands, misses, zeros_like(x))));
  }
  // The columns are orthonormal to first order, and each of these steps doubles that.
  const auto orthonormal = [&](Formula y) {
    for (int exact = 1; exact < order && y != x; exact = 2 * exact + 1)
      y = matrix_product(y, 1.5 * identity - 0.5 * matrix_product(adjoint_of(y), y));
    return y;
  };
  // An error in the span is squared in the values, so their first derivative needs no solve.
  const Formula y = orthonormal(spans[order / 2]);
  const Formula projection = matrix_product(adjoint_of(y), product(y));
  const Formulas pairs =
      with_rule(MatrixRule::eigh, {with_rank(with_exact_ties(solution), 2), with_rank(identity, 3)},
                {with_rank(0.5 * (projection + adjoint_of(projection)), 3)});
  solution.values = with_derivatives_of(solution.values, flattened(pairs[0]));
  solution.vectors =
      with_derivatives_of(x, matrix_product(orthonormal(spans.back()), reshape(pairs[1], {k, k})));
}

}  // namespace weft::detail
