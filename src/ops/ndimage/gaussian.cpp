// The Gaussian filter. Its weights are computed on the host, unless sigma is an array.
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/evaluation.hpp"
#include "ops/ndimage/separable.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr const char* gaussian_name = "gaussian_filter";
/// SciPy skips an axis whose sigma is no larger.
constexpr double negligible_sigma = 1e-15;

/// The factor that turns a Gaussian into the weights for its derivative of this order, at
/// `distance` sigmas from its centre. This is the recurrence of the Hermite polynomials.
template <class Number>
Number hermite_factor(const Number& distance, const Number& sigma, std::int64_t order) {
  Number previous = 0, factor = 1;
  for (std::int64_t n = 0; n < order; ++n) {
    const Number next = (distance * factor - previous / sigma * static_cast<double>(n)) / sigma;
    previous = std::exchange(factor, next);
  }
  return factor;
}

/// As in SciPy, the samples of the Gaussian itself sum to 1.
std::vector<double> gaussian_table(double sigma, std::int64_t order, std::int64_t radius) {
  require_host_room((2 * radius + 1) * sizeof(double), gaussian_name);
  std::vector<double> weights(2 * radius + 1);
  const auto distance = [&](std::int64_t tap) { return static_cast<double>(tap - radius) / sigma; };
  for (std::int64_t tap = 0; tap <= 2 * radius; ++tap)
    weights[tap] = std::exp(-0.5 * distance(tap) * distance(tap));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (std::int64_t tap = 0; tap <= 2 * radius; ++tap)
    weights[tap] *= hermite_factor(distance(tap), sigma, order) / total;
  return weights;
}

/// The same from a 0-d array. A negligible sigma gives a 1 among zeros.
Formula gaussian_formula(const Term& given, std::int64_t order, std::int64_t radius) {
  const Term is_skipped = call(Op::less_equal, given, negligible_sigma);
  const Term sigma = choose(is_skipped, 1, given), offset = iota(2 * radius + 1) - radius;
  const Term distance = offset / sigma, bell = call(Op::exp, -0.5 * distance * distance);
  const Term weights = bell / reduce(Reduction::sum, bell, std::nullopt, 0);
  return choose(is_skipped, is_equal(offset, 0), weights * hermite_factor(distance, sigma, order));
}

/// Builds the filter, one axis at a time.
class GaussianAxes {
 public:
  GaussianAxes(int rank, const Shape& sigmas, const ndimage::GaussianOptions& options)
      : axes(filtered_axes(options.axes, rank, gaussian_name)),
        filter{neighbourhood_of(rank, 1, {.mode = options.mode}, gaussian_name), {}, true},
        options_(options) {
    if (sigmas.rank() > 1) {
      throw ShapeError(text("{}: sigma has the shape {}. Give one number, or a list.",
                            gaussian_name, to_string(sigmas)));
    }
    check_option_length(count_of(sigmas), axes, gaussian_name, "sigma");
    check_option_length(options.order.size(), axes, gaussian_name, "order");
    if (!options.radius.empty())
      check_option_length(options.radius.size(), axes, gaussian_name, "radius");
  }

  /// Adds the `i`th of the axes, and gives its order and radius. `sigma` counts only if the options
  /// have no radius.
  std::pair<std::int64_t, std::int64_t> add(std::size_t i, double sigma) {
    constexpr std::int64_t max_radius = 1 << 29, max_order = 1000;
    const std::int64_t order = options_.order[i % options_.order.size()];
    const Shape& radii = options_.radius;
    const double reach =
        radii.empty() ? options_.truncate * sigma : static_cast<double>(radii[i % radii.size()]);
    if (!(reach >= 0 && reach < max_radius)) {
      throw Error(
          text("{}: the radius is {}, and must be from 0 to 2^29. By default it is "
               "truncate times sigma.",
               gaussian_name, reach));
    }
    if (order < 0 || order > max_order)
      throw Error(text("{}: the order {} is not from 0 to {}.", gaussian_name, order, max_order));
    const auto radius = static_cast<std::int64_t>(std::floor(reach + 0.5));
    filter.axes.push_back(axes[i]);
    filter.box.size[axes[i]] = 2 * radius + 1;
    filter.box.before[axes[i]] = radius;
    filter.is_symmetric = filter.is_symmetric && order % 2 == 0;
    return {order, radius};
  }

  Axes axes;
  SeparableFilter filter;

 private:
  const ndimage::GaussianOptions& options_;
};

}  // namespace

Tensor gaussian_filtered(const Formula& x, const NumberList& sigma,
                         const ndimage::GaussianOptions& options) {
  const DefaultFloatMode float_mode;
  GaussianAxes gaussian(x->shape.rank(), sigma.shape, options);
  std::vector<std::vector<double>> tables;
  for (std::size_t i = 0; i < gaussian.axes.size(); ++i) {
    const double width = sigma.values[i % sigma.values.size()];
    if (!(width >= 0))
      throw Error(text("{}: sigma is {}, and must be 0 or more.", gaussian_name, width));
    if (width <= negligible_sigma) continue;
    const auto [order, radius] = gaussian.add(i, width);
    tables.push_back(gaussian_table(width, order, radius));
  }
  return filtered_by_tables(gaussian.filter, x, tables, options.cval);
}

Tensor gaussian_filtered_by(const Formula& x, const Formula& sigma,
                            const ndimage::GaussianOptions& options) {
  GaussianAxes gaussian(x->shape.rank(), sigma->shape, options);
  const Formula sigmas = convert(flattened(sigma), Type::f64);
  const std::int64_t count = sigmas->shape[0];
  if (options.radius.empty()) {
    if (is_tracing()) {
      throw TraceError(
          "gaussian_filter: sigma is an array, so a traced function cannot derive the "
          "radius from it. Give one, as in {.radius = 8}, or pass sigma as a number.");
    }
    std::vector<double> numbers(count);
    read_out(sigmas, numbers.data());
    return gaussian_filtered(x, numbers, options);
  }
  const Type type = filtered_type(x->type);
  const Place place = result_place({x, sigma}, gaussian_name);
  if (gaussian.axes.empty() || count_of(x->shape) == 0) return evaluate(convert(x, type), place);
  const Term zero_if_valid =
      checked(choose(call(Op::greater_equal, sigmas, 0), 0, iota(count) + 1), 1, false,
              "gaussian_filter: sigma number {} is negative or NaN, and must be 0 or more.");
  Formulas weights;
  for (std::int64_t i = 0; i < gaussian.axes.rank(); ++i) {
    const auto [order, radius] = gaussian.add(i, 0);
    const Formula width = part_along(sigmas + zero_if_valid, 0, i % count, i % count + 1);
    weights.push_back(convert(gaussian_formula(width, order, radius), weight_type(type)));
  }
  gaussian.filter.skips_zeros = true;
  return evaluate(convert(separably_filtered(gaussian.filter, x, weights, options.cval), type),
                  place);
}

}  // namespace weft::detail
