// The entry point of sum, max, mean, stddev and the other reductions.
#include "weft/reduce.hpp"

#include "core/layout.hpp"
#include "ops/linalg/batch.hpp"

namespace weft::detail {

Tensor reduced(Reduction reduction, const Formula& formula, const ReduceOptions& options) {
  const std::optional<Axes> given =
      options.axes != nullptr ? std::optional(*options.axes) : std::nullopt;
  const Shape whole = formula->shape;
  const bool is_scaled = reduction == Reduction::stddev && real_type(formula->type) == Type::f64 &&
                         kind_of(formula->type) >= Kind::floating && count_of(whole) > 0;
  Tensor result = evaluate(
      is_scaled ? stddev_of_doubles(formula, given, options.lost_degrees, options.skips_nan)
                : (options.skips_nan ? reduce_without_nan : reduce)(reduction, formula, given,
                                                                    options.lost_degrees));
  if (options.keep) return result;
  const AxisSet axes = axis_set(given, whole.rank(), name_of(reduction));
  Shape kept;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (!axes[axis]) kept.push_back(whole[axis]);
  }
  result.layout = dense_layout(result.layout.type, kept);
  return result;
}

}  // namespace weft::detail
