// The derivative of `eig`. See M. Giles, "An extended collection of matrix derivative results"
// (2008).
#include <cmath>

#include "ops/linalg/derivatives/spectrum.hpp"
#include "passes/autodiff/special_functions.hpp"

namespace weft::detail {
namespace {

Term lengths_along(const Formula& x, int axis) {
  return call(Op::sqrt, reduce(Reduction::sum, squared_magnitude(detach(x)), Axes{axis}, 0));
}

/// A factor that is NaN where the derivative does not exist or cannot be found, and otherwise 1.
Term nan_where(const Term& is_unknown) {
  return choose(is_unknown, scalar(NAN, Type::f64, "grad"), 1);
}

}  // namespace

/// The vectors have any size and phase, which the caller then fixes. So the rule need not follow
/// the change of a vector along itself.
Formulas through_eig(const MatrixStep& step) {
  const Formula &a = step.inputs[0], &values = step.results[0], &right = step.results[1];
  const Formula left = inverses_of(right);
  const Term is_pair = call(Op::not_equal, diagonal_numbers(a->shape[1], a->shape[1]), 0);
  const Term gaps = as_row(values) - as_column(values), distances = call(Op::abs, detach(gaps));
  const Term largest = largest_size(as_row(values));
  const Formula norm = convert(largest_size(a), Type::f64);

  // A rounding error in the matrix moves each value by that error times its condition number.
  const Term left_lengths = lengths_along(left, 2);
  const Formula conditions = left_lengths * swapped(lengths_along(right, 1));
  const Term lesser = call(Op::minimum, conditions, swapped(conditions));
  const Term merges = call(Op::less_equal, distances, 16 * DBL_EPSILON * norm * lesser);
  const Term is_tie = merges | call(Op::less_equal, distances, 16 * epsilon_of(a->type) * largest);
  const Term is_defective = reduce(
      Reduction::any, merges & is_pair & is_less(std::cbrt(1 / DBL_EPSILON), lesser), Axes{2}, 0);
  // Where other values are defective, a row of the inverse may not be a left eigenvector.
  const Formula misses = matrix_product(detach(left), convert(detach(a), Type::c128)) -
                         as_column(detach(values)) * detach(left);
  const Term is_unknown =
      is_defective | call(Op::logical_not, call(Op::less_equal, lengths_along(misses, 2),
                                                std::sqrt(DBL_EPSILON) * norm * left_lengths));

  const Formula g = step.cotangent(0) *
                    nan_where(reshape(is_unknown, values->shape) & Term(step.live(0).full_mask()));
  const Formula even = averaged(g, even_shares(is_tie, Type::f64));
  Formula middle = diagonal_matrices(even);
  if (step.has(1)) {
    // A vector's derivative divides by each gap, and sums over all the others. Each step must leave
    // a third of the digits.
    const Term is_near =
        is_tie | is_less(distances, std::pow(epsilon_of(a->type), 2.0 / 3) * largest);
    const Term is_sound =
        is_less(reduce(Reduction::max, conditions, Axes{1}, 0), std::pow(DBL_EPSILON, -2.0 / 3));
    const Term is_used = is_pair & Term(step.live(1).reduced_along(1).full_mask());
    const Term factors =
        nan_where(is_near | call(Op::logical_not, is_sound)) / conjugated(choose(is_near, 1, gaps));
    middle = middle + choose(is_used, matrix_product(adjoint_of(right), step.cotangent(1)), 0) *
                          choose(is_used, factors, 0);
  }
  const Formula total = matrix_product(adjoint_of(left), matrix_product(middle, adjoint_of(right)));
  return {is_complex(a->type) ? total : operate(Op::real, total)};
}

}  // namespace weft::detail
