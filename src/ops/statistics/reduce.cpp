// The entry points of sum, max, mean, stddev and the other reductions, and of array_equal.
#include "weft/reduce.hpp"

#include "core/layout.hpp"
#include "ops/evaluation.hpp"
#include "ops/linalg/norms.hpp"
#include "weft/creation.hpp"
#include "weft/measures.hpp"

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
  result.layout = dense_layout(result.layout.type, reduced_shape(whole, axes, false));
  return result;
}

Tensor are_equal(const Formula& a, const Formula& b, bool equal_nan) {
  const Place place = result_place({a, b}, "array_equal");
  if (a->shape != b->shape) return filled({}, scalar(false, Type::b8, "array_equal"), place);
  // Integers are not rounded to a narrow floating type, which would make different ones equal.
  const Type common = promote(a->type, b->type);
  const bool rounds = !widens(a->type, common) || !widens(b->type, common);
  Formula alike = operate(Op::equal, rounds ? convert(a, wide_type(common)) : a, b);
  if (equal_nan) alike = alike | (call(Op::isnan, a) & call(Op::isnan, b));
  return reshaped(evaluate(reduce(Reduction::all, alike, std::nullopt, 0), place), {});
}

}  // namespace weft::detail
