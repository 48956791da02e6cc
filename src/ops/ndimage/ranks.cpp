// The filters that select an element of each window: its minimum, median or maximum.
#include <cmath>
#include <tuple>

#include "core/layout.hpp"
#include "ops/evaluation.hpp"
#include "ops/ndimage/neighbourhood.hpp"
#include "ops/sort/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// A box of up to this many elements is written out as one formula, which needs no temporary but
/// takes longer to compile.
constexpr std::int64_t max_unrolled_box = 49;
/// Bounds the memory of the windows that are sorted at once.
constexpr std::int64_t max_sorted_elements = 1 << 26;

const char* filter_name(WindowRank rank) {
  return rank == WindowRank::median    ? "median_filter"
         : rank == WindowRank::minimum ? "minimum_filter"
                                       : "maximum_filter";
}

Formula border_value(double cval, Type type, const char* operation) {
  if (kind_of(type) == Kind::floating) return scalar(cval, type, operation);
  const bool is_whole = cval == std::trunc(cval) && std::abs(cval) < 0x1p63;
  if (!is_whole || (type == Type::b8 && cval != 0 && cval != 1)) {
    throw Error(
        text("{}: cval is {}, which is not a value of {}. Cast the input to a floating type.",
             operation, cval, name_of(type)));
  }
  return scalar(static_cast<std::int64_t>(cval), type, operation);
}

/// The lesser and the greater of two numbers. Unlike `minimum` and `maximum`, it ignores NaN, so it
/// takes one comparison, and GCC can vectorise a chain of them.
std::pair<Formula, Formula> lesser_and_greater(const Formula& a, const Formula& b) {
  const Term is_ordered = is_less(a, b);
  return {choose(is_ordered, a, b), choose(is_ordered, b, a)};
}

/// Batcher's odd-even merge sort. Formulas are lazy, so only the comparisons on which the chosen
/// element depends are ever computed.
Formula selected_by_network(Formulas values, std::size_t position) {
  const std::size_t count = values.size();
  for (std::size_t run = 1; run < count; run *= 2) {
    for (std::size_t gap = run; gap > 0; gap /= 2) {
      for (std::size_t first = gap % run; first + gap < count; first += 2 * gap) {
        for (std::size_t low = first; low < first + gap && low + gap < count; ++low) {
          if (low / (2 * run) != (low + gap) / (2 * run)) continue;
          std::tie(values[low], values[low + gap]) =
              lesser_and_greater(values[low], values[low + gap]);
        }
      }
    }
  }
  return values[position];
}

/// `chosen`, or NaN if any candidate is. Its derivative is shared among the candidates that equal
/// it, which is a much shorter formula than the derivative of a network.
Formula floating_choice(Formula chosen, const Formulas& candidates) {
  Term has_nan = call(Op::isnan, candidates[0]);
  for (const Formula& candidate : std::span(candidates).subspan(1))
    has_nan = has_nan | call(Op::isnan, candidate);
  chosen = choose(has_nan, NAN, chosen);
  if (!is_differentiating()) return chosen;
  Term total = 0, count = 0;
  for (const Formula& candidate : candidates) {
    const Term equals = is_equal(candidate, chosen);
    total = total + choose(equals, candidate, 0);
    count = count + convert(equals, chosen->type);
  }
  return with_derivatives_of(chosen, total / call(Op::maximum, count, 1));
}

/// What takes the place of each element of the box that is not in the footprint: the highest or the
/// lowest value, in such numbers that the wanted element keeps its position in the sorted box.
Formula footprint_fillers(const Formula& mask, WindowRank rank, Type type) {
  const std::int64_t size = mask->shape[0];
  const Formula last = convert(reduce(Reduction::sum, mask, std::nullopt, 0), Type::i64) - 1;
  const Term used = checked(last, size, false,
                            text("{}: the footprint is empty, so it has no element {{}}. Make at "
                                 "least one element true.",
                                 filter_name(rank))) +
                    1;
  const Term position = rank == WindowRank::median    ? size / 2 - call(Op::floor_divide, used, 2)
                        : rank == WindowRank::minimum ? used * 0
                                                      : size - used;
  const Formula left_out =
      scan_along(convert(call(Op::logical_not, mask), Type::i64), 0, Reduction::sum, false);
  return choose(is_less(position, left_out), scalar(extreme_value(type, true), type, "filter"),
                scalar(extreme_value(type, false), type, "filter"));
}

/// A footprint in row-major order, or null formulas for a whole box.
struct WindowMask {
  Formula mask;
  Formula fillers;

  /// `part` takes a vector to the shape that broadcasts with `values`.
  template <class Part>
  Formula applied(const Formula& values, const Part& part) const {
    return mask ? Formula(choose(part(mask), values, part(fillers))) : values;
  }
};

Formula rank_of_views(const Formula& padded, const Neighbourhood& box, WindowRank rank,
                      const WindowMask& footprint) {
  Formulas views = shifted_views(padded, box);
  for (std::int64_t i = 0; i < std::ssize(views); ++i) {
    views[i] = footprint.applied(
        views[i], [&](const Formula& all) { return reshape(part_along(all, 0, i, i + 1), {}); });
  }
  Formula chosen = views[0];
  if (rank == WindowRank::median) {
    chosen = selected_by_network(views, views.size() / 2);
  } else {
    for (const Formula& view : std::span(views).subspan(1)) {
      const auto [lesser, greater] = lesser_and_greater(chosen, view);
      chosen = rank == WindowRank::minimum ? lesser : greater;
    }
  }
  return kind_of(chosen->type) == Kind::floating ? floating_choice(chosen, views) : chosen;
}

Tensor medians_by_sorting(const Formula& windows, const Shape& shape, Place place) {
  const std::int64_t size = count_of(windows->shape) / count_of(shape);
  Tensor result = allocate(windows->type, shape, place);
  for_each_slab(shape, divide_up(max_sorted_elements, size), [&](const IndexMap& slab) {
    IndexMap whole = identity_map(windows->shape);
    std::ranges::copy(slab.shape, whole.shape.begin());
    std::ranges::copy(slab.sources, whole.sources.begin());
    const Formula rows = sort_along(reshape(reindex(windows, whole), {-1, size}), 1, {});
    const Formula last = part_along(rows, 1, size - 1, size);
    const Formula middle = part_along(rows, 1, size / 2, size / 2 + 1);
    assign(reindexed(result, slab),
           reshape(choose(is_equal(last, last), middle, last), slab.shape));
  });
  return result;
}

Tensor ranked_in_box(const Formula& x, WindowRank rank, const Neighbourhood& box,
                     const WindowMask& footprint, const Formula& cval, Place place) {
  const Formula padded = materialised(padded_for(x, box, cval), place);
  if (count_of(box.size) <= max_unrolled_box)
    return evaluate(rank_of_views(padded, box, rank, footprint), place);
  const Formula windows = footprint.applied(box_windows(padded, box), [&](const Formula& all) {
    return reindex(reshape(all, box.size), squeeze_map(box.size, std::nullopt));
  });
  if (rank == WindowRank::median) return medians_by_sorting(windows, x->shape, place);
  const Reduction reduction = rank == WindowRank::minimum ? Reduction::min : Reduction::max;
  return evaluate(reduced_over_box(reduction, windows, box), place);
}

}  // namespace

Tensor rank_filtered(const Formula& x, WindowRank rank, const Shape& size, const Formula& footprint,
                     const ndimage::FilterOptions& options) {
  const char* name = filter_name(rank);
  const Place place = result_place({x, footprint}, name);
  const Formula spread =
      footprint ? spread_over_axes(footprint, x->shape.rank(), options, name) : nullptr;
  const Neighbourhood box =
      neighbourhood_of(x->shape.rank(), footprint ? footprint->shape : size, options, name);
  const Formula cval =
      box.mode == PadMode::constant ? border_value(options.cval, x->type, name) : nullptr;
  if (count_of(x->shape) == 0) return allocate(x->type, x->shape, place);

  WindowMask listed;
  if (footprint) {
    listed.mask = materialised(convert(flattened(spread), Type::b8), place);
    listed.fillers = materialised(footprint_fillers(listed.mask, rank, x->type), place);
  }
  if (footprint || rank == WindowRank::median || count_of(box.size) <= max_unrolled_box)
    return ranked_in_box(x, rank, box, listed, cval, place);
  // The extremes of a large box are found one axis at a time.
  Tensor result;
  for (const std::int64_t axis : box.long_axes()) {
    result = ranked_in_box(result.storage ? read(result) : x, rank,
                           box.along(static_cast<int>(axis)), {}, cval, place);
  }
  return result;
}

}  // namespace weft::detail
