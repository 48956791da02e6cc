// Reductions. Each runs immediately, fused with its argument's formula, and gives an Array.
//
// With no axes they reduce everything to a 0-d array. `keepdims` may follow as the last argument.
#pragma once

#include "weft/array.hpp"

#pragma GCC visibility push(default)
namespace weft {

struct KeepDims {
  explicit KeepDims() = default;
};
/// Leaves the reduced axes in the result, with extent 1.
inline constexpr KeepDims keepdims{};

/// For `var`, `stddev` and `cov`: divide by the count minus `degrees`; 1 is the sample variance.
class ddof {  // NOLINT(readability-identifier-naming): reads as NumPy's keyword
 public:
  explicit ddof(double degrees) : state_(degrees) {}

 private:
  friend struct detail::Internals;

  double state_;
};

namespace detail {

struct ReduceOptions {
  void set(None /*all axes*/) {}
  void set(KeepDims /*tag*/) { keep = true; }
  void set(ddof degrees) { lost_degrees = Internals::state(degrees); }

  const Axes* axes = nullptr;  ///< null for all
  bool keep = false;
  double lost_degrees = 0;
  bool skips_nan = false;
};

Tensor reduced(Reduction reduction, const Formula& formula, const ReduceOptions& options);
Tensor log_sum_exp(const Formula& terms, const std::optional<Axes>& axes, bool keep);

template <class Option, Reduction Kind>
concept OptionOf = std::is_same_v<Option, KeepDims> || std::is_same_v<Option, None> ||
    (std::is_same_v<Option, ddof> && (Kind == Reduction::var || Kind == Reduction::stddev));

template <Reduction Kind, class A, class... Options>
auto reduce_array(const A& a, const Axes* axes, bool skips_nan, Options... options) {
  constexpr Type type = static_type_of<ValueOf<A>>;
  static_assert(!is_record(type),
                "weft: reduce one field(x, &S::m) of structs, or use reduce(x, init, op)");
  static_assert(!needs_order(Kind) || !is_complex(type),
                "weft: complex numbers have no order; reduce abs(x) or real(x)");
  ReduceOptions all{axes, false, 0, skips_nan};
  (all.set(options), ...);
  return make_array<ReducedType<Kind, A>>(reduced(Kind, formula_of(a), all));
}

}  // namespace detail

#define WEFT_REDUCTION_AS(name, kind, skips_nan)                                             \
  template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::kind>... Options>       \
  [[nodiscard]] auto name(const A& a, Options... options) {                                  \
    return detail::reduce_array<detail::Reduction::kind>(a, nullptr, skips_nan, options...); \
  }                                                                                          \
  template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::kind>... Options>       \
  [[nodiscard]] auto name(const A& a, const Axes& axes, Options... options) {                \
    return detail::reduce_array<detail::Reduction::kind>(a, &axes, skips_nan, options...);   \
  }
#define WEFT_REDUCTION(name) WEFT_REDUCTION_AS(name, name, false)
#define WEFT_NAN_REDUCTION(name) WEFT_REDUCTION_AS(nan##name, name, true)

/// Integers and bool give 64-bit integers. Floating types accumulate wider, and keep their type.
WEFT_REDUCTION(sum)
WEFT_REDUCTION(prod)
/// Integers and bool give double. Of complex numbers, `var` and `stddev` are real.
WEFT_REDUCTION(mean)
WEFT_REDUCTION(var)
WEFT_REDUCTION(stddev)
/// Whether any, or every, element is not zero. It is an Array too, so write `if (any(x).item())`.
WEFT_REDUCTION(any)
WEFT_REDUCTION(all)
/// As int64. NaN counts.
WEFT_REDUCTION(count_nonzero)
/// Propagates NaN. An empty input is a ShapeError. Axes go in braces.
WEFT_REDUCTION(min)
WEFT_REDUCTION(max)
/// The first position of the extreme, or of NaN, counted row-major over the reduced axes.
WEFT_REDUCTION(argmin)
WEFT_REDUCTION(argmax)

/// These ignore NaN. If all elements are NaN, a sum is 0, a product is 1, `nanargmin` and
/// `nanargmax` give an IndexError, and the rest give NaN.
WEFT_NAN_REDUCTION(sum)
WEFT_NAN_REDUCTION(prod)
WEFT_NAN_REDUCTION(mean)
WEFT_NAN_REDUCTION(var)
WEFT_REDUCTION_AS(nanstd, stddev, true)
WEFT_NAN_REDUCTION(min)
WEFT_NAN_REDUCTION(max)
WEFT_NAN_REDUCTION(argmin)
WEFT_NAN_REDUCTION(argmax)

#undef WEFT_NAN_REDUCTION
#undef WEFT_REDUCTION
#undef WEFT_REDUCTION_AS

/// `log(sum(exp(a), axes))`, with no overflow or underflow. Integers and bool give double.
template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::sum>... Options>
requires detail::Numeric<detail::ValueOf<A>>
[[nodiscard]] auto logsumexp(const A& a, const Axes& axes, Options... /*options*/) {
  return detail::make_array<detail::ReducedType<detail::Reduction::mean, A>>(
      detail::log_sum_exp(detail::formula_of(a), axes, (std::is_same_v<Options, KeepDims> || ...)));
}
template <detail::ArrayLike A, detail::OptionOf<detail::Reduction::sum>... Options>
requires detail::Numeric<detail::ValueOf<A>>
[[nodiscard]] auto logsumexp(const A& a, Options... /*options*/) {
  return detail::make_array<detail::ReducedType<detail::Reduction::mean, A>>(detail::log_sum_exp(
      detail::formula_of(a), std::nullopt, (std::is_same_v<Options, KeepDims> || ...)));
}

// These two are here only to refuse `min(x, 0)`, which could mean an axis or a bound.
template <class A, class B, class... Options>
requires detail::Operands<A, B>
void min(const A& /*a*/, const B& /*b*/, Options... /*options*/) {
  static_assert(
      !detail::Operands<A, B>,
      "weft: write min(x, {0}) to reduce an axis, or minimum(x, 0) to compare elementwise");
}
template <class A, class B, class... Options>
requires detail::Operands<A, B>
void max(const A& /*a*/, const B& /*b*/, Options... /*options*/) {
  static_assert(
      !detail::Operands<A, B>,
      "weft: write max(x, {0}) to reduce an axis, or maximum(x, 0) to compare elementwise");
}

}  // namespace weft
#pragma GCC visibility pop
