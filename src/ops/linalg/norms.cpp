// Norms of vectors and matrices.
#include "ops/linalg/norms.hpp"

#include <cmath>
#include <limits>

#include "graph/deviations.hpp"
#include "ops/linalg/batch.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

Formula sizes_of(const Formula& a) { return operate(Op::abs, convert(a, wide_type(a->type))); }

Formula of_matrices(const Formula& a, const NormOrder& order, int row_axis, int column_axis) {
  const double number = order.number.value_or(2);
  const Reduction extreme = number > 0 ? Reduction::max : Reduction::min;
  if (std::abs(number) == 1 || std::isinf(number)) {
    if (std::isinf(number)) std::swap(row_axis, column_axis);
    return reduce(extreme, reduce(Reduction::sum, sizes_of(a), Axes{row_axis}, 0),
                  Axes{column_axis}, 0);
  }
  if (std::abs(number) != 2)
    throw Error(
        text("norm: a matrix has no norm of order {}. The orders are 1, 2 and infinity, their "
             "negatives, and MatrixNorm's.",
             number));
  Axes last;
  for (int axis = 0; axis < a->shape.rank(); ++axis) {
    if (axis != row_axis && axis != column_axis) last.push_back(axis);
  }
  const Batch batch("norm", permuted(a, extended(last, {row_axis, column_axis})));
  return reduce(order.named ? Reduction::sum : extreme, singular_values_of(batch), Axes{1}, 0);
}

/// A vector norm of a finite order other than 0 and 1, in double, keeping the axes.
class PowerNorm {
 public:
  PowerNorm(const Formula& a, double order, std::optional<Axes> axes)
      : x_(convert(a, wide_type(a->type))), order_(order), axes_(std::move(axes)) {
    // Scaling costs a second pass. The squares of floats need none, as they fit in double.
    if (std::abs(order) > 1 && (real_type(a->type) == Type::f64 || order != 2)) scale_ = scale();
    root_ = root_of_sum(scaled(sizes_of(a)));
  }

  Formula norm() const {
    Formula value = scale_ ? operate(Op::multiply, root_, scale_) : root_;
    if (!is_differentiating()) return value;
    // The second derivative goes through the root, so that gets its gradient in closed form too.
    const Term unit = scaled(x_);
    const Term root = with_gradient(root_, unit, gradient(unit, root_));
    const Term result = with_gradient(value, x_, gradient(unit, root));
    if (order_ != 2) return result;
    return call(Op::with_square, result, total(squared_magnitude(x_)));
  }

 private:
  Term total(const Term& terms) const { return reduce(Reduction::sum, terms, axes_, 0); }

  /// A scale near the dominant element. The norm does not depend on it, so it has no derivative.
  Formula scale() const {
    const Term extreme =
        detach(reduce(order_ > 0 ? Reduction::max : Reduction::min, sizes_of(x_), axes_, 0));
    const Term usable = choose(call(Op::isfinite, extreme) & extreme, extreme, 1);
    // Dividing by a power of two rounds nothing.
    return (order_ == 2 ? power_of_two_near(usable) : usable).formula;
  }

  Term scaled(const Term& x) const { return scale_ ? x / scale_ : x; }

  Formula root_of_sum(const Term& sizes) const {
    const Term sum = total(call(Op::pow, sizes, order_));
    return (order_ == 2 ? call(Op::sqrt, sum) : call(Op::pow, sum, 1 / order_)).formula;
  }

  /// The gradient of `root`, which is the norm of `x`. It is 0 at a kink, and an infinite element
  /// takes all of it.
  Term gradient(const Term& x, const Term& root) const {
    const Term inverse =
        1 / choose(is_equal(root, 0), std::numeric_limits<double>::infinity(), root);
    const Term share = zero_if_infinite(x) * inverse;
    Term finite = share;
    if (order_ != 2) {
      const Term size = one_if_zero(call(Op::abs, share));
      finite = call(Op::sign, share) * call(Op::pow, size, order_ - 1);
    }
    if (order_ < 0) return finite;
    const Term direction =
        is_complex(x.formula->type) ? call(Op::sign, x) : call(Op::copysign, 1, x);
    // Only the second derivative needs `finite`, in which infinite elements are masked.
    const Term value = order_ == 2 ? x * inverse : finite;
    return with_derivatives_of(choose(call(Op::isinf, x), direction, value), finite);
  }

  Term with_gradient(const Term& norm, const Term& x, const Term& gradient) const {
    return with_derivatives_of(norm, total(call(Op::real, with_slope(x, x, gradient))));
  }

  Formula x_;
  double order_;
  std::optional<Axes> axes_;
  Formula scale_;  ///< null if the elements need none
  Formula root_;   ///< the norm of the scaled elements
};

/// A vector norm in double. The reduced axes stay, with extent 1.
Formula of_vectors(const Formula& a, double order, const std::optional<Axes>& axes) {
  if (order == 0) return reduce(Reduction::count_nonzero, sizes_of(a), axes, 0);
  if (order == 1) return reduce(Reduction::sum, sizes_of(a), axes, 0);
  if (std::isinf(order))
    return reduce(order > 0 ? Reduction::max : Reduction::min, sizes_of(a), axes, 0);
  return PowerNorm(a, order, axes).norm();
}

}  // namespace

Formula stddev_of_doubles(const Formula& x, const std::optional<Axes>& axes, double ddof,
                          bool skips_nan) {
  const DefaultFloatMode float_mode;
  if (!skips_nan && !is_differentiating()) {
    if (Formula quick = stddev_in_one_pass(x, axes, ddof)) return quick;
  }
  const auto [deviations, divisor] = deviations_of(x, axes, ddof, skips_nan);
  const Term count =
      divisor.formula ? divisor.formula : scalar(divisor.literal, Type::f64, "stddev");
  const Term spread = PowerNorm(deviations, 2, axes).norm() / call(Op::sqrt, count);
  if (!is_differentiating()) return spread;
  const Formula variance = (skips_nan ? reduce_without_nan : reduce)(Reduction::var, x, axes, ddof);
  return call(Op::with_square, spread, variance);
}

Tensor norm_over(const Formula& a, const NormOrder& order, const std::optional<Axes>& axes,
                 bool keep) {
  const DefaultFloatMode float_mode;
  const int rank = a->shape.rank();
  const AxisSet chosen = axis_set(axes, rank, "norm");
  const bool is_euclidean = !order.number && order.named != linalg::MatrixNorm::nuclear;
  if (order.number && std::isnan(*order.number)) throw Error("norm: the order is NaN.");
  if (order.named ? chosen.count() != 2
                  : (axes || order.number) && chosen.count() != 1 && chosen.count() != 2) {
    throw ShapeError(text("norm: it takes two axes{}, and got {} of the shape {}.",
                          order.named ? "" : " or one", chosen.count(), to_string(a->shape)));
  }
  const Shape shape = reduced_shape(a->shape, chosen, keep);
  const Type type = result_type(Reduction::var, a->type);
  const double number = order.number.value_or(2);
  Formula norms = zeros_of(type, shape);
  if (count_of(a->shape) > 0 && (is_euclidean || chosen.count() == 1)) {
    norms = of_vectors(a, number, axes);
  } else if (count_of(a->shape) > 0) {
    const Axes both = axes.value_or(Axes{0, 1});
    norms = of_matrices(a, order, normal_axis(both[0], rank, "norm"),
                        normal_axis(both[1], rank, "norm"));
  }
  return evaluate_together({reshape(convert(norms, type), shape)}, place_of(a))[0];
}

}  // namespace weft::detail
