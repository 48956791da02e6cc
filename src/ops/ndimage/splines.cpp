// B-splines: the prefilter that finds their coefficients, and their values at given coordinates.
#include <algorithm>
#include <cmath>

#include "ops/evaluation.hpp"
#include "ops/ndimage/separable.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using SplineMode = ndimage::Mode;

constexpr int max_spline_order = 5;
/// The prefilter has no rule for `nearest` or `grid_constant`, so SciPy first pads by this much.
constexpr std::int64_t spline_margin = 12;
/// Up to this many, a point's terms are written out, and so share their weights and positions.
constexpr double max_spline_terms = 64;

void check_spline_order(int order, const char* operation) {
  if (order >= 0 && order <= max_spline_order) return;
  throw Error(text("{}: the order {} is not from 0 to {}.", operation, order, max_spline_order));
}

/// The poles of the filter that inverts a sampled B-spline. See M. Unser, "Splines: a perfect fit
/// for signal and image processing" (1999). The first is the largest.
std::vector<double> spline_poles(int order) {
  if (order <= 3) return {order == 2 ? std::sqrt(8.0) - 3 : std::sqrt(3.0) - 2};
  // With s = z + 1/z, the samples give s^2 + 2 b s + c = 0.
  const double b = order == 4 ? 38 : 13, c = order == 4 ? 228 : 64;
  const double far = -b - std::sqrt(b * b - c);
  const auto pole = [](double s) { return 2 / (s - std::sqrt(s * s - 4)); };
  return {pole(c / far), pole(far)};
}

/// That filter's impulse response, as far as it exceeds the rounding of `type`. It decays so fast
/// that a correlation replaces the usual recursion, and is parallel along the line.
std::vector<double> prefilter_weights(int order, Type type) {
  const std::vector<double> poles = spline_poles(order);
  const int bits = weight_type(type) == Type::f64 ? 56 : 27;
  const auto radius = static_cast<int>(std::ceil(-bits / std::log2(-poles[0])));
  std::vector<double> weights(2 * radius + 1);
  for (const double pole : poles) {
    // The partial fraction of this pole, in a product of filters that each keep a constant.
    double scale = (1 - pole) / (1 + pole);
    for (const double other : poles) {
      if (other != pole) scale *= (2 - other - 1 / other) / (pole + 1 / pole - other - 1 / other);
    }
    for (int tap = 0; tap <= 2 * radius; ++tap)
      weights[tap] += scale * std::pow(pole, std::abs(tap - radius));
  }
  return weights;
}

/// The weights of `order + 1` consecutive coefficients at `t` in [0, 1], by the Cox-de Boor
/// recurrence. The order is at least 1.
Formulas spline_weights(const Term& t, int order) {
  Formulas rising{t}, falling{1 - t}, weights{falling[0], t};  // t + k and k + 1 - t
  for (int degree = 2; degree <= order; ++degree) {
    rising.push_back(t + (degree - 1));
    falling.push_back(degree - t);
    const Formula scale = scalar(1.0 / degree, t.formula->type, "map_coordinates");
    Formulas next{falling[0] * weights[0]};
    for (int i = 1; i < degree; ++i)
      next.push_back(rising[degree - i] * weights[i - 1] + falling[i] * weights[i]);
    next.push_back(t * weights.back());
    for (Formula& each : next) each = each * scale;
    weights = std::move(next);
  }
  return weights;
}

/// A coefficient that each point reads along one axis.
struct SplineTap {
  Formula offset;     ///< in the flattened coefficients
  Formula weight;     ///< null for 1
  Formula is_inside;  ///< null, or false where `cval` takes its place
};

/// One axis of the coefficients. A coordinate is split into an integer and a fraction, and only the
/// integer is folded into the axis, so a far coordinate loses no more precision than it has.
class SplineAxis {
 public:
  SplineAxis(const Formula& coordinate, std::int64_t extent, std::int64_t margin,
             const ndimage::SplineOptions& options)
      : extent_(extent), order_(options.order), mode_(options.mode.value) {
    const Term floor = call(Op::floor, coordinate);
    cell_ = convert(floor, Type::i64);
    fraction_ = coordinate - floor;

    is_inside_ = call(Op::greater_equal, coordinate, 0) &
                 (is_less(cell_, last_) | (is_equal(cell_, last_) & is_equal(fraction_, 0)));
    if (mode_ == SplineMode::wrap) {
      const Term wrapped = call(Op::mod, cell_, std::max<std::int64_t>(extent - 1, 1));
      const Term is_seam = is_less(cell_, 0) & is_equal(wrapped, 0) & is_equal(fraction_, 0);
      cell_ = choose(is_inside_, cell_, choose(is_seam, last_, wrapped));
    } else if (repeats()) {
      cell_ = call(Op::mod, cell_, period_);
    } else {
      const std::int64_t reach = mode_ == SplineMode::constant ? 0 : margin + max_spline_order;
      cell_ = clamped(cell_, -reach, extent - 1 - margin + reach) + margin;
      fraction_ = choose(call(Op::isinf, coordinate), 0, fraction_);
    }
    is_number_ = is_equal(fraction_, fraction_);
    if (order_ % 2 == 0) centre_on_nearest(coordinate);
  }

  /// Whether the coordinate lies between the first element and the last.
  const Formula& is_inside() const { return is_inside_; }
  /// False for NaN, and for an infinity where the axis repeats.
  const Formula& is_number() const { return is_number_; }

  /// The `order + 1` taps, with weights of this type.
  std::vector<SplineTap> taps(const Formula& stride, Type type) const {
    std::vector<SplineTap> all;
    for (int step = -order_ / 2; const Formula& weight : weights(type))
      all.push_back(tap(step++, weight, stride));
    return all;
  }
  /// The same as one tap, which varies along `axis` of `count` new axes before those of the points.
  SplineTap stacked_taps(const Formula& stride, Type type, int axis, int count) const {
    const Formula number = laid_along(iota(order_ + 1), axis, count + cell_->shape.rank());
    const Formulas each = weights(type);
    Formula weight = each[0];
    for (int i = 1; i <= order_; ++i) weight = choose(is_equal(number, i), each[i], weight);
    return tap(number - order_ / 2, weight, stride);
  }

 private:
  Formulas weights(Type type) const {
    return order_ == 0 ? Formulas(1) : spline_weights(convert(fraction_, type), order_);
  }
  SplineTap tap(const Term& step, const Formula& weight, const Formula& stride) const {
    const Term index = cell_ + step, position = folded(index);
    return {position * stride, weight,
            mode_ == SplineMode::grid_constant ? Formula(is_equal(index, position)) : nullptr};
  }

  bool repeats() const {
    return mode_ == SplineMode::reflect || mode_ == SplineMode::mirror ||
           mode_ == SplineMode::grid_wrap;
  }
  /// That of the coefficients, which `constant` and `wrap` mirror.
  std::int64_t period() const {
    if (mode_ == SplineMode::grid_wrap) return extent_;
    return std::max<std::int64_t>(2 * extent_ - (mode_ == SplineMode::reflect ? 0 : 2), 1);
  }

  /// A spline of even order has its knots halfway between the elements. SciPy rounds a half up
  /// after it has reflected the coordinate, so in a mirror image a half is rounded down.
  void centre_on_nearest(const Formula& coordinate) {
    Term rounds_up = call(Op::greater_equal, fraction_, 0.5);
    if (order_ == 0 && (mode_ == SplineMode::reflect || mode_ == SplineMode::mirror)) {
      Term first_image = extent_;
      if (mode_ == SplineMode::mirror)
        first_image = extent_ - convert(is_less(coordinate, 0), Type::i64);
      rounds_up = choose(is_less(cell_, first_image), rounds_up, is_less(0.5, fraction_));
    }
    cell_ = cell_ + convert(rounds_up, Type::i64);
    fraction_ = choose(rounds_up, fraction_ - 0.5, fraction_ + 0.5);
  }

  Term folded(const Term& index) const {
    if (mode_ == SplineMode::nearest || mode_ == SplineMode::grid_constant)
      return clamped(index, zero_, last_);
    // An index is within a few steps of the first period, so a long one needs no division.
    Term phase = period() <= max_spline_order
                     ? call(Op::mod, index, period_)
                     : choose(is_less(index, zero_), index + period_,
                              choose(is_less(index, period_), index, index - period_));
    if (mode_ == SplineMode::grid_wrap) return phase;
    return call(Op::minimum, phase, mirror_ - phase);
  }
  static Formula index_scalar(std::int64_t value) {
    return scalar(value, Type::i64, "map_coordinates");
  }

  std::int64_t extent_;
  int order_;
  SplineMode mode_;
  // The taps share these, since a kernel takes only so many scalars.
  Formula zero_ = index_scalar(0), last_ = index_scalar(extent_ - 1),
          period_ = index_scalar(period());
  Formula mirror_ = index_scalar(period() - (mode_ == SplineMode::reflect ? 1 : 0));
  Formula cell_, fraction_, is_inside_, is_number_;
};

/// Sums over the taps of these axes. `chosen` holds the offset and the test of the earlier axes.
Formula sum_over_taps(const Formula& coefficients, std::span<const std::vector<SplineTap>> axes,
                      const SplineTap& chosen, const Formula& cval) {
  if (axes.empty()) {
    const Formula value = convert(gather(coefficients, chosen.offset, 0), cval->type);
    return chosen.is_inside ? Formula(choose(chosen.is_inside, value, cval)) : value;
  }
  Formula total;
  for (const SplineTap& tap : axes[0]) {
    SplineTap next = tap;
    if (chosen.offset) next.offset = chosen.offset + tap.offset;
    if (chosen.is_inside) next.is_inside = chosen.is_inside & tap.is_inside;
    Term term = sum_over_taps(coefficients, axes.subspan(1), next, cval);
    if (tap.weight) term = by_parts(term, [&](const Term& part) { return part * tap.weight; });
    total = total ? total + term : term;
  }
  return total;
}

/// The derivative of each gather fills an array like the coefficients. So all the terms are one
/// gather if it will be differentiated, or if they are too many to write out.
Formula spline_values(const Formula& coefficients, const std::vector<SplineAxis>& axes, int order,
                      const Formula& cval) {
  const int rank = coefficients->shape.rank();
  const bool is_stacked = is_differentiating() || std::pow(order + 1, rank) > max_spline_terms;
  const Type type = real_type(cval->type);
  std::vector<std::vector<SplineTap>> taps;
  std::int64_t elements = count_of(coefficients->shape);
  for (int axis = 0; axis < rank; ++axis) {
    elements /= coefficients->shape[axis];
    const Formula stride = scalar(elements, Type::i64, "map_coordinates");
    taps.push_back(is_stacked ? std::vector{axes[axis].stacked_taps(stride, type, axis, rank)}
                              : axes[axis].taps(stride, type));
  }
  Formula terms = sum_over_taps(flattened(coefficients), taps, {}, cval);
  if (!is_stacked) return terms;
  return convert(reduce(Reduction::sum, terms, natural_order(rank), 0), cval->type);
}

}  // namespace

Tensor spline_filtered(const Formula& x, int order, ndimage::Mode mode) {
  check_spline_order(order, "spline_filter");
  const DefaultFloatMode float_mode;
  const bool reflects = mode == SplineMode::reflect || mode == SplineMode::nearest;
  if (mode != SplineMode::grid_wrap) mode = reflects ? SplineMode::reflect : SplineMode::mirror;
  const std::vector<double> weights =
      order < 2 ? std::vector{1.0} : prefilter_weights(order, filtered_type(x->type));
  Shape size;
  for (const std::int64_t extent : x->shape) size.push_back(extent > 1 ? std::ssize(weights) : 1);
  const Neighbourhood box = neighbourhood_of(size.rank(), size, {.mode = mode}, "spline_filter");
  const Axes axes = box.long_axes();
  return filtered_by_tables({box, axes, true}, x, std::vector(axes.size(), weights), 0);
}

Tensor spline_sampled(const Formula& x, const Formula& coordinates,
                      const ndimage::SplineOptions& options) {
  constexpr const char* name = "map_coordinates";
  check_spline_order(options.order, name);
  const int rank = x->shape.rank();
  if (rank == 0 || coordinates->shape.empty() || coordinates->shape[0] != rank) {
    throw ShapeError(
        text("{}: the coordinates have the shape {}, and their first axis needs one "
             "entry for each axis of the input, whose shape is {}.",
             name, to_string(coordinates->shape), to_string(x->shape)));
  }
  const Place place = result_place({x, coordinates}, name);
  const Shape shape = taken_shape(coordinates->shape, {}, 0);
  const Type type = filtered_type(x->type), computed = promote(type, Type::f32);
  if (count_of(shape) == 0) return allocate(type, shape, place);
  if (count_of(x->shape) == 0)
    throw ShapeError(text("{}: the input's shape {} has no elements.", name, to_string(x->shape)));

  const SplineMode mode = options.mode.value;
  const Formula cval = scalar(options.cval, computed, name);
  Formula coefficients = x;
  std::int64_t margin = 0;
  if (options.prefilter && options.order > 1) {
    if (mode == SplineMode::nearest || mode == SplineMode::grid_constant) margin = spline_margin;
    if (margin > 0 || is_half(x->type)) coefficients = convert(x, computed);
    coefficients = pad(coefficients, {margin, margin}, pad_mode_of(mode), cval);
    coefficients = read(spline_filtered(coefficients, options.order, mode));
  }

  const Type real = promote(filtered_type(coordinates->type), weight_type(type));
  std::vector<SplineAxis> axes;
  Formula is_defined;
  for (int axis = 0; axis < rank; ++axis) {
    const Formula coordinate = reshape(part_along(coordinates, 0, axis, axis + 1), shape);
    const SplineAxis& along =
        axes.emplace_back(convert(coordinate, real), coefficients->shape[axis], margin, options);
    const Formula& holds = mode == SplineMode::constant ? along.is_inside() : along.is_number();
    is_defined = is_defined ? Formula(is_defined & holds) : holds;
  }
  const Formula values =
      reshape(spline_values(materialised(coefficients, place), axes, options.order, cval), shape);
  const Formula otherwise = mode == SplineMode::constant ? cval : scalar(NAN, computed, name);
  return evaluate(convert(choose(is_defined, values, otherwise), type), place);
}

}  // namespace weft::detail
