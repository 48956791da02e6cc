// Medians and quantiles, from sorted rows.
#include <cmath>

#include "core/layout.hpp"
#include "ops/common.hpp"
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
  return reshape(reindex(values, permute_map(values->shape, order)), shape);
}

/// NumPy's formula, which never leaves `[low, high]`; but between infinities, or where the
/// difference overflows, the weighted mean.
Formula between(const Formula& low, const Formula& high, const Formula& share) {
  const Formula rest = operate(Op::subtract, Literal(1), share);
  const Formula gap = operate(Op::subtract, high, low);
  const Formula near = operate(Op::where, operate(Op::less, share, Literal(0.5)),
                               operate(Op::add, low, operate(Op::multiply, gap, share)),
                               operate(Op::subtract, high, operate(Op::multiply, gap, rest)));
  const Formula mean =
      operate(Op::add, operate(Op::multiply, low, rest), operate(Op::multiply, high, share));
  const Formula is_plain = operate(Op::logical_and, operate(Op::isfinite, gap),
                                   operate(Op::not_equal, share, Literal(0.5)));
  return operate(Op::where, operate(Op::equal, low, high), low,
                 operate(Op::where, is_plain, near, mean));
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
  const Formula top = operate(Op::maximum, operate(Op::subtract, count, Literal(1)), Literal(0));
  const Formula exact = operate(Op::multiply, fractions, top);
  const auto at = [&](Op rounding) {
    return convert(gather_along(sorted, convert(operate(rounding, exact), Type::i64), last),
                   Type::f64);
  };
  Formula result =
      between(at(Op::floor), at(Op::ceil), operate(Op::subtract, exact, operate(Op::floor, exact)));
  if (skips_nan) return result;
  return operate(Op::where, operate(Op::isnan, part_along(sorted, last, length - 1, length)),
                 Literal(NAN), result);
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
  Shape shape = options.is_list ? Shape{options.fractions.size()} : Shape{};
  for (int axis = 0; axis < values->shape.rank(); ++axis) {
    if (!reduced[axis] || options.keep) shape.push_back(reduced[axis] ? 1 : values->shape[axis]);
  }
  check_shape(shape, options.name);
  if (count_of(values->shape) == 0 || options.fractions.empty())
    return filled(shape, scalar(NAN, type, options.name), place);

  const Formula rows = as_rows(values, reduced);
  const Shape count{options.fractions.size()};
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
