// The linear filters: the mean of a box, and sums with the user's weights.
#include "ops/evaluation.hpp"
#include "ops/ndimage/box_correlation.hpp"
#include "ops/ndimage/separable.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {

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

  const Type computed = promote(type, Type::f32);
  taps = convert(taps, is_complex(taps->type) ? computed : real_type(computed));
  Formula sums;
  if (const Axes axes = box.long_axes(); axes.size() == 1 && !is_complex(taps->type)) {
    sums = separably_filtered({box, axes, false, !is_1d}, x, {flattened(taps)}, options.cval);
  } else {
    const Formula cval = scalar(options.cval, computed, name);
    sums = box_correlated(padded_for(convert(x, computed), box, cval), taps, !is_1d);
  }
  return evaluate(convert(sums, type), place);
}

}  // namespace weft::detail
