// Derivatives of functions of trees. A complex number is treated as a pair of reals: the gradient
// of a real `L` with respect to `x + iy` is `dL/dx + i dL/dy`, the direction of steepest ascent.
#pragma once

#include "weft/jit.hpp"

#pragma GCC visibility push(default)
namespace weft {

struct GradOptions {
  /// The bytes that loops may store for the backward pass. A loop that needs more recomputes. By
  /// default it is a quarter of the device's memory, or of its limit.
  std::optional<std::int64_t> memory = {};
};

namespace detail {

/// The result of a function that `grad` takes: the loss, or a tuple that starts with it.
template <class Result>
concept HasLoss = ArrayLike<Result> ||
    (TupleLike<Result>&& ArrayLike<std::remove_cvref_t<std::tuple_element_t<0, Result>>>);

template <class X>
constexpr void require_variable() {
  static_assert(!Scalar<X>, "weft: a plain number has no derivative; pass an Array, or tracked(x)");
}

/// Builds a derivative with the structure of the tree. A plain floating-point value is not
/// differentiated. It is set to NaN, because a copy of it could be mistaken for a result.
template <class Model>
auto derivative_builder(const Model& model) {
  Flat unused;
  unused.nan_from = 0;
  return dissect<true>(model, unused);
}

template <class Function>
std::shared_ptr<TraceCache> cache_for(const char* operation, const char* file, int line) {
  return make_trace_cache({operation, &signature_tag<std::decay_t<Function>>, file, line});
}

template <bool WithValue, class Function, class X, class... Rest>
auto differentiated(TraceCache& cache, const GradOptions& options, const Function& function,
                    const X& x, Rest&... rest) {
  require_variable<X>();
  const auto of_first = [&](X& first) { return function(first, rest...); };
  using Result = ResultOf<decltype(of_first), X>;
  static_assert(HasLoss<Result>,
                "weft: grad takes a function that gives one number, as an array, or a tuple that "
                "starts with one; for others see vjp");
  Dissected<X> dissected(const_cast<X&>(x));
  const Derivative found =
      gradient_of(cache, dissected.flat, dissected.body(of_first), WithValue, options.memory);
  auto gradient = built(derivative_builder(x), found.leaves);
  if constexpr (WithValue)
    return std::pair(answer_as<Result>(found.value, found.value.results), std::move(gradient));
  else return gradient;
}

}  // namespace detail

/// Returns a function that gives the gradient of a real result with respect to the first argument,
/// in that argument's type. Like `jit`, it records at each call and compiles new recordings. If
/// the function returns a tuple, its first part is differentiated.
template <class Function>
[[nodiscard]] auto grad(Function function, GradOptions options = {},
                        const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return [function, options, cache = detail::cache_for<Function>("grad", file, line)](
             const auto& x, auto&&... rest) {
    return detail::differentiated<false>(*cache, options, function, x, rest...);
  };
}
/// Like `grad`, but the returned function gives a pair of the whole result and the gradient.
template <class Function>
[[nodiscard]] auto value_and_grad(Function function, GradOptions options = {},
                                  const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE()) {
  return [function, options, cache = detail::cache_for<Function>("value_and_grad", file, line)](
             const auto& x, auto&&... rest) {
    return detail::differentiated<true>(*cache, options, function, x, rest...);
  };
}

/// Returns `function(x)` and its directional derivative. The direction is a tree like `x`.
template <class Function, class X, class Direction>
[[nodiscard]] auto jvp(Function&& function, const X& x, const Direction& direction,
                       const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  detail::require_variable<X>();
  detail::Dissected<X> dissected(const_cast<X&>(x));
  const detail::Derivative found =
      detail::tangent_of(*detail::cache_for<Function>("jvp", file, line), dissected.flat,
                         detail::Dissected(direction).flat, dissected.body(function));
  using Result = detail::ResultOf<Function, X>;
  auto value = detail::answer_as<Result>(found.value, found.value.results);
  auto tangent = detail::built(detail::derivative_builder(value), found.leaves);
  return std::pair(std::move(value), std::move(tangent));
}

/// Returns `function(x)` and its pullback, which maps a tree like the result to a tree like `x`.
/// The pullback keeps a copy of all that the function read, and may be called many times.
template <class Function, class X>
[[nodiscard]] auto vjp(Function&& function, const X& x, GradOptions options = {},
                       const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  detail::require_variable<X>();
  detail::Dissected<X> dissected(const_cast<X&>(x));
  const detail::Derivative found =
      detail::forward_pass_of(*detail::cache_for<Function>("vjp", file, line), dissected.flat,
                              dissected.body(function), options.memory);
  const auto pullback = [pass = found.pass,
                         build = detail::derivative_builder(x)](const auto& cotangent) {
    return detail::built(build, detail::pulled_back(*pass, detail::Dissected(cotangent).flat));
  };
  return std::pair(
      detail::answer_as<detail::ResultOf<Function, X>>(found.value, found.value.results), pullback);
}

/// Returns the same elements, which derivatives treat as constants.
template <detail::ArrayLike A>
[[nodiscard]] Array<detail::ValueOf<A>> stop_gradient(const A& x) {
  return detail::make_array<detail::ValueOf<A>>(detail::without_derivative(detail::formula_of(x)));
}

/// Wraps a function so that the backward pass runs it again instead of storing its intermediates.
template <class Function>
[[nodiscard]] auto checkpoint(Function function) {
  return [function](auto&&... arguments) {
    if (!detail::is_differentiating()) return detail::call_plainly(function, arguments...);
    const auto whole = [&] { return function(arguments...); };
    const detail::Answer answer = detail::trace_checkpoint(detail::Dissected<>().body(whole));
    return detail::answer_as<detail::ResultOf<decltype(whole)>>(answer, answer.results);
  };
}

/// Gives a function a custom derivative. `backward(arguments..., cotangent)` must return a tree
/// with one gradient for each array in the arguments. Neither function may change its arguments.
template <class Function, class Backward>
[[nodiscard]] auto custom_vjp(Function function, Backward backward) {
  return [function, backward](const auto&... arguments) {
    if (!detail::is_differentiating()) return detail::call_plainly(function, arguments...);
    using Result = detail::ResultOf<const Function, decltype(arguments)...>;
    detail::Dissected dissected(arguments...);
    const auto reverse = [&](const detail::Leaf* next, const detail::Answer& cotangent) {
      return dissected.run(backward, next, detail::answer_as<Result>(cotangent, cotangent.results));
    };
    const detail::Answer answer =
        detail::trace_custom(dissected.flat, dissected.body(function), reverse);
    return detail::answer_as<Result>(answer, answer.results);
  };
}

}  // namespace weft
#pragma GCC visibility pop
