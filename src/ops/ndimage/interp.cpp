// Linear interpolation in a table, with NumPy's results for NaN, infinities and repeated points.
#include "weft/interp.hpp"

#include "ops/evaluation.hpp"
#include "ops/sort/op.hpp"
#include "support/text.hpp"
#include "weft/detail/ndimage.hpp"

namespace weft::detail {
namespace {

struct InterpTable {
  Formula xp;
  Formula fp;
};

/// The points in order within one period, with the last repeated before them and the first after.
InterpTable one_period_of(const InterpTable& table, const Term& period) {
  const std::int64_t count = table.xp->shape[0];
  const Formula phases = call(Op::mod, table.xp, period);
  const Formula order = sort_along(phases, 0, {.gives_positions = true, .descending = false});
  const Formula xp = gather(phases, order, 0), fp = gather(table.fp, order, 0);
  return {
      concatenate(
          {part_along(xp, 0, count - 1, count) - period, xp, part_along(xp, 0, 0, 1) + period}, 0),
      pad(fp, {1, 1}, PadMode::wrap, nullptr)};
}

/// A 0 that reports an error unless the points are in order.
Formula zero_if_ordered(const Formula& xp) {
  const std::int64_t count = xp->shape[0];
  const Term in_order =
      call(Op::less_equal, part_along(xp, 0, 0, count - 1), part_along(xp, 0, 1, count));
  const Formula first_bad = reshape(
      reduce(Reduction::min, choose(in_order, count, iota(count - 1) + 1), std::nullopt, 0), {});
  return checked(choose(is_equal(first_bad, count), 0, first_bad), 1, false,
                 "interp: xp must not decrease or hold a NaN, and does at element {}. Sort the "
                 "points with argsort.");
}

/// The line from `(x0, f0)` to `(x1, f1)`, for real values.
Formula on_segment(const Term& x, const Term& x0, const Term& x1, const Term& f0, const Term& f1) {
  const Term slope = (f1 - f0) / (x1 - x0);
  const Term from_left = slope * (x - x0) + f0, from_right = slope * (x - x1) + f1;
  const Term is_level = call(Op::isnan, from_right) & is_equal(f0, f1);
  const Term inside =
      choose(call(Op::isnan, from_left), choose(is_level, f0, from_right), from_left);
  const Term value = choose(is_equal(x, x1), f1, choose(is_equal(x, x0), f0, inside));
  if (!is_differentiating()) return value;
  // At a point of the table the value is copied, but the derivatives are still those of a line.
  const Term has_width = is_less(x0, x1);
  const Term share = choose(has_width, (x - x0) / choose(has_width, x1 - x0, 1), 1);
  return with_derivatives_of(value, f0 + share * (f1 - f0));
}

}  // namespace

Tensor interpolated(const Formula& x, const Formula& xp, const Formula& fp, Type type,
                    const InterpOptions& options) {
  constexpr const char* name = "interp";
  if (xp->shape.rank() != 1 || xp->shape != fp->shape || xp->shape[0] == 0) {
    throw ShapeError(
        text("interp: xp and fp must be vectors of one length, at least 1. Their "
             "shapes are {} and {}.",
             to_string(xp->shape), to_string(fp->shape)));
  }
  const Place place = result_place({x, xp, fp}, name);
  // Wide enough that no two of the positions round to the same number.
  const Type real = promote(promote(filtered_type(x->type), filtered_type(xp->type)),
                            real_type(promote(type, Type::f32)));
  const Type computed = promote(type, real);
  Formula at = convert(x, real);
  InterpTable table{convert(xp, real), convert(fp, computed)};
  const std::optional<Literal>& period = options.period.value;
  if (period) {
    if (period->equals(0) || is_complex(period->type()))
      throw Error("interp: the period must be real and not 0. Leave it out if there is none.");
    const Term length = call(Op::abs, scalar(*period, real, name));
    table = one_period_of(table, length);
    at = call(Op::mod, at, length);
  }
  table = {materialised(table.xp, place), materialised(table.fp, place)};

  const std::int64_t last = table.xp->shape[0] - 1;
  const auto point = [](const Formula& all, std::int64_t i) {
    return reshape(part_along(all, 0, i, i + 1), {});
  };
  Formula values = point(table.fp, 0);
  if (last > 0) {
    const Term found = search(table.xp, at, true) + materialised(zero_if_ordered(table.xp), place);
    const Term upper = clamped(found, 1, last), lower = upper - 1;
    const Formula x0 = gather(table.xp, lower, 0), x1 = gather(table.xp, upper, 0);
    const Formula f0 = gather(table.fp, lower, 0), f1 = gather(table.fp, upper, 0);
    const auto line = [&](Op part) {
      return on_segment(at, x0, x1, call(part, f0), call(part, f1));
    };
    values = is_complex(computed) ? Formula(call(Op::make_complex, line(Op::real), line(Op::imag)))
                                  : on_segment(at, x0, x1, f0, f1);
    values = choose(call(Op::isnan, at), at, values);
  }
  const auto beyond = [&](const OptionalNumber& given, std::int64_t end) {
    if (!given.value || period) return point(table.fp, end);
    if (is_complex(given.value->type()) && !is_complex(computed))
      throw Error("interp: left or right is complex, and fp is real. Cast fp to a complex type.");
    return scalar(*given.value, computed, name);
  };
  values = choose(is_less(point(table.xp, last), at), beyond(options.right, last), values);
  values = choose(is_less(at, point(table.xp, 0)), beyond(options.left, 0), values);
  return evaluate(convert(values, type), place);
}

}  // namespace weft::detail
