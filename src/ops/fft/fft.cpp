// Transforms without a plan, their frequencies, and the cache's controls.
#include "weft/fft.hpp"

#include "device/vendor/plan_cache.hpp"
#include "graph/term.hpp"
#include "ops/fft/setup.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft {
namespace detail {

Tensor transformed(Formula source, const FourierRequest& request) {
  const Place place = place_of(source);
  const FourierSetup setup(request, source->shape, source->type, place.device);
  return evaluate(setup(setup.fitted(std::move(source))), place);
}

Tensor hermitian_transformed(Formula source, FourierRequest request) {
  const Place place = place_of(source);
  request.norm = opposite_of(request.norm);
  const FourierSetup setup(request, source->shape, source->type, place.device);
  source = setup.fitted(std::move(source));
  if (request.kind == FourierKind::rfft) return evaluate(call(Op::conj, setup(source)), place);
  return evaluate(setup(call(Op::conj, source)), place);
}

Tensor frequencies(Type type, std::int64_t length, double spacing, bool real_samples, Place place) {
  const DefaultFloatMode float_mode;
  const char* name = real_samples ? "rfftfreq" : "fftfreq";
  if (length < 1)
    throw ShapeError(text("{}: it needs at least one sample, and n is {}.", name, length));
  check_shape({length}, name);
  if (spacing == 0) throw ShapeError(text("{}: the spacing is 0.", name));
  Formula bins = iota(real_samples ? bins_of(length) : length);
  if (!real_samples) bins = choose(is_less(bins, (length + 1) / 2), bins, bins - length);
  const double step = 1 / (static_cast<double>(length) * spacing);
  return evaluate(convert(bins * step, type), place);
}

Tensor centred(Formula source, const std::optional<Axes>& axes, bool back) {
  const Shape shape = source->shape;
  const AxisSet chosen = axis_set(axes, shape.rank(), back ? "ifftshift" : "fftshift");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (chosen[axis])
      source = roll(std::move(source), {(back ? -1 : 1) * (shape[axis] / 2)}, Axes{axis});
  }
  return evaluate(source);
}

}  // namespace detail

fft::CacheInfo fft::cache_info(Device device) {
  const auto [kept, hits, misses, evictions] =
      detail::PlanCache::of(detail::context_of(device)).figures();
  return {kept.entries, kept.bytes, hits, misses, evictions, kept.max_entries, kept.max_bytes};
}

void fft::set_cache_limit(Device device, std::size_t plans, std::size_t bytes) {
  detail::PlanCache::of(detail::context_of(device)).set_limits(plans, bytes);
}

}  // namespace weft
