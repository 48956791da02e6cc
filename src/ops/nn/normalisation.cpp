// Normalising rows: softmax, its denominator `logsumexp`, and layer norm.
#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "ops/evaluation.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/nn.hpp"

namespace weft::detail {
namespace {

Formula as_float(const Formula& x) { return convert(x, promote(x->type, Type::f32)); }

Term row_sum(const Term& terms, const Axes& axes) { return reduce(Reduction::sum, terms, axes, 0); }
Term row_mean(const Term& terms, const Axes& axes) {
  return reduce(Reduction::mean, terms, axes, 0);
}

/// Two sums in one pass over memory, as the parts of a complex one. They stay in double.
std::pair<Term, Term> row_sums(const Term& first, const Term& second, const Axes& axes) {
  const Formula terms = call(Op::make_complex, first, second);
  Shape kept = terms->shape;
  for (const std::int64_t axis : axes) kept[axis] = 1;
  const Term sums = make_node(node::Reduce{Reduction::sum}, Type::c128, kept, {terms}, "sum");
  return {call(Op::real, sums), call(Op::imag, sums)};
}

/// `shifted` is the logits minus their maximum. Where one logit has most of the probability, the
/// chain rule finds its derivative as a difference of nearly equal numbers. This gives it as minus
/// the sum of the other derivatives, which is equal, since a common shift changes nothing.
Term relative_to_dominant(const Term& shifted, const Term& logits, const Term& has_dominant,
                          const Axes& axes) {
  const Term is_dominant = has_dominant & is_equal(shifted, 0);
  const Term dominant = row_sum(choose(is_dominant, logits, 0), axes);
  return with_derivatives_of(shifted, choose(is_dominant, 0, logits - dominant));
}

Term softmax_of(const Term& logits, const Term& shifted, const Axes& axes) {
  const Term powers = call(Op::exp, shifted);
  const Term total = row_sum(powers, axes);
  if (!is_differentiating()) return powers / total;
  const Term same = call(Op::exp, relative_to_dominant(shifted, logits, is_less(total, 2), axes));
  return same / row_sum(same, axes);
}

/// `sum(exp(shifted)) - 1`. The largest term is 1, and is kept out of the sum of the others, which
/// may be far smaller.
Term excess_of(const Term& shifted, const Axes& axes) {
  const Term powers = call(Op::exp, shifted);
  const Term is_largest = is_equal(powers, 1);
  const auto [rest, ties] =
      row_sums(choose(is_largest, 0, powers), choose(is_largest, powers, 0), axes);
  return convert(rest + (ties - 1), shifted.formula->type);
}

Term log_sum_exp_of(const Term& x, const Axes& axes) {
  const Type type = x.formula->type;
  const Term real = call(Op::real, x), peak = detach(reduce(Reduction::max, real, axes, 0));
  // An infinite peak is not subtracted from itself.
  const Term shifted = with_derivatives_of(choose(is_equal(real, peak), 0, real - peak), real);
  if (is_complex(type)) {
    const Term angle = choose(is_equal(shifted, -HUGE_VAL), 0, call(Op::imag, x));
    return peak +
           call(Op::log, row_sum(call(Op::exp, call(Op::make_complex, shifted, angle)), axes));
  }
  const Term excess = excess_of(shifted, axes);
  Term value = peak + call(Op::log1p, excess);
  if (!is_differentiating()) return value;
  return with_derivatives_of(value, call(Op::log, row_sum(call(Op::exp, shifted), axes)));
}

Term log_softmax_of(const Term& logits, const Term& shifted, const Axes& axes) {
  const Term excess = excess_of(shifted, axes);
  Term value = shifted - call(Op::log1p, excess);
  if (!is_differentiating()) return value;
  const Term relative = relative_to_dominant(shifted, logits, is_less(excess, 1), axes);
  const Term total = with_derivatives_of(1 + excess, row_sum(call(Op::exp, relative), axes));
  // The slope is attached to each element, so that the sum of the cotangent fuses with the rest.
  return with_slopes(value, relative, 1, total, -1 / total);
}

/// `(x - mean(x)) / sqrt(var(x) + epsilon)`, and the factor `1 / sqrt(var(x) + epsilon)`.
struct Standardised {
  Term values;
  Term factor;
};

/// The first pass finds a rough mean, and a power of two that keeps the squares in range. The
/// second finds the variance and the error of the rough mean, which can exceed the spread when the
/// mean is large.
Standardised standardise(const Term& x, const Axes& axes, double epsilon) {
  const Type type = x.formula->type;
  const auto narrow = [&](const Term& wide) -> Term { return convert(wide, type); };
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= x.formula->shape[axis];

  const auto padded_count = static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  const Term part = x * (0.5 / padded_count);
  const auto [sum, sizes] = row_sums(part, call(Op::abs, part), axes);
  const double smallest = type == Type::f32 ? FLT_MIN : DBL_MIN;
  const Term size = call(Op::maximum, narrow(sizes), std::sqrt(std::max(epsilon, 0.0)) + smallest);
  const Term scale = 1 / power_of_two_near(size);
  const Term rough =
      x * scale - narrow(sum * scale * (2 * padded_count / static_cast<double>(count)));

  const auto [offsets, squares] = row_sums(rough, call(Op::square, rough), axes);
  const Term offset = offsets / count;
  const Term variance = narrow(squares - offset * offsets) * (1 / static_cast<double>(count));
  const Term total = variance + epsilon * scale * scale;
  // In a constant row of large numbers, the scaled epsilon underflows.
  const Term is_constant = is_less(total, epsilon > 0 ? smallest : -HUGE_VAL);
  const Term inverse = call(Op::rsqrt, choose(is_constant, 1, total));
  return {(rough - narrow(offset)) * inverse,
          choose(is_constant, 1 / std::sqrt(epsilon), inverse * scale)};
}

/// The derivatives are taken in units of the standard deviation, in which the mean is known to be
/// 0, the variance with epsilon is 1, and nothing overflows.
Term layer_norm_of(const Term& x, const Axes& axes, double epsilon) {
  const auto [values, factor] = standardise(x, axes, epsilon);
  if (!is_differentiating()) return values;
  const auto known = [&](int number, const Term& model) {
    const Formula value = scalar(number, x.formula->type, "layer_norm");
    return with_derivatives_of(broadcast(value, model.formula->shape, "layer_norm"), model);
  };
  const Term unit = with_slope(values, x, detach(factor));
  const Term mean = known(0, row_mean(unit, axes));
  const Term variance = known(1, row_mean(call(Op::square, unit), axes) - call(Op::square, mean));
  return with_derivatives_of(values, (unit - mean) * call(Op::rsqrt, variance));
}

}  // namespace

Tensor softmax(const Formula& x, std::int64_t axis, bool as_logarithm) {
  const DefaultFloatMode float_mode;
  const Axes along{normal_axis(axis, x->shape.rank(), as_logarithm ? "log_softmax" : "softmax")};
  if (count_of(x->shape) == 0) return evaluate(x);
  const Term logits = as_float(x);
  const Term shifted = logits - detach(reduce(Reduction::max, logits, along, 0));
  const Term y = (as_logarithm ? log_softmax_of : softmax_of)(logits, shifted, along);
  return evaluate_together({convert(y, x->type)}, place_of(x))[0];
}

Tensor log_sum_exp(const Formula& terms, const std::optional<Axes>& axes, bool keep) {
  const DefaultFloatMode float_mode;
  const AxisSet chosen = axis_set(axes, terms->shape.rank(), "logsumexp");
  Axes along;
  for (int axis = 0; axis < terms->shape.rank(); ++axis) {
    if (chosen[axis]) along.push_back(axis);
  }
  const Shape shape = reduced_shape(terms->shape, chosen, keep);
  const Type type = kind_of(terms->type) < Kind::floating ? Type::f64 : terms->type;
  const Formula result = count_of(terms->shape) == 0
                             ? broadcast(scalar(-HUGE_VAL, type, "logsumexp"), shape, "logsumexp")
                             : convert(log_sum_exp_of(as_float(convert(terms, type)), along), type);
  return reshaped(evaluate_together({result}, place_of(terms))[0], shape);
}

Tensor normalised(const Formula& x, const Shape& last, const Formula& weight, const Formula& bias,
                  double epsilon) {
  const DefaultFloatMode float_mode;
  const Place place = result_place({x, weight, bias}, "layer_norm");
  const int skipped = x->shape.rank() - last.rank();
  if (last.empty() || skipped < 0 ||
      !std::equal(last.begin(), last.end(), x->shape.begin() + skipped) ||
      (bias && bias->shape != last))
    throw ShapeError(
        text("layer_norm: the shape {} must end in {}, which is also that of any weight and bias.",
             to_string(x->shape), to_string(last)));
  Axes axes;
  for (int axis = skipped; axis < x->shape.rank(); ++axis) axes.push_back(axis);
  const Type type = weight ? promote(x->type, promote(weight->type, bias->type)) : x->type;
  Term y = as_float(convert(x, type));
  if (count_of(x->shape) > 0) y = layer_norm_of(y, axes, epsilon);
  if (weight) y = y * weight + bias;
  return evaluate_together({convert(y, type)}, place)[0];
}

}  // namespace weft::detail
