// Counts and sums in bins: segment sums, bincount and histograms.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/evaluation.hpp"
#include "ops/statistics/bin_sums.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"
#include "weft/indexing.hpp"
#include "weft/statistics.hpp"

namespace weft::detail {
namespace {

/// Adds each part along the first axis of `values` to the bin at its position, unless that is -1.
/// The sums accumulate in `working`, and are then converted to `type`.
Tensor sums_in_bins(const Formula& positions, const Formula& values, std::int64_t bins,
                    Type working, Type type, Place place) {
  Shape shape = values->shape;
  shape[0] = bins;
  check_shape(shape, "segment_sum");
  if (count_of(values->shape) == 0) return filled(shape, scalar(false, type, "segment_sum"), place);
  const Formula sums = bin_sums(positions, reshape(values, {values->shape[0], -1}), bins, working);
  return evaluate(reshape(convert(sums, type), shape), place);
}

Tensor counts_in_bins(const Formula& positions, const Formula& weights, std::int64_t bins,
                      Place place) {
  if (weights) return sums_in_bins(positions, flattened(weights), bins, place);
  // Atomics of 32 bits are the fast ones.
  const Type working = positions->shape[0] >> 32 == 0 ? Type::u32 : Type::u64;
  const Formula ones = broadcast(scalar(1, working, "bincount"), positions->shape, "bincount");
  return sums_in_bins(positions, ones, bins, working, Type::i64, place);
}

/// Equal bins. The numbers are 0-d formulas of doubles, and edge `i` is `i * width + low`.
struct EvenBins {
  Term low, high, width;
  /// `1 / width`, if the bins are known to be much wider than the gaps between doubles.
  Formula scale = nullptr;
};

/// The minimum and the maximum, in a vector of doubles.
Formula extremes_of(const Formula& values) {
  const auto extreme = [&](Reduction reduction) {
    return reshape(convert(reduce(reduction, values, std::nullopt, 0), Type::f64), {1});
  };
  return concatenate({extreme(Reduction::min), extreme(Reduction::max)}, 0);
}

EvenBins bins_in(Interval range, std::int64_t count) {
  if (!std::isfinite(range.high - range.low) || range.low > range.high) {
    throw Error(
        text("histogram: the range from {} to {} is not finite and ascending. Give one that is.",
             range.low, range.high));
  }
  if (range.low == range.high) range = {range.low - 0.5, range.high + 0.5};
  const double width = (range.high - range.low) / static_cast<double>(count);
  const bool is_wide =
      width >= 0x1p-48 * std::max({std::abs(range.low), std::abs(range.high), 0x1p-900});
  const auto number = [](double value) { return scalar(value, Type::f64, "histogram"); };
  return {number(range.low), number(range.high), number(width),
          is_wide ? number(1 / width) : nullptr};
}

/// The bins between the extremes of the values. A trace does the arithmetic of `bins_in` on the
/// device, and reports a range that is not finite like a bad index.
EvenBins bins_around(const Formula& values, std::int64_t count, Place place) {
  if (count_of(values->shape) == 0) return bins_in({0, 1}, count);
  const Formula extremes = materialised(extremes_of(values), place);
  if (!is_tracing()) {
    std::array<double, 2> both{};
    read_out(extremes, both.data());
    return bins_in({both[0], both[1]}, count);
  }
  const Term least = reshape(part_along(extremes, 0, 0, 1), {});
  const Term most = reshape(part_along(extremes, 0, 1, 2), {});
  const Term fault = convert(call(Op::logical_not, call(Op::isfinite, most - least)), Type::i64);
  const Term zero =
      checked(fault, 1, false, "histogram: the range is not finite. Give one that is.");
  const Term is_point = is_equal(least, most);
  const Term low = choose(is_equal(zero, 0), choose(is_point, least - 0.5, least), std::nan(""));
  const Term high = choose(is_point, most + 0.5, most);
  return {low, high, (high - low) / count};
}

Formula edges_of(const EvenBins& bins, std::int64_t count) {
  // A subnormal width may have been rounded up by so much that the edges pass the end.
  const Term edges =
      call(Op::minimum, convert(iota(count + 1), Type::f64) * bins.width + bins.low, bins.high);
  return choose(is_less(iota(count + 1), count), edges, bins.high);
}

/// The last bin whose lower edge each value reaches, or -1 for one outside the range. Arithmetic
/// finds it to within one, and comparing with the edges settles it.
Formula positions_in(const EvenBins& bins, std::int64_t count, const Term& x) {
  const auto last = static_cast<double>(count - 1);
  Term quotient = x - bins.low;
  if (bins.scale) {
    quotient = quotient * bins.scale;
  } else {
    // Many edges may round to one number: all those up to half the gap above it.
    const Term gap = call(Op::nextafter, x, std::numeric_limits<double>::infinity()) - x;
    quotient = (quotient + gap * 0.5) / bins.width;
  }
  const Term guess = call(Op::floor, choose(is_less(quotient, last), quotient, last));
  const auto is_below = [&](const Term& edge) { return is_less(x, edge * bins.width + bins.low); };
  const Term bin =
      choose(is_below(guess), guess - 1, choose(is_below(guess + 1), guess, guess + 1));
  const Term inside = choose(is_less(x, bins.high) & is_less(bin, last), bin, last);
  const Term position =
      choose(call(Op::less_equal, bins.low, x) & call(Op::less_equal, x, bins.high), inside, -1);
  // Few processors have a vector instruction that converts doubles to int64.
  return convert(convert(position, count >> 31 == 0 ? Type::i32 : Type::i64), Type::i64);
}

void check_weights(const Formula& values, const Formula& weights, const char* operation) {
  if (!weights || weights->shape == values->shape) return;
  throw ShapeError(text("{}: the weights {} need the shape of the array, {}.", operation,
                        to_string(weights->shape), to_string(values->shape)));
}

}  // namespace

Tensor sums_in_bins(const Formula& positions, const Formula& values, std::int64_t bins,
                    Place place) {
  const Type type = result_type(Reduction::sum, values->type);
  return sums_in_bins(positions, values, bins,
                      kind_of(type) < Kind::floating ? type : wide_type(type), type, place);
}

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
  const EvenBins even = range ? bins_in(*range, bins) : bins_around(values, bins, place);
  const Tensor edges = evaluate(edges_of(even, bins), place);
  const Formula positions = positions_in(even, bins, convert(flattened(values), Type::f64));
  return {counts_in_bins(positions, weights, bins, place), edges};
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
