// Runs a function on every slice of its arguments at once.
#pragma once

#include "weft/jit.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// `is_shared` has a flag for each argument. Sets the fate of each leaf, as `call_traced` does.
Answer call_batched(TraceCache& cache, Flat& arguments, std::span<const bool> is_shared, Body body);

template <class T>
struct Given<Unbatched<T>> {
  using type = Unbatched<GivenFor<std::remove_cvref_t<T>>>;
};
template <class T>
struct Given<const Unbatched<T>> {
  using type = const GivenFor<Unbatched<T>>;
};

template <class A>
auto& unwrapped(A& argument) {
  if constexpr (is_unbatched<std::remove_const_t<A>>) return argument.value;
  else return argument;
}

template <class Function, class... Arguments>
auto batched(TraceCache& cache, std::span<const bool> is_shared, Function& function,
             Arguments&... arguments) {
  static_assert(
      std::is_invocable_v<Function&, Arguments&...>,
      "weft: the function of vmap must take these arguments, by value or by lvalue reference");
  Dissected dissected(arguments...);
  const Answer answer = call_batched(cache, dissected.flat, is_shared, dissected.body(function));
  [[maybe_unused]] const Leaf* next = dissected.flat.leaves.data();
  if (!is_tracing()) (write_back(arguments, next), ...);
  return answer_as<ResultOf<Function, GivenFor<Arguments>...>>(answer, answer.results);
}

}  // namespace detail

/// Marks an argument of a function from `vmap` that every replica gets whole. It refers to `x`,
/// unless that is a temporary.
template <class T>
[[nodiscard]] detail::Unbatched<T> unbatched(T&& x) {
  return {std::forward<T>(x)};
}

/// Returns a function that maps over axis 0 of every array in its arguments, and stacks the
/// results. It changes its arguments as a loop of calls would, and launches the kernels of one
/// call. Like `jit`, it records at each call and compiles new recordings.
template <class Function>
[[nodiscard]] auto vmap(Function function, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) {
  return [function, cache = detail::make_trace_cache({"vmap", &detail::signature_tag<Function>,
                                                      file, line})](auto&&... arguments) {
    const std::array<bool, sizeof...(arguments)> is_shared{
        detail::is_unbatched<std::remove_cvref_t<decltype(arguments)>>...};
    return detail::with_adapted<Function>(
        [&](auto&... all) { return detail::batched(*cache, is_shared, function, all...); },
        detail::unwrapped(arguments)...);
  };
}

}  // namespace weft
#pragma GCC visibility pop
