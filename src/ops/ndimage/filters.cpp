// The linear filters: Gaussians, boxes, and weights of the user's.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/evaluation.hpp"
#include "ops/ndimage/separable.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// The weights of a correlation with a derivative of a Gaussian, whose samples sum to 1.
std::vector<double> gaussian_weights(double sigma, std::int64_t order, std::int64_t radius) {
  require_host_room((2 * radius + 1) * sizeof(double), "gaussian_filter");
  std::vector<double> weights(2 * radius + 1);
  const auto distance = [&](std::int64_t tap) { return static_cast<double>(tap - radius) / sigma; };
  for (std::int64_t tap = 0; tap <= 2 * radius; ++tap)
    weights[tap] = std::exp(-0.5 * distance(tap) * distance(tap));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (std::int64_t tap = 0; tap <= 2 * radius; ++tap) {
    // The recurrence of Hermite polynomials, with one more division by sigma for each derivative.
    double previous = 0, factor = 1;
    for (std::int64_t n = 0; n < order; ++n) {
      const double next =
          (distance(tap) * factor - static_cast<double>(n) * previous / sigma) / sigma;
      previous = std::exchange(factor, next);
    }
    weights[tap] *= factor / total;
  }
  return weights;
}

/// As in SciPy, a weight of 0 leaves its element out, even if that is a NaN. The derivative by such
/// a weight is still the element, wherever that is finite.
Term product_unless_zero(const Term& element, const Term& weight) {
  return choose(call(Op::isfinite, element) | call(Op::not_equal, weight, 0), element, 0) * weight;
}

}  // namespace

Tensor gaussian_filtered(const Formula& x, const NumberList& sigma,
                         const ndimage::GaussianOptions& options) {
  constexpr const char* name = "gaussian_filter";
  constexpr std::int64_t max_radius = 1 << 29, max_order = 1000;
  const DefaultFloatMode float_mode;
  const int rank = x->shape.rank();
  const Axes axes = filtered_axes(options.axes, rank, name);
  check_option_length(sigma.values.size(), axes, name, "sigma");
  check_option_length(options.order.size(), axes, name, "order");
  if (!options.radius.empty()) check_option_length(options.radius.size(), axes, name, "radius");

  SeparableFilter filter{neighbourhood_of(rank, 1, {.mode = options.mode}, name), {}, true};
  std::vector<std::vector<double>> tables;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const double width = sigma.values[i % sigma.values.size()];
    const std::int64_t order = options.order[i % options.order.size()];
    const double reach = options.radius.empty()
                             ? options.truncate * width
                             : static_cast<double>(options.radius[i % options.radius.size()]);
    if (!(width >= 0 && reach >= 0 && reach < max_radius)) {
      throw Error(
          text("{}: sigma is {} and the radius is {}. Neither may be negative or NaN, and "
               "the radius must be below 2^29.",
               name, width, reach));
    }
    if (order < 0 || order > max_order)
      throw Error(text("{}: the order {} is not from 0 to {}.", name, order, max_order));
    if (width <= 1e-15) continue;  // SciPy's threshold
    const auto radius = static_cast<std::int64_t>(std::floor(reach + 0.5));
    filter.axes.push_back(axes[i]);
    filter.box.size[axes[i]] = 2 * radius + 1;
    filter.box.before[axes[i]] = radius;
    filter.is_symmetric = filter.is_symmetric && order % 2 == 0;
    tables.push_back(gaussian_weights(width, order, radius));
  }
  return filtered_by_tables(filter, x, tables, options.cval);
}

Tensor uniform_filtered(const Formula& x, const Shape& size,
                        const ndimage::FilterOptions& options) {
  const DefaultFloatMode float_mode;
  const Neighbourhood box = neighbourhood_of(x->shape.rank(), size, options, "uniform_filter");
  const SeparableFilter filter{box, box.long_axes(), box.before == box.flipped().before};
  std::vector<std::vector<double>> tables;
  for (const std::int64_t axis : filter.axes) {
    require_host_room(box.size[axis] * sizeof(double), "uniform_filter");
    tables.emplace_back(box.size[axis], 1 / static_cast<double>(box.size[axis]));
  }
  return filtered_by_tables(filter, x, tables, options.cval);
}

Tensor weight_filtered(const Formula& x, const Formula& weights, bool flips, bool is_1d,
                       const ndimage::FilterOptions& options) {
  const char* name = flips ? "convolve" : "correlate";
  const Place place = result_place({x, weights}, name);
  const Type type = filtered_type(x->type, weights->type);
  Formula taps = spread_over_axes(weights, x->shape.rank(), options, name);
  Neighbourhood box = neighbourhood_of(x->shape.rank(), weights->shape, options, name);
  if (count_of(x->shape) == 0) return allocate(type, x->shape, place);
  if (flips) {
    box = box.flipped();
    taps = reindex(taps, flip_map(taps->shape, std::nullopt));
  } else if (is_complex(taps->type)) {
    taps = call(Op::conj, taps);
  }

  if (is_1d && !is_complex(taps->type)) {
    const SeparableFilter filter{box, filtered_axes(options.axes, x->shape.rank(), name), false};
    const Formula line = convert(flattened(taps), weight_type(type));
    return evaluate(convert(separably_filtered(filter, x, {line}, options.cval), type), place);
  }
  const Type computed = promote(type, Type::f32);
  taps = convert(taps, is_complex(taps->type) ? computed : real_type(computed));
  const Formula padded = materialised(
      padded_for(convert(x, computed), box, scalar(options.cval, computed, name)), place);
  return evaluate(convert(weighted_sums(padded, materialised(taps, place), box,
                                        is_1d ? plain_product : product_unless_zero),
                          type),
                  place);
}

}  // namespace weft::detail
