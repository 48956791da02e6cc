// Medians and quantiles, from sorted rows.
#include <cmath>

#include "core/layout.hpp"
#include "ops/evaluation.hpp"
#include "ops/sort/op.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"
#include "weft/statistics.hpp"

namespace weft::detail {
namespace {

/// A matrix with a row for each result.
Formula as_rows(const Formula& values, const AxisSet& reduced) {
  Axes order;
  Shape shape{1, 1};
  for (const bool is_reduced : {false, true}) {
    for (int axis = 0; axis < values->shape.rank(); ++axis) {
      if (reduced[axis] != is_reduced) continue;
      order.push_back(axis);
      shape[is_reduced ? 1 : 0] *= values->shape[axis];
    }
  }
  return reshape(permuted(values, order), shape);
}

/// Interpolates by NumPy's formula, which never leaves `[low, high]`. Between infinities, or where
/// the difference overflows, it takes the weighted mean.
Formula between(const Term& low, const Term& high, const Term& share) {
  const Term rest = 1 - share, gap = high - low;
  const Term near = choose(is_less(share, 0.5), low + gap * share, high - gap * rest);
  const Term is_plain = call(Op::isfinite, gap) & call(Op::not_equal, share, 0.5);
  return choose(is_equal(low, high), low, choose(is_plain, near, low * rest + high * share));
}

/// The result's axes are the fractions, the rows, and one of extent 1.
Formula quantiles_of_rows(const Formula& rows, const Formula& fractions, bool skips_nan) {
  constexpr int last = 2;
  const std::int64_t length = rows->shape.back();
  const Formula sorted =
      reindex(sort_along(rows, last - 1, {false, false}), expand_dims_map(rows->shape, {0}));
  const Formula count =
      skips_nan ? reduce(Reduction::sum, operate(Op::equal, sorted, sorted), Axes{last}, 0)
                : scalar(length, Type::i64, "quantile");
  const Term exact = fractions * call(Op::maximum, count - 1, 0);
  const auto at = [&](Op rounding) {
    return convert(gather_along(sorted, convert(call(rounding, exact), Type::i64), last),
                   Type::f64);
  };
  Formula result = between(at(Op::floor), at(Op::ceil), exact - call(Op::floor, exact));
  if (skips_nan) return result;
  return choose(call(Op::isnan, part_along(sorted, last, length - 1, length)), NAN, result);
}

}  // namespace

Tensor quantiles(const Formula& values, const QuantileOptions& options) {
  const DefaultFloatMode float_mode;
  if (kind_of(values->type) > Kind::floating)
    throw Unsupported(text("{}: these elements have no order.", options.name));
  std::vector<double> shares = options.fractions;
  for (double& fraction : shares) {
    fraction /= options.whole;
    if (!(fraction >= 0 && fraction <= 1))
      throw Error(text("{}: the fraction {} is not from 0 to 1, or the percentage from 0 to 100.",
                       options.name, fraction));
  }
  const Place place = place_of(values);
  const Type type = result_type(Reduction::mean, values->type);
  const AxisSet reduced = axis_set(options.axes, values->shape.rank(), options.name);
  const Shape count{options.fractions.size()};
  const Shape shape = extended(options.is_list ? count : Shape{},
                               reduced_shape(values->shape, reduced, options.keep));
  check_shape(shape, options.name);
  if (count_of(values->shape) == 0 || options.fractions.empty())
    return filled(shape, scalar(NAN, type, options.name), place);

  const Formula rows = as_rows(values, reduced);
  const Formula fractions =
      options.is_list
          ? read(copied(shares.data(), shares.size(), Type::f64, Type::f64, count, place.device))
          : reshape(scalar(shares[0], Type::f64, options.name), count);
  const Formula found = quantiles_of_rows(rows, laid_along(fractions, 0, 3), options.skips_nan);
  Tensor result = evaluate(convert(found, type), place);
  result.layout = dense_layout(type, shape);
  return result;
}

}  // namespace weft::detail
