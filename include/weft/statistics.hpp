// Quantiles, histograms and sums by segment. Results are bit-identical between runs.
#pragma once

#include "weft/creation.hpp"
#include "weft/reduce.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

// Sums into bins. `weights` may be null.
Tensor segment_sums(const Formula& values, const Formula& segments, std::int64_t count);
Tensor bin_counts(const Formula& bins, const Formula& weights, std::int64_t min_length);

struct Interval {
  double low;
  double high;
};
// These give the counts and the edges.
std::array<Tensor, 2> even_histogram(const Formula& values, std::int64_t bins,
                                     const std::optional<Interval>& range, const Formula& weights);
std::array<Tensor, 2> histogram_between(const Formula& values, const Formula& edges,
                                        const Formula& weights);

// Quantiles.
struct QuantileOptions {
  const char* name;
  std::vector<double> fractions;
  bool is_list;  ///< the result then has a leading axis
  std::optional<Axes> axes;
  bool keep;
  bool skips_nan;
  double whole = 1;  ///< the scale of `q`: 1 for quantiles, 100 for percentiles
};
Tensor quantiles(const Formula& values, const QuantileOptions& options);

/// One number, or a list.
struct Fractions {
  template <class T>
  requires std::is_arithmetic_v<T> Fractions(T one)
      : values(1, static_cast<double>(one)), is_list(false) {}
  Fractions(std::initializer_list<double> list) : values(list) {}
  Fractions(std::vector<double> list) : values(std::move(list)) {}

  std::vector<double> values;
  bool is_list = true;
};

template <class... Options, class A>
auto quantile_array(const A& a, const char* name, Fractions fractions, double whole,
                    std::optional<Axes> axes) {
  constexpr bool keep = (std::is_same_v<Options, KeepDims> || ...);
  return make_array<ReducedType<Reduction::mean, A>>(
      quantiles(ordered(a), {name, std::move(fractions.values), fractions.is_list, std::move(axes),
                             keep, name[0] == 'n', whole}));
}

template <class A>
using SumOf = ReducedType<Reduction::sum, A>;

}  // namespace detail

#define WEFT_QUANTILE(name, whole)                                                          \
  template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::mean>... Options>      \
  [[nodiscard]] auto name(const A& a, const detail::Fractions& q, Options... /*options*/) { \
    return detail::quantile_array<Options...>(a, #name, q, whole, std::nullopt);            \
  }                                                                                         \
  template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::mean>... Options>      \
  [[nodiscard]] auto name(const A& a, const detail::Fractions& q, const Axes& axes,         \
                          Options... /*options*/) {                                         \
    return detail::quantile_array<Options...>(a, #name, q, whole, axes);                    \
  }
#define WEFT_MEDIAN(name)                                                              \
  template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::mean>... Options> \
  [[nodiscard]] auto name(const A& a, Options... /*options*/) {                        \
    return detail::quantile_array<Options...>(a, #name, 1, 2, std::nullopt);           \
  }                                                                                    \
  template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::mean>... Options> \
  [[nodiscard]] auto name(const A& a, const Axes& axes, Options... /*options*/) {      \
    return detail::quantile_array<Options...>(a, #name, 1, 2, axes);                   \
  }

/// Interpolates linearly. Axes and `keepdims` are as for `mean`. A list of `q` adds a leading axis.
/// The result is NaN if the input is empty or contains NaN.
WEFT_QUANTILE(quantile, 1)
WEFT_QUANTILE(percentile, 100)
WEFT_MEDIAN(median)
/// These ignore NaN.
WEFT_QUANTILE(nanquantile, 1)
WEFT_QUANTILE(nanpercentile, 100)
WEFT_MEDIAN(nanmedian)

#undef WEFT_QUANTILE
#undef WEFT_MEDIAN

/// Adds each `values(i)` into `result(segments(i))`, of which there are `count`. The segment
/// numbers may come in any order. Types and accuracy are those of `sum`.
template <detail::ArrayLike A, detail::ArrayLike I>
[[nodiscard]] auto segment_sum(const A& values, const I& segments, detail::Int count) {
  static_assert(detail::Numeric<detail::ValueOf<A>>,
                "weft: structs do not add; sum each field(x, &S::m)");
  return detail::make_array<detail::SumOf<A>>(
      detail::segment_sums(detail::formula_of(values), detail::indices_of(segments), count));
}

/// How often each number from 0 to the largest occurs in a vector. Waits for the largest.
template <detail::ArrayLike I>
[[nodiscard]] detail::Positions<I> bincount(const I& bins, detail::Int minlength = 0) {
  return detail::make_positions<I>(
      detail::bin_counts(detail::indices_of(bins), nullptr, minlength));
}
/// The same, but sums the weights in each bin, in double.
template <detail::ArrayLike I, detail::ArrayLike W>
[[nodiscard]] auto bincount(const I& bins, const W& weights, detail::Int minlength = 0) {
  using T = detail::Native<detail::wide_type(detail::static_type_of<detail::ValueOf<W>>)>;
  return detail::make_array<T>(
      detail::bin_counts(detail::indices_of(bins), detail::formula_as<T>(weights), minlength));
}

template <class Count>
struct Histogram {
  Array<Count> counts;
  Array<detail::Later<double, Count>> edges;  ///< one more than the counts
};

namespace detail {

template <class A, class... Weights>
auto make_histogram(std::array<Tensor, 2> both) {
  static_assert(sizeof...(Weights) <= 1 && (Numeric<ValueOf<Weights>> && ...),
                "weft: histogram takes one array of numbers as weights");
  using Count = std::tuple_element_t<0, std::tuple<SumOf<Weights>..., std::int64_t>>;
  return Histogram<Count>{make_array<Count>(std::move(both[0])),
                          make_array<Later<double, A>>(std::move(both[1]))};
}

}  // namespace detail

/// Counts the elements in equal bins between their minimum and maximum. Untraced, it waits for
/// those. A bin includes its lower edge, and the last also its upper edge. Weights of the same
/// shape may follow.
template <detail::ArrayLike A, detail::ArrayLike... Weights>
[[nodiscard]] auto histogram(const A& a, detail::Int bins = 10, const Weights&... weights) {
  return detail::make_histogram<A, Weights...>(detail::even_histogram(
      detail::ordered(a), bins, std::nullopt, detail::Formula(detail::formula_of(weights)...)));
}
/// The same over `{low, high}`. Elements outside it, and NaN, are left out.
template <detail::ArrayLike A, detail::ArrayLike... Weights>
[[nodiscard]] auto histogram(const A& a, detail::Int bins, detail::Interval range,
                             const Weights&... weights) {
  return detail::make_histogram<A, Weights...>(detail::even_histogram(
      detail::ordered(a), bins, range, detail::Formula(detail::formula_of(weights)...)));
}
/// The same between ascending edges.
template <detail::ArrayLike A, detail::ArrayLike Edges, detail::ArrayLike... Weights>
[[nodiscard]] auto histogram(const A& a, const Edges& edges, const Weights&... weights) {
  return detail::make_histogram<A, Weights...>(detail::histogram_between(
      detail::ordered(a), detail::ordered(edges), detail::Formula(detail::formula_of(weights)...)));
}

template <detail::ArrayLike A, detail::ArrayLike... Weights>
[[nodiscard]] auto histogram(const A& a, std::initializer_list<double> edges,
                             const Weights&... weights) {
  return histogram(a, array<detail::Later<double, A>>(edges, a.place()), weights...);
}

}  // namespace weft
#pragma GCC visibility pop
