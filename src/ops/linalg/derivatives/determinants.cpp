// The derivatives of determinants. They are polynomials, so singular matrices have them too.
#include <cmath>

#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/equilibration.hpp"
#include "passes/autodiff/special_functions.hpp"

namespace weft::detail {
namespace {

/// Up to this size the cofactors are written out, and so fuse and need no factors.
constexpr std::int64_t max_expanded_rows = 3;

Formula expanded_cofactors(const Formula& a) {
  const auto at = [&](std::int64_t down, std::int64_t right) -> Term {
    return roll(a, {-down, -right}, Axes{1, 2});
  };
  if (a->shape[1] == 3) return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  if (a->shape[1] == 2) return choose(is_equal(diagonal_numbers(2, 2), 0), at(1, 1), -at(1, 1));
  return broadcast(scalar(1, a->type, "det"), a->shape, "det");
}

Formula cofactors_by_inverse(const Formula& determinants, const Formula& inverses) {
  return convert(laid_along(determinants, 0, 3) * swapped(inverses), inverses->type);
}

/// Gaussian elimination with complete pivoting: `a = left diag(pivots) right`. The outer factors
/// are permuted unit triangles with no element above 1, so only the pivots show that `a` is
/// singular. The cofactors of a product are the product of the cofactors, and those of a diagonal
/// matrix need no division.
class CompletePivoting {
 public:
  explicit CompletePivoting(const Formula& a) : type_(a->type) {
    const std::int64_t count = a->shape[0], size = a->shape[1];
    const Formula rest = make_parameter(type_, a->shape);
    const Formula rows_done = make_parameter(Type::b8, {count, size, 1});
    const Formula columns_done = make_parameter(Type::b8, {count, 1, size});
    const Term sizes = choose(rows_done | Term(columns_done), -1, call(Op::abs, rest));
    const Formula at =
        reshape(reduce(Reduction::argmax, reshape(sizes, {count, -1}), Axes{1}, 0), {count, 1, 1});
    const Formula row = call(Op::floor_divide, at, size), column = call(Op::mod, at, size);
    const Term is_row = is_equal(laid_along(iota(size), 1, 3), row);
    const Term is_column = is_equal(iota(size), column);
    const Formula across = gather_along(rest, row, 1), pivot = gather_along(across, column, 2);
    const Term divisor = one_if_zero(pivot);
    const Term l = choose(is_row, 1, choose(rows_done, 0, gather_along(rest, column, 2) / divisor));
    const Term u = choose(is_column, 1, choose(columns_done, 0, across / divisor));
    const Function body{
        {rest, rows_done, columns_done},
        {rest - l * across, rows_done | is_row, columns_done | is_column, reshape(l, {count, size}),
         reshape(pivot, {count}), reshape(u, {count, size})}};
    const Formulas made = make_control({ControlFlow::Form::repeat, {body}, 3, 0, size},
                                       {a, zeros_like(rows_done), zeros_like(columns_done)})
                              .results;
    const Formula left = permuted(made[3], {1, 2, 0}), right = permuted(made[5], {1, 0, 2});
    pivots_ = convert(swapped(made[4]), wide_type(type_));
    left_inverse_ = inverses_of(left);
    right_inverse_ = inverses_of(right);
    sign_ = laid_along(
        call(Op::sign, call(Op::real, determinants_of(left) * determinants_of(right))), 0, 3);
  }

  Formula cofactors() const {
    const Formula others = product_without([](const Formula& x) { return as_row(x); });
    return restored(choose(is_diagonal(), others, 0));
  }

  Formula cofactor_slope(const Formula& direction) const {
    const Formula change = matrix_product(left_inverse_, matrix_product(direction, right_inverse_));
    const Term others = choose(is_diagonal(), 0, product_without([](const Formula& x) -> Formula {
                                 return as_row(x) + as_column(x);
                               }));
    const Formula diagonal =
        reduce(Reduction::sum, others * as_row(diagonals_of(change)), Axes{2}, 0);
    return restored(choose(is_diagonal(), diagonal, -others * swapped(change)));
  }

 private:
  Term is_diagonal() const {
    return is_equal(diagonal_numbers(pivots_->shape[1], pivots_->shape[1]), 0);
  }

  /// The product of the pivots but one or two. `omitted` sums a quantity over those that each
  /// element leaves out. Summing exponents keeps the partial products in range.
  Formula product_without(Formula (*omitted)(const Formula&)) const {
    const auto rest = [&](const Formula& x) {
      return as_row(reduce(Reduction::sum, x, Axes{1}, 0)) - omitted(x);
    };
    const Formula nonzero = one_if_zero(pivots_);
    const Formula exponents = binary_exponents(call(Op::abs, nonzero));
    const Formula fractions = scaled_by_power(nonzero, -exponents);
    const Term logarithm = rest(call(Op::log2, call(Op::abs, fractions)));
    const Term twos = call(Op::rint, logarithm);
    const Term angle = rest(is_complex(type_) ? call(Op::angle, fractions).formula
                                              : convert(is_less(fractions, 0), Type::i64));
    const Term phase = is_complex(type_)
                           ? call(Op::make_complex, call(Op::cos, angle), call(Op::sin, angle))
                           : 1 - 2 * call(Op::mod, angle, 2);
    const Formula product = scaled_by_power(phase * call(Op::exp2, logarithm - twos),
                                            rest(exponents) + convert(twos, Type::i64));
    return choose(is_equal(rest(convert(is_equal(pivots_, 0), Type::i64)), 0), product, 0);
  }

  /// Takes cofactors of the diagonal factor to those of the whole.
  Formula restored(const Formula& inner) const {
    return matrix_product(swapped(left_inverse_),
                          matrix_product(convert(inner * sign_, type_), swapped(right_inverse_)));
  }

  Type type_;
  Formula pivots_, left_inverse_, right_inverse_;
  Formula sign_;  ///< the product of the outer factors' determinants
};

/// The determinant times the inverse is accurate even if the matrix is nearly singular: see
/// G. W. Stewart, "On the adjugate matrix" (1998). The slower method runs only if that product
/// leaves the range.
Formula cofactors_of(const Formula& a, const Formula& determinants) {
  if (a->shape[1] <= max_expanded_rows) return expanded_cofactors(a);
  const Formula quick = cofactors_by_inverse(determinants, inverses_of(a));
  const Term is_sound =
      call(Op::isfinite, quick) & is_less(DBL_MIN, call(Op::abs, laid_along(determinants, 0, 3)));
  const Formulas parameters{make_parameter(a->type, a->shape), make_parameter(a->type, a->shape)};
  const Formula chosen =
      make_control({ControlFlow::Form::branch,
                    {{parameters, {parameters[0]}},
                     {parameters, {CompletePivoting(parameters[1]).cofactors()}}},
                    1},
                   {quick, a}, reshape(reduce(Reduction::all, is_sound, std::nullopt, 0), {}))
          .results[0];
  return with_inner_rule(MatrixRule::cofactors, chosen, {a});
}

/// The derivative of the cofactors is holomorphic and symmetric, so it is its own transpose.
Formula pulled_through_cofactors(const Formula& a, const Formula& g) {
  const Formula direction = conjugated(g);
  return conjugated(with_inner_rule(MatrixRule::cofactor_slope,
                                    CompletePivoting(a).cofactor_slope(direction), {a, direction}));
}

}  // namespace

Formulas through_det(const MatrixStep& step) {
  const Formula& a = step.inputs[0];
  return {laid_along(convert(step.cotangent(0), a->type), 0, 3) *
          conjugated(cofactors_of(a, step.results[0]))};
}

Formulas through_cofactors(const MatrixStep& step) {
  return {pulled_through_cofactors(step.inputs[0], step.cotangent(0))};
}

/// Third and higher derivatives go through the inverse, and so are NaN at a singular matrix.
Formulas through_cofactor_slope(const MatrixStep& step) {
  const Formula& a = step.inputs[0];
  const Formula by_direction = pulled_through_cofactors(a, step.cotangent(0));
  if (!step.first_input_varies) return {nullptr, by_direction};
  const Formula own = plain_node(node::Mark{}, a->type, a->shape, {a});
  const Formula inverses = inverses_of(own);
  const Formula change = matrix_product(inverses, step.inputs[1]);
  const Formula trace = convert(reduce(Reduction::sum, diagonals_of(change), Axes{1}, 0), a->type);
  const Formula slope =
      cofactors_by_inverse(with_inner_rule(MatrixRule::det, determinants_of(own), {own}),
                           as_row(trace) * inverses - matrix_product(change, inverses));
  return {backward({slope}, Formulas{step.cotangent(0)}, {own}, step.sweep)[0], by_direction};
}

Formulas through_slogdet(const MatrixStep& step) {
  const Formula& a = step.inputs[0];
  if (!is_complex(a->type) && !step.has(1)) return {};
  Formula g = step.cotangent(1);
  if (is_complex(a->type))
    g = call(Op::make_complex, g, call(Op::imag, conjugated(step.results[0]) * step.cotangent(0)));
  return {laid_along(g, 0, 3) * adjoint_of(inverses_of(a))};
}

}  // namespace weft::detail
