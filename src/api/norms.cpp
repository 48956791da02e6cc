// Norms of vectors and matrices.
#include <cmath>

#include "api/algebra.hpp"
#include "base/float_mode.hpp"
#include "base/text.hpp"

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
  const Batch batch("norm",
                    reindex(a, permute_map(a->shape, extended(last, {row_axis, column_axis}))));
  return reduce(order.named ? Reduction::sum : extreme, singular_values_of(batch), Axes{1}, 0);
}

/// Of sizes in double, keeping the axes. `may_overflow` costs a second pass.
Formula norm_of_sizes(const Formula& sizes, double order, const std::optional<Axes>& axes,
                      bool may_overflow) {
  const auto whole = [&](Reduction reduction, const Formula& terms) {
    return reduce(reduction, terms, axes, 0);
  };
  if (order == 0) return whole(Reduction::count_nonzero, sizes);
  if (order == 1) return whole(Reduction::sum, sizes);
  Formula extreme = whole(order > 0 ? Reduction::max : Reduction::min, sizes);
  if (std::isinf(order)) return extreme;
  const auto root_of_sum = [&](const Formula& terms) {
    const Formula sum = whole(Reduction::sum, operate(Op::pow, terms, Literal(order)));
    return order == 2 ? operate(Op::sqrt, sum) : operate(Op::pow, sum, Literal(1 / order));
  };
  if (!may_overflow || std::abs(order) <= 1) return root_of_sum(sizes);
  const Formula usable = operate(Op::logical_and, operate(Op::isfinite, extreme), extreme);
  Formula scale = operate(Op::where, usable, extreme, Literal(1));
  if (order == 2) {  // dividing by a power of two rounds nothing
    const Formula exponent =
        operate(Op::minimum, convert(operate(Op::log2, scale), Type::i32), Literal(1023));
    scale = operate(Op::ldexp, scalar(1, Type::f64, "norm"), exponent);
  }
  return operate(Op::multiply, root_of_sum(operate(Op::divide, sizes, scale)), scale);
}

}  // namespace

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
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (keep || !chosen[axis]) shape.push_back(chosen[axis] ? 1 : a->shape[axis]);
  }
  const Type type = result_type(Reduction::var, a->type);
  const double number = order.number.value_or(2);
  Formula norms = zeros_of(type, shape);
  if (count_of(a->shape) > 0 && (is_euclidean || chosen.count() == 1)) {
    norms =
        norm_of_sizes(sizes_of(a), number, axes, real_type(a->type) == Type::f64 || number != 2);
  } else if (count_of(a->shape) > 0) {
    const Axes both = axes.value_or(Axes{0, 1});
    norms = of_matrices(a, order, normal_axis(both[0], rank, "norm"),
                        normal_axis(both[1], rank, "norm"));
  }
  return evaluate_together({reshape(convert(norms, type), shape)}, place_of(a))[0];
}

}  // namespace weft::detail
