// Whole functions, recorded and then run as one compiled program.
#pragma once

#include "weft/kernel.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class Function, class... Arguments>
using ResultOf = std::remove_cvref_t<std::invoke_result_t<Function&, Arguments&...>>;

/// The type that a function receives for an argument. It differs for a proxy such as a Resident.
template <class Argument>
struct Given {
  using type = Argument;
};
template <class Argument>
using GivenFor = typename Given<Argument>::type;

template <class T>
auto dissect_argument(const T& argument, Flat& into) {
  auto build = dissect<false>(argument, into);
  into.end_argument();
  return build;
}

/// Calls a function on arguments of these types, and then flattens them and its result to leaves.
template <class... Arguments>
struct Caller {
  /// `more` are passed after the arguments.
  template <class Function, class... More>
  static auto of(Function& function, More&... more) {
    return [&](Arguments&... arguments) {
      using Result = ResultOf<Function, Arguments..., More...>;
      Outcome outcome;
      if constexpr (std::is_void_v<Result>) function(arguments..., more...);
      else
        outcome.builder = std::make_shared<Builder<true, Result>>(
            dissect<true>(function(arguments..., more...), outcome.results));
      (dissect_argument(arguments, outcome.arguments), ...);
      return outcome;
    };
  }
};

/// Arguments flattened to leaves. It can run a function on the same trees with different leaves.
template <class... Arguments>
class Dissected {
 public:
  explicit Dissected(Arguments&... arguments) : builders_{dissect_argument(arguments, flat)...} {}

  template <class Function>
  auto body(Function& function) const {
    return [this, &function](const Leaf* next) { return run(function, next); };
  }

  /// `more` are passed after the rebuilt arguments.
  template <class Function, class... More>
  Outcome run(Function& function, const Leaf*& next, More&&... more) const {
    auto own = rebuilt<std::remove_const_t<GivenFor<Arguments>>...>(next);
    return std::apply(Caller<GivenFor<Arguments>...>::of(function, more...), own);
  }

  /// Rebuilds the arguments from different leaves. Each of `Models` is the argument's type, or
  /// another kind of array in place of an array.
  template <class... Models>
  std::tuple<Models...> rebuilt(const Leaf*& next) const {
    const auto each = [&](const auto&... build) {
      return std::tuple<Models...>{built_as<Models>(build, next)...};
    };
    return std::apply(each, builders_);
  }

  Flat flat;

 private:
  template <class Model, class Build>
  static auto built_as(const Build& build, const Leaf*& next) {
    if constexpr (ArrayLike<Model> && !HasTree<Model>) return leaf_as<false, Model>(*next++);
    else return build(next);
  }

  std::tuple<Builder<false, std::remove_const_t<Arguments>>...> builders_;
};

/// Rebuilds the tree of a function's result from its leaves.
template <class Result>
auto answer_as(const Answer& answer, const Leaves& leaves) {
  if constexpr (!std::is_void_v<Result>)
    return built(*static_cast<const Builder<true, Result>*>(answer.builder.get()), leaves);
}

/// Calls the function without tracing it, but returns the type that a traced call would.
template <class Function, class... Arguments>
auto call_plainly(Function& function, Arguments&... arguments) {
  using Result = ResultOf<Function, Arguments...>;
  if constexpr (std::is_void_v<Result>) {
    function(arguments...);
  } else if constexpr (std::is_same_v<Result, Built<true, Result>>) {
    return Result(function(arguments...));
  } else {
    Flat flat;
    const auto build = dissect<true>(function(arguments...), flat);
    for (Leaf& leaf : flat.leaves) {
      if (leaf.tensor.storage) leaf.tensor = evaluate(read(leaf.tensor));
    }
    return built(build, flat.leaves);
  }
}

/// The braces stop a generic parameter from deducing the number, which would instantiate the body.
template <class Function, class All, std::size_t... Before, std::size_t... After>
constexpr bool takes_formula(std::index_sequence<Before...> /*before*/,
                             std::index_sequence<After...> /*after*/) {
  constexpr std::size_t own = sizeof...(Before);
  return requires(Function & function, All & all) {
    function(std::get<Before>(all)..., {tracked(std::get<own>(all))},
             std::get<own + 1 + After>(all)...);
  };
}

/// Converts a number that is passed for an `Expr` or `Tracked` parameter to a run-time value.
template <class Function, std::size_t Index, class All, class A>
decltype(auto) adapted(A& argument) {
  if constexpr (std::is_array_v<A>) {
    return +argument;
  } else if constexpr (Scalar<std::remove_const_t<A>> && HasSignature<Function>) {
    using Known = ParametersOf<Function>;
    using Parameter =
        typename std::conditional_t<Index == 0, std::type_identity<typename Known::Leading>,
                                    std::tuple_element<Index - 1, typename Known::List>>::type;
    if constexpr (IsExpr<Parameter>) return Parameter(argument);
    else return (argument);
  } else if constexpr (takes_formula<Function, All>(
                           std::make_index_sequence<Index>(),
                           std::make_index_sequence<std::tuple_size_v<All> - Index - 1>())) {
    return tracked(argument);
  } else {
    return (argument);
  }
}

template <class Function, class Use, class... Arguments>
auto with_adapted(const Use& use, Arguments&... arguments) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...> /*arguments*/) {
    return [&](auto&&... all) {
      return use(all...);
    }(adapted<std::decay_t<Function>, Index, std::tuple<GivenFor<Arguments>&...>>(arguments)...);
  }
  (std::index_sequence_for<Arguments...>());
}

template <class Function, class... Arguments>
std::string described(std::string (*describe)(Flat&, Body), Function& function,
                      Arguments&... arguments) {
  return with_adapted<Function>(
      [&](auto&... all) {
        Dissected dissected(all...);
        return describe(dissected.flat, dissected.body(function));
      },
      arguments...);
}

template <class Function>
struct SharedFunction {
  std::shared_ptr<Function> function;
  bool is_frozen;
};

}  // namespace detail

/// Copies share the function and its traces. Threads may call it at once, on different arrays.
template <class Function>
class Jit {
 public:
  /// Returns the function's result, and modifies the arguments as the function would.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    return detail::with_adapted<Function>([&](auto&... all) { return call(all...); }, arguments...);
  }

 private:
  friend struct detail::Internals;
  Jit(detail::Internals /*tag*/, Function function, const char* file, int line, bool is_frozen)
      : state_{std::make_shared<Function>(std::move(function)), is_frozen},
        cache_(detail::make_trace_cache(
            {"jit", &detail::signature_tag<Function>, file, line, is_frozen})) {}

  template <class... Arguments>
  auto call(Arguments&... arguments) const {
    static_assert(
        std::is_invocable_v<Function&, Arguments&...>,
        "weft: the traced function must take these arguments, by value or by lvalue reference");
    if (!detail::is_tracing()) {
      detail::Dissected dissected(arguments...);
      const auto answer = detail::call_traced(*cache_, &detail::signature_tag<Arguments...>,
                                              dissected.flat, dissected.body(*state_.function));
      if (answer) {
        [[maybe_unused]] const detail::Leaf* next = dissected.flat.leaves.data();
        (detail::write_back(arguments, next), ...);
        return detail::answer_as<detail::ResultOf<Function, Arguments...>>(*answer,
                                                                           answer->results);
      }
    }
    return detail::call_plainly(*state_.function, arguments...);
  }

  detail::SharedFunction<Function> state_;
  std::shared_ptr<detail::TraceCache> cache_;
};

/// The function runs on the host at each call to be recorded, and each new recording is compiled.
/// It may read any host state, but must not change host state that it reads. A number that differs
/// between calls becomes a run-time value.
template <class Function>
[[nodiscard]] Jit<Function> jit(Function function, const char* file = __builtin_FILE(),
                                int line = __builtin_LINE()) {
  return detail::Internals::make<Jit<Function>>(std::move(function), file, line, false);
}
/// The function is recorded again only if its arguments have new shapes, layouts, places, overlaps
/// or plain values. The elements of a captured array are still read at each call.
template <class Function>
[[nodiscard]] Jit<Function> jit(Function function, Frozen /*promise*/,
                                const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return detail::Internals::make<Jit<Function>>(std::move(function), file, line, true);
}

namespace detail {

template <class Function>
constexpr bool is_jit = false;
template <class Function>
constexpr bool is_jit<Jit<Function>> = true;

template <class Function>
auto& inner_function(Function& function) {
  if constexpr (is_jit<std::remove_const_t<Function>>) return *Internals::state(function).function;
  else return function;
}

}  // namespace detail

/// The plan that `jit(function)` has for these arguments: its kernels, what each fuses, and the
/// bytes that each moves. It runs nothing.
template <class Function, class... Arguments>
[[nodiscard]] std::string explain(Function&& function, Arguments&&... arguments) {
  return detail::described(detail::explained, detail::inner_function(function), arguments...);
}

/// A module whose `@main` takes the arguments' arrays in order, and returns those of the result and
/// then those of the arguments that changed.
template <class Function, class... Arguments>
[[nodiscard]] std::string to_stablehlo(Function&& function, Arguments&&... arguments) {
  return detail::described(detail::exported, detail::inner_function(function), arguments...);
}

}  // namespace weft
#pragma GCC visibility pop
