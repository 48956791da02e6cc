// Counts and sums in bins: segment sums, bincount and histograms.
#include <algorithm>
#include <cmath>

#include "ops/evaluation.hpp"
#include "ops/scatter/scatter.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"
#include "weft/indexing.hpp"
#include "weft/statistics.hpp"

namespace weft::detail {
namespace {

/// Adds each part along the first axis of `values` to the bin at its position, unless that is -1.
/// Floating sums take no atomics, so their bits are the same at each run.
Tensor sums_in_bins(const Formula& positions, const Formula& values, std::int64_t bins,
                    Place place) {
  const Type type = result_type(Reduction::sum, values->type);
  const bool is_exact = kind_of(type) < Kind::floating;
  const Formula terms = convert(values, is_exact ? type : wide_type(type));
  Shape shape = values->shape;
  shape[0] = bins;
  const Tensor sums = filled(shape, scalar(false, terms->type, "segment_sum"), place.device);
  const Formula targets = laid_along(positions, 0, shape.rank());
  // The sorted path sums by a scan of structs, which has no derivative.
  if (is_exact || place.device.is_cpu() || is_differentiating()) {
    scatter_along(sums, targets, terms, 0, node::Scatter::Mode::add);
  } else if (count_of(values->shape) > 0) {
    const PositionRuns runs = runs_of(targets, bins, 0);
    scatter_along(sums, runs.ends, sums_of_runs(runs.sorted, gather_along(terms, runs.order, 0), 0),
                  0, node::Scatter::Mode::distinct);
  }
  return terms->type == type && place == Place(place.device)
             ? sums
             : evaluate(convert(read(sums), type), place);
}

Tensor counts_in_bins(const Formula& positions, const Formula& weights, std::int64_t bins,
                      Place place) {
  if (weights) return sums_in_bins(positions, flattened(weights), bins, place);
  // Atomics of 32 bits are the fast ones.
  const Type type = positions->shape[0] >> 32 == 0 ? Type::u32 : Type::u64;
  const Tensor counts = filled({bins}, scalar(0, type, "bincount"), place.device);
  scatter_along(counts, positions, scalar(1, type, "bincount"), 0, node::Scatter::Mode::add);
  return evaluate(convert(read(counts), Type::i64), place);
}

Interval range_for(const Formula& values, const std::optional<Interval>& given, Place place) {
  Interval range = given.value_or(Interval{0, 1});
  if (!given && count_of(values->shape) > 0)
    range = {reduce_to_host<double>(Reduction::min, values, place),
             reduce_to_host<double>(Reduction::max, values, place)};
  if (!std::isfinite(range.high - range.low) || range.low > range.high) {
    throw Error(
        text("histogram: the range from {} to {} is not finite and ascending. Give one that is.",
             range.low, range.high));
  }
  return range.low == range.high ? Interval{range.low - 0.5, range.high + 0.5} : range;
}

void check_weights(const Formula& values, const Formula& weights, const char* operation) {
  if (!weights || weights->shape == values->shape) return;
  throw ShapeError(text("{}: the weights {} need the shape of the array, {}.", operation,
                        to_string(weights->shape), to_string(values->shape)));
}

}  // namespace

Tensor segment_sums(const Formula& values, const Formula& segments, std::int64_t count) {
  constexpr const char* name = "segment_sum";
  const Place place = result_place({values, segments}, name);
  if (values->shape.empty() || segments->shape != Shape{values->shape[0]}) {
    throw ShapeError(
        text("{}: the segment numbers {} must be a vector as long as the first axis of {}.", name,
             to_string(segments->shape), to_string(values->shape)));
  }
  check_shape({count}, name);
  if (count == 0 && values->shape[0] > 0)
    throw IndexError("segment_sum: there are values, and no segments.");
  return sums_in_bins(checked(segments, count, false, "segment_sum: there is no segment {}."),
                      values, count, place);
}

Tensor bin_counts(const Formula& bins, const Formula& weights, std::int64_t min_length) {
  const Place place = result_place({bins, weights}, "bincount");
  if (bins->shape.rank() != 1)
    throw ShapeError(text("bincount: it takes a vector, and the shape is {}. Use ravel.",
                          to_string(bins->shape)));
  check_weights(bins, weights, "bincount");
  check_shape({min_length}, "bincount");
  std::int64_t length = min_length;
  if (bins->shape[0] > 0) {
    // A negative number wraps to a huge one, so one pass finds both.
    const auto top = reduce_to_host<std::uint64_t>(Reduction::max, convert(bins, Type::u64), place);
    if (top >> 63 != 0 && is_signed(bins->type))
      throw IndexError(text("bincount: there is no bin {}.", static_cast<std::int64_t>(top)));
    length = std::max(length, std::min<std::int64_t>(to_index(top), INT64_MAX - 1) + 1);
  }
  check_shape({length}, "bincount");
  return counts_in_bins(convert(bins, Type::i64), weights, length, place);
}

std::array<Tensor, 2> even_histogram(const Formula& values, std::int64_t bins,
                                     const std::optional<Interval>& range, const Formula& weights) {
  const DefaultFloatMode float_mode;
  const Place place = result_place({values, weights}, "histogram");
  check_weights(values, weights, "histogram");
  if (bins < 1) throw ShapeError(text("histogram: it needs at least one bin, and got {}.", bins));
  check_shape({bins}, "histogram");
  check_shape({bins + 1}, "histogram");
  const auto [low, high] = range_for(values, range, place);
  const Tensor edges = evenly_spaced(Type::f64, low, high, bins + 1, true, place);
  const double width = (high - low) / static_cast<double>(bins);
  if (width < 0x1p-48 * std::max({std::abs(low), std::abs(high), 0x1p-900}))
    return histogram_between(values, read(edges), weights);

  // Arithmetic finds such a wide bin to within one, and comparing with the edges settles it.
  const Formula wide = convert(flattened(values), Type::f64);
  const Term guess = clamped(convert((wide - low) * (1 / width), Type::i64), 0, bins - 1);
  const auto reaches = [&](int edge) {
    return call(Op::greater_equal, wide,
                gather(part_along(read(edges), 0, edge, bins + edge), guess, 0));
  };
  const Term bin = guess - call(Op::logical_not, reaches(0)) + reaches(1);
  const Term inside =
      choose(call(Op::less_equal, wide, high), call(Op::minimum, bin, bins - 1), -1);
  return {counts_in_bins(inside, weights, bins, place), edges};
}

std::array<Tensor, 2> histogram_between(const Formula& values, const Formula& edges,
                                        const Formula& weights) {
  const Place place = result_place({values, edges, weights}, "histogram");
  check_weights(values, weights, "histogram");
  if (edges->shape.rank() != 1 || edges->shape[0] < 2)
    throw ShapeError(
        text("histogram: the edges must be a vector of two or more, and the shape is {}.",
             to_string(edges->shape)));
  const Tensor kept = evaluate(convert(edges, Type::f64), place);
  const std::int64_t bins = edges->shape[0] - 1;
  const Formula lower = part_along(read(kept), 0, 0, bins);
  const Formula ascends = operate(Op::less_equal, lower, part_along(read(kept), 0, 1, bins + 1));
  Term first = 1;
  if (is_tracing()) {
    // Edges that do not ascend are reported like a bad index. Otherwise the check gives 0.
    const Formula faults = reshape(
        reduce(Reduction::count_nonzero, operate(Op::logical_not, ascends), std::nullopt, 0), {});
    first = checked(faults, 1, false, "histogram: the edges must ascend, and {} do not.") + 1;
  } else if (!reduce_to_host<bool>(Reduction::all, ascends, place)) {
    throw Error("histogram: the edges must ascend, and hold no NaN.");
  }
  const Formula wide = convert(flattened(values), Type::f64);
  const Formula bin = search(lower, wide, true) - first;
  const Formula inside = operate(Op::less_equal, wide, part_along(read(kept), 0, bins, bins + 1));
  return {counts_in_bins(choose(inside, bin, -1), weights, bins, place), kept};
}

}  // namespace weft::detail
