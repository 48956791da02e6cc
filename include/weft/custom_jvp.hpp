// Functions whose derivative the user gives as a rule for tangents.
#pragma once

#include "weft/jit.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

bool needs_jvp_rule() noexcept;
/// The leaves of `rule` are the arguments', and then a tangent for each of those.
Answer trace_custom_jvp(Flat& arguments, Body forward, Body rule);

/// Builds an argument's tangent. That of a plain number is 0, and that of a plain floating member
/// is NaN, as in a gradient.
template <class T>
auto tangent_builder(const T& argument) {
  if constexpr (Scalar<T>) {
    return [](const Leaf*& /*next*/) { return T{}; };
  } else {
    Flat unused;
    unused.nan_from = 0;
    return dissect<false>(argument, unused);
  }
}

template <class T>
auto tied_unless_number(T& tangent) {
  if constexpr (Scalar<T>) return std::tuple();
  else return std::tie(tangent);
}

template <class Rule, class... Arguments>
Outcome run_jvp_rule(const Rule& rule, const Dissected<const Arguments...>& dissected,
                     const Leaf* next, const Arguments&... arguments) {
  const Leaf* later = next + dissected.flat.leaves.size();
  std::tuple<Built<false, Arguments>...> tangents{tangent_builder(arguments)(later)...};
  const auto run = [&](auto&... some) { return dissected.run(rule, next, some...); };
  if constexpr (std::is_invocable_v<const Rule&, const Arguments&..., Built<false, Arguments>&...>)
    return std::apply(run, tangents);
  else
    return std::apply(
        [&](auto&... all) { return std::apply(run, std::tuple_cat(tied_unless_number(all)...)); },
        tangents);
}

}  // namespace detail

/// Gives a function a custom derivative. `rule(arguments..., tangents...)` must return the result's
/// tangent, or a pair of the result and its tangent, and be linear in the tangents. It may leave
/// out those of plain numbers. Neither function may change its arguments.
template <class Function, class Rule>
[[nodiscard]] auto custom_jvp(Function function, Rule rule) {
  return [function, rule](const auto&... arguments) {
    if (!detail::needs_jvp_rule()) return detail::call_plainly(function, arguments...);
    detail::Dissected dissected(arguments...);
    const detail::Answer answer = detail::trace_custom_jvp(
        dissected.flat, dissected.body(function), [&](const detail::Leaf* next) {
          return detail::run_jvp_rule(rule, dissected, next, arguments...);
        });
    using Result = detail::ResultOf<const Function, decltype(arguments)...>;
    return detail::answer_as<Result>(answer, answer.results);
  };
}

}  // namespace weft
#pragma GCC visibility pop
