// Convolutions and pooling.
#include <algorithm>

#include "ops/conv/correlation.hpp"
#include "ops/evaluation.hpp"
#include "support/text.hpp"
#include "weft/nn.hpp"

namespace weft::detail {
namespace {

int space_rank(const Formula& x, const char* operation) {
  if (x->shape.rank() >= 3 && x->shape.rank() <= 5) return x->shape.rank() - 2;
  throw ShapeError(text(
      "{}: it takes the axes (batch, channels) and one to three of space, and the shape is {}.",
      operation, to_string(x->shape)));
}

Shape for_each_axis(Shape given, int rank, std::int64_t lowest, const char* operation,
                    const char* option) {
  const auto is_bad = [&](std::int64_t number) { return number < lowest || number >> 30 != 0; };
  if ((given.rank() != 1 && given.rank() != rank) || std::ranges::any_of(given, is_bad))
    throw ShapeError(text("{}: the {} is {}, and must be one number or {}, from {} and below 2^30.",
                          operation, option, to_string(given), rank, lowest));
  const std::int64_t first = given[0];
  given.resize(rank, first);
  return given;
}

void check_window(const Shape& signal, int axis, std::int64_t padding, std::int64_t taps,
                  std::int64_t dilation, const char* operation) {
  const std::int64_t padded = signal[axis + 2] + 2 * padding;
  if (taps > 0 && taps - 1 <= (padded - 1) / dilation && padded > 0) return;
  throw ShapeError(
      text("{}: a window of {}, dilated by {}, does not fit axis {} of the shape {}, padded by {}.",
           operation, taps, dilation, axis + 2, to_string(signal), padding));
}

Correlation geometry_for(const Formula& x, const Shape& filter, const nn::ConvOptions& options) {
  const int rank = space_rank(x, "conv");
  const Shape& signal = x->shape;
  const std::int64_t groups = options.groups;
  if (filter.size() != signal.size() || groups < 1 || filter[0] % groups != 0 ||
      signal[1] % groups != 0 || signal[1] / groups != filter[1]) {
    throw ShapeError(
        text("conv: for the shape {} in {} groups, the filter needs the axes (outputs, channels / "
             "groups, space...), with outputs a multiple of groups; its shape is {}.",
             to_string(signal), groups, to_string(filter)));
  }
  Correlation geometry{{},
                       for_each_axis(options.stride, rank, 1, "conv", "stride"),
                       for_each_axis(options.padding, rank, 0, "conv", "padding"),
                       for_each_axis(options.dilation, rank, 1, "conv", "dilation"),
                       groups,
                       Correlation::output};
  for (int axis = 0; axis < rank; ++axis)
    check_window(signal, axis, geometry.padding[axis], filter[axis + 2], geometry.dilation[axis],
                 "conv");
  geometry = forward_geometry(geometry, signal, filter);
  check_shape(geometry.shapes[Correlation::output], "conv");
  return geometry;
}

}  // namespace

Tensor convolved(const Formula& x, const Formula& weight, const Formula& bias,
                 const nn::ConvOptions& options) {
  const Place place = result_place({x, weight, bias}, "conv");
  const Correlation geometry = geometry_for(x, weight->shape, options);
  if (bias && bias->shape != Shape{weight->shape[0]})
    throw ShapeError(text("conv: the bias {} needs one element for each of the {} outputs.",
                          to_string(bias->shape), weight->shape[0]));
  const Type type = promote(promote(x->type, weight->type), bias ? bias->type : Type::b8);
  const Convolution conv{
      geometry, preference_of(Setting::conv), {options.precision == Precision::tf32}};
  const Type computed = type == Type::b8 ? Type::i32 : type;
  Formula y = convert(correlated(conv, convert(x, computed), convert(weight, computed)), type);
  if (bias) y = y + laid_along(bias, 1, y->shape.rank());
  return evaluate_together({y}, place)[0];
}

Tensor pooled(const Formula& x, Reduction reduction, const Shape& window,
              const nn::PoolOptions& options) {
  const bool is_max = reduction == Reduction::max;
  const char* name = is_max ? "max_pool" : "mean_pool";
  const int rank = space_rank(x, name);
  const Shape sizes = for_each_axis(window, rank, 1, name, "window");
  const Shape stride =
      for_each_axis(options.stride.empty() ? window : options.stride, rank, 1, name, "stride");
  const Shape padding = for_each_axis(options.padding, rank, 0, name, "padding");
  Shape shape{x->shape[0], x->shape[1]};
  Axes within;
  for (int axis = 0; axis < rank; ++axis) {
    if (2 * padding[axis] > sizes[axis])
      throw ShapeError(text("{}: the padding {} is more than half of the window {}.", name,
                            to_string(padding), to_string(sizes)));
    check_window(x->shape, axis, padding[axis], sizes[axis], 1, name);
    shape.push_back((x->shape[axis + 2] + 2 * padding[axis] - sizes[axis]) / stride[axis] + 1);
    within.push_back(3 + 2 * axis);
  }
  Formula windows =
      padded_in_space(x, padding, is_max ? extreme_value(x->type, false) : Literal(false));
  for (int axis = rank - 1; axis >= 0; --axis)
    windows = windows_along(windows, axis + 2, sizes[axis], stride[axis], 1);
  return reshaped(evaluate(reduce(reduction, windows, within, 0), place_of(x)), shape);
}

}  // namespace weft::detail
