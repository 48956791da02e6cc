// Shares the derivatives of repeated values, and takes limits where gaps vanish.
#include "ops/linalg/derivatives/spectrum.hpp"

#include <algorithm>
#include <cmath>

#include "passes/autodiff/bodies.hpp"
#include "passes/autodiff/forward.hpp"
#include "passes/autodiff/linearity.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "weft/core/error.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

/// The libraries compute equal values, and cotangents that cancel, to within this many epsilons of
/// the largest. More would merge values that are truly distinct.
constexpr double spectrum_roundings = 16;

/// Why a numerator is being differentiated. If that meets a later factorisation, it takes no limits
/// there, or the graph would double with each factorisation in a chain.
enum class Probe : std::uint8_t {
  none,
  slope,  ///< it must be exact, so those limits are NaN
  drift,  ///< it is only compared with 0, so those limits are left out
};
thread_local Probe running_probe = Probe::none;

struct Probing {
  explicit Probing(Probe probe) { running_probe = probe; }
  Probing(const Probing&) = delete;
  Probing& operator=(const Probing&) = delete;
  ~Probing() { running_probe = Probe::none; }
};

Formula gaps_of(const Formula& values, Spectrum::Gap gap) {
  if (gap == Spectrum::Gap::value) return as_row(values);
  return call(gap == Spectrum::Gap::sum ? Op::add : Op::subtract, as_row(values),
              as_column(values));
}

/// The results if the condition holds, and otherwise zeros. Only the nodes that are not among the
/// `known` are computed inside the branch.
Formulas computed_if(const Formula& condition, const Formulas& results, const Formulas& known) {
  // Constants are left inside, and so is the operation of a scan, which is not an array.
  const std::unordered_set<Formula> is_known(known.begin(), known.end());
  std::unordered_set<const Node*> data, of_sides, outside;
  for (const Formula& node : in_order(results)) {
    const auto reads = [&](const std::unordered_set<const Node*>& set) {
      return std::ranges::any_of(node->operands,
                                 [&](const Formula& each) { return set.contains(each.get()); });
    };
    if (node->as<node::Traced>() != nullptr ||
        (node->as<node::Scan>() == nullptr && reads(of_sides))) {
      of_sides.insert(node.get());
    }
    if (node->as<node::Parameter>() != nullptr || node->as<node::Mark>() != nullptr || reads(data))
      data.insert(node.get());
    const Formula& source = node->as<node::GetResult>() != nullptr ? node->operands[0] : node;
    if (is_known.contains(source) && data.contains(node.get()) && !of_sides.contains(node.get()) &&
        !is_multi_output(*node))
      outside.insert(node.get());
  }
  const auto is_outside = [&](const Node& node) { return outside.contains(&node); };
  Formulas operands = in_order(results, is_outside), parameters, zeros;
  std::erase_if(operands, [&](const Formula& node) { return !is_outside(*node); });
  for (const Formula& node : operands)
    parameters.push_back(make_parameter(node->type, node->shape));
  for (const Formula& result : results) zeros.push_back(zeros_like(result));
  return make_control(
             {ControlFlow::Form::branch,
              {{parameters, substituted(results, operands, parameters)}, {parameters, zeros}}},
             operands, condition)
      .results;
}

/// The derivatives of the arrays as the sources move at the rates, computed only if `is_needed`
/// holds. They are NaN if they cannot be found.
Formulas derivatives_if(const Formula& is_needed, Probe probe, const Formulas& arrays,
                        const Formulas& sources, const Formulas& rates, std::int64_t memory) {
  Formulas seeds, unknown;
  for (const Formula& x : arrays) {
    seeds.push_back(plain_node(node::Mark{}, x->type, x->shape, {zeros_like(x)}));
    unknown.push_back(broadcast(scalar(NAN, x->type, "grad"), x->shape, "grad"));
  }
  if (running_probe != Probe::none || has_nonlinear_rule(arrays)) return unknown;
  const Probing scope(probe);
  // Unlike `forward`, two transpositions enter only the control flow that a cotangent reaches.
  try {
    const Formulas pulled = backward(arrays, seeds, sources, {Sweep::Guards::nothing, memory});
    return computed_if(is_needed,
                       backward(pulled, rates, seeds, {Sweep::Guards::elementwise_slopes, memory}),
                       in_order(arrays));
  } catch (const Unsupported&) {
    // The loss has no second derivative, which matters only if some values do repeat.
    return unknown;
  } catch (const TraceError&) {
    return unknown;
  }
}

/// A change with no pattern, of about the size of the largest element.
Formula irregular_change(const Formula& x, std::size_t number) {
  Formula direction = irregular_like(x, number);
  if (is_record(x->type)) return direction;
  const Formula size = reduce(Reduction::max, call(Op::abs, x), std::nullopt, 0);
  const Term factor = choose(call(Op::isfinite, size), one_if_zero(size), 1);
  return reshape(convert(direction * factor, x->type), x->shape);
}

}  // namespace

Formula even_shares(const Formula& is_tie, Type type) {
  const Formula ties = convert(is_tie, type);
  const Formula counts = convert(reduce(Reduction::sum, ties, Axes{2}, 0), type);
  // Taking the larger count of each pair keeps the weights symmetric, and the rest stays in place.
  const Formula shares = ties / call(Op::maximum, counts, swapped(counts));
  const Formula rest = 1 - convert(reduce(Reduction::sum, shares, Axes{2}, 0), type);
  return shares + diagonal_matrices(reshape(rest, {ties->shape[0], ties->shape[1]}));
}

Formula averaged(const Formula& g, const Formula& weights) {
  const Term terms = choose(is_equal(weights, 0), 0, weights * as_row(g));
  return reshape(convert(reduce(Reduction::sum, terms, Axes{2}, 0), g->type), g->shape);
}

Spectrum::Spectrum(const MatrixStep& step, std::size_t index, bool are_singular_values)
    : step_(step),
      index_(index),
      are_singular_values_(are_singular_values),
      values_(step.results[index]),
      largest_(largest_size(as_row(values_))),
      epsilon_(epsilon_of(values_->type)) {}

Term Spectrum::is_within(const Formula& gaps, double tolerance) const {
  return call(Op::less_equal, call(Op::abs, gaps), largest_ * tolerance);
}

Formula Spectrum::sharing() const {
  const double tolerance = spectrum_roundings * epsilon_;
  Formula weights =
      even_shares(is_within(gaps_of(values_, Gap::difference), tolerance), values_->type);
  if (!are_singular_values_) return weights;
  return choose(is_within(as_row(values_), tolerance) | is_within(as_column(values_), tolerance), 0,
                weights);
}

Formula Spectrum::shared() const {
  // A limit is taken along a path on which the values part.
  if (running_probe != Probe::none) return step_.cotangent(index_);
  const Formula g = step_.cotangent(index_), even = averaged(g, sharing());
  // Once the values move they no longer tie, so an enclosing derivative must see each one's own.
  return is_differentiating() ? with_derivatives_of(even, g).formula : even;
}

/// The inputs are the gaps, the limits, and where they are taken. The derivative of a limit by the
/// values is not that of its quotient, so it is NaN.
Formulas through_limit(const MatrixStep& step) {
  if (running_probe == Probe::drift) return {};
  const Formula g = step.cotangent(0);
  const Formula &gaps = step.inputs[0], &is_taken = step.inputs[2];
  const Formula by_gaps = call(Op::real, g) * choose(is_taken, scalar(NAN, gaps->type, "grad"), 0);
  if (step.first_input_varies && running_probe == Probe::slope) return {by_gaps};
  return {by_gaps, with_inner_rule(MatrixRule::limit, g, {gaps, g, is_taken})};
}

bool Spectrum::is_own(const Node& node) const {
  return node.as<node::GetResult>() != nullptr && node.operands[0] == step_.node;
}

Formulas Spectrum::slopes_of(const Formulas& arrays, const Formula& rates,
                             const Formula& is_needed) const {
  Formulas sources = in_order(arrays);
  std::erase_if(sources, [&](const Formula& node) {
    return !is_own(*node) || node->as<node::GetResult>()->index != index_;
  });
  if (sources.empty()) return {};
  return derivatives_if(is_needed, Probe::slope, arrays, sources, Formulas(sources.size(), rates),
                        step_.sweep.memory);
}

Formula Spectrum::turning(const Formula& vectors) const {
  const Formula gaps = gaps_of(values_, Gap::difference);
  const Formula angles =
      choose(is_within(gaps, spectrum_roundings * epsilon_), skew_part(irregular_like(gaps, 0)), 0);
  const std::int64_t rank = values_->shape[1];
  Formula first = matrix_product(part_along(vectors, 2, 0, rank), convert(angles, vectors->type));
  if (rank == vectors->shape[2]) return first;
  return concatenate({first, zeros_like(part_along(vectors, 2, rank, vectors->shape[2]))}, 2);
}

Formulas Spectrum::drifts_of(const Formulas& arrays, const Formula& is_needed) const {
  const Variation& variation = step_.variation;
  const std::unordered_set<const Node*> later = depending_on({step_.node}, in_order(arrays));
  // The results of other loops and factorisations count as inputs, to keep the derivative small.
  const auto is_input = [&](const Node& node) {
    return is_own(node) || variation.origins.contains(&node) ||
           (node.as<node::GetResult>() != nullptr && variation.nodes.contains(&node) &&
            !later.contains(&node));
  };
  Formulas sources, rates;
  for (const Formula& node : in_order(arrays, is_input)) {
    if (!is_input(*node) || !can_vary(node->type) || count_of(node->shape) == 0) continue;
    sources.push_back(node);
    if (!is_own(*node)) rates.push_back(irregular_change(node, sources.size()));
    else if (node->as<node::GetResult>()->index != index_) rates.push_back(turning(node));
    else rates.push_back(zeros_like(node));
  }
  return derivatives_if(is_needed, Probe::drift, arrays, sources, rates, step_.sweep.memory);
}

Formulas Spectrum::divided_without_limits(const std::vector<Quotient>& quotients) const {
  Formulas found;
  for (const Quotient& each : quotients) {
    const Formula gap = gaps_of(values_, each.gap);
    const Term is_apart =
        each.is_used & call(Op::logical_not, is_within(gap, spectrum_roundings * epsilon_));
    found.push_back(each.numerator * (1 / choose(is_apart, gap, INFINITY)));
  }
  found.push_back(step_.cotangent(index_));
  return found;
}

Formulas Spectrum::divided(const std::vector<Quotient>& quotients, const Formula& scale) const {
  if (running_probe == Probe::drift) return divided_without_limits(quotients);
  const Type real = values_->type;
  const double tie = spectrum_roundings * epsilon_;
  // Dividing by a gap below this would leave less than a third of the digits.
  const double near = std::pow(epsilon_, 2.0 / 3);
  // Any rates will do that are positive and distinct.
  const Formula rates =
      broadcast(convert(iota(values_->shape[1]) + 1, real), values_->shape, "grad");

  Formulas numerators, gaps;
  Formula is_any_near = scalar(false, Type::b8, "grad");
  for (const Quotient& each : quotients) {
    numerators.push_back(each.numerator);
    gaps.push_back(choose(each.is_used, gaps_of(values_, each.gap), INFINITY));
    is_any_near =
        is_any_near |
        Term(reshape(reduce(Reduction::any, is_within(gaps.back(), near), std::nullopt, 0), {}));
  }
  // The derivatives of the vectors' cotangents tell the size of the rounding errors in those of the
  // numerators. The cotangents themselves do not: they vanish at a tie for `log` at 1.
  Formulas watched = numerators;
  for (std::size_t i = 0; i < step_.results.size(); ++i) {
    if (i != index_ && step_.has(i)) watched.push_back(step_.cotangent(i));
  }
  const Formulas slopes = slopes_of(watched, rates, is_any_near);
  const Formulas drifts =
      running_probe == Probe::slope ? Formulas() : drifts_of(watched, is_any_near);
  Formula drift_scale = scale, column_scales = zeros_like(values_);
  for (std::size_t i = numerators.size(); i < watched.size(); ++i) {
    const double root_of_rows = std::sqrt(watched[i]->shape[1]);
    if (!drifts.empty()) drift_scale = drift_scale + largest_size(drifts[i]) * root_of_rows;
    if (slopes.empty()) continue;
    const Term sizes = call(Op::abs, detach(part_along(slopes[i], 2, 0, values_->shape[1])));
    const Term by_column = reduce(Reduction::max, sizes, Axes{1}, 0);
    column_scales = column_scales + reshape(by_column * largest_ * root_of_rows, values_->shape);
  }

  Formulas found;
  for (std::size_t i = 0; i < quotients.size(); ++i) {
    const Formula &numerator = numerators[i], &gap = gaps[i];
    const Term is_tie = is_within(gap, tie);
    const Formula limit =
        slopes.empty()
            ? zeros_like(numerator)
            : (slopes[i] * (1 / choose(quotients[i].is_used, gaps_of(rates, quotients[i].gap), 1)))
                  .formula;
    const Term of_values =
        gaps_of(column_scales, quotients[i].gap == Gap::value ? Gap::value : Gap::sum);
    // Beyond a tie the limit is taken only if it explains the numerator to within its rounding.
    const Term allowed = choose(is_tie, scale * std::sqrt(epsilon_) + of_values * tie, scale * tie);
    Formula is_taken = is_within(gap, near) &
                       call(Op::less_equal, call(Op::abs, numerator - gap * limit), allowed);
    if (!drifts.empty()) {
      is_taken = is_taken & call(Op::less_equal, call(Op::abs, drifts[i]),
                                 drift_scale * std::sqrt(epsilon_) + of_values * near);
    }
    const Term factor = choose(is_taken, 0, choose(is_tie, NAN, 1 / choose(is_tie, 1, gap)));
    found.push_back(numerator * factor);
    if (slopes.empty()) continue;
    const Formula taken = choose(is_taken, limit, 0);
    found.back() =
        found.back() + with_inner_rule(MatrixRule::limit, taken,
                                       {broadcast(gap, taken->shape, "grad"), taken, is_taken});
  }

  Formula g = step_.cotangent(index_);
  if (slopes.empty() && step_.has(index_)) {
    // With no limits to make up for it, treating equal values differently has no derivative.
    const Term size = call(Op::maximum, largest_size(as_row(g)), scale / one_if_zero(largest_));
    const Term allowed = reshape(size, {-1, 1}) * std::sqrt(epsilon_);
    const Term is_uneven = is_less(allowed, call(Op::abs, g - averaged(g, sharing())));
    g = g * choose(is_uneven, scalar(NAN, real, "grad"), 1);
  }
  found.push_back(g);
  return found;
}

}  // namespace weft::detail
