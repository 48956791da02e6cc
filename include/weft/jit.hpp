// Whole functions, traced once and then run as one compiled program.
#pragma once

#include "weft/kernel.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class Function, class... Arguments>
using ResultOf = std::remove_cvref_t<std::invoke_result_t<Function&, Arguments&...>>;

/// What a function gets for an argument. It differs where the argument only stands for a tree.
template <class Argument>
struct Given {
  using type = Argument;
};
template <class Argument>
using GivenFor = typename Given<Argument>::type;

/// Some arguments taken apart, and the ways to run a function on others like them.
template <class... Arguments>
class Dissected {
 public:
  explicit Dissected(Arguments&... arguments) : builders_{take<Arguments>(arguments, flat)...} {}

  template <class Function>
  auto body(Function& function) const {
    return [this, &function](const Leaf* next) { return run(function, next); };
  }

  /// `more` follow the rebuilt arguments.
  template <class Function, class... More>
  Outcome run(Function& function, const Leaf*& next, More&&... more) const {
    const auto rebuild = [&](const auto&... build) {
      return std::tuple<std::remove_const_t<GivenFor<Arguments>>...>{build(next)...};
    };
    auto own = std::apply(rebuild, builders_);
    Outcome outcome;
    const auto call = [&](GivenFor<Arguments>&... arguments) {
      using Result = ResultOf<Function, GivenFor<Arguments>..., More...>;
      if constexpr (std::is_void_v<Result>) function(arguments..., more...);
      else
        outcome.builder = std::make_shared<Builder<true, Result>>(
            dissect<true>(function(arguments..., more...), outcome.results));
      (take<GivenFor<Arguments>>(arguments, outcome.arguments), ...);
    };
    std::apply(call, own);
    return outcome;
  }

  Flat flat;

 private:
  template <class T>
  static auto take(const T& argument, Flat& into) {
    auto build = dissect<false>(argument, into);
    into.end_argument();
    return build;
  }

  std::tuple<Builder<false, std::remove_const_t<Arguments>>...> builders_;
};

/// The tree of a function's result, round the leaves.
template <class Result>
auto answer_as(const Answer& answer, const Leaves& leaves) {
  if constexpr (!std::is_void_v<Result>)
    return built(*static_cast<const Builder<true, Result>*>(answer.builder.get()), leaves);
}

/// Calls the function as it is, and gives the type that tracing it would.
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

/// Braces keep a generic parameter from taking the number, and so its body from being compiled.
template <class Function, class All, std::size_t... Before, std::size_t... After>
constexpr bool takes_formula(std::index_sequence<Before...> /*before*/,
                             std::index_sequence<After...> /*after*/) {
  constexpr std::size_t own = sizeof...(Before);
  return requires(Function & function, All & all) {
    function(std::get<Before>(all)..., {tracked(std::get<own>(all))},
             std::get<own + 1 + After>(all)...);
  };
}

/// A number for an `Expr` or `Tracked` parameter becomes one, and so a run-time value.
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

}  // namespace detail

/// Copies share the function and its traces. Threads may call it at once, on different arrays.
template <class Function>
class Jit {
 public:
  /// Gives what the function would, and changes the arguments as it would.
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    return detail::with_adapted<Function>([&](auto&... all) { return call(all...); }, arguments...);
  }

 private:
  friend struct detail::Internals;
  Jit(detail::Internals /*tag*/, Function function, const char* file, int line)
      : state_(std::make_shared<Function>(std::move(function))),
        cache_(detail::make_trace_cache(file, line)) {}

  template <class... Arguments>
  auto call(Arguments&... arguments) const {
    static_assert(
        std::is_invocable_v<Function&, Arguments&...>,
        "weft: the traced function must take these arguments, by value or by lvalue reference");
    if (!detail::is_tracing()) {
      detail::Dissected dissected(arguments...);
      const auto answer = detail::call_traced(*cache_, &detail::signature_tag<Arguments...>,
                                              dissected.flat, dissected.body(*state_));
      if (answer) {
        [[maybe_unused]] const detail::Leaf* next = dissected.flat.leaves.data();
        (detail::write_back(arguments, next), ...);
        return detail::answer_as<detail::ResultOf<Function, Arguments...>>(*answer,
                                                                           answer->results);
      }
    }
    return detail::call_plainly(*state_, arguments...);
  }

  std::shared_ptr<Function> state_;  ///< the function
  std::shared_ptr<detail::TraceCache> cache_;
};

/// The function is traced once for each set of shapes, layouts, places, overlaps and plain values
/// among its arguments. A captured array is read afresh at each call; a captured plain value is
/// read only when tracing.
template <class Function>
[[nodiscard]] Jit<Function> jit(Function function, const char* file = __builtin_FILE(),
                                int line = __builtin_LINE()) {
  return detail::Internals::make<Jit<Function>>(std::move(function), file, line);
}

namespace detail {

template <class Function>
constexpr bool is_jit = false;
template <class Function>
constexpr bool is_jit<Jit<Function>> = true;

template <class Function>
auto& inner_function(Function& function) {
  if constexpr (is_jit<std::remove_const_t<Function>>) return *Internals::state(function);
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
