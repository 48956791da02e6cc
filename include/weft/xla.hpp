// Traced functions compiled and run by XLA, through any PJRT plugin. Link `weft::xla`.
#pragma once

#include <functional>
#include <map>
#include <variant>

#include "weft/detail/pjrt.hpp"
#include "weft/jit.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace xla {

/// A tree whose arrays are on a plugin's devices. It has value semantics, and copying it allocates
/// no memory. Pass it in place of a `T`, and it receives the function's changes.
template <class T>
class Resident : detail::StandInTag {
 public:
  /// A copy, in the places that its arrays came from.
  [[nodiscard]] T get() const { return fetch(std::nullopt); }
  [[nodiscard]] T get(Place place) const { return fetch(place); }

  // A move is a copy, so that there is no empty moved-from state.
  Resident(const Resident&) = default;
  Resident& operator=(const Resident&) = default;

 private:
  friend struct detail::Internals;

  struct State {
    auto add_to(detail::Flat& whole) const {
      detail::xla::append(whole, flat);
      return build;
    }

    detail::Flat flat;
    std::function<T(const detail::Leaf*&)> build;
  };

  template <class Build>
  Resident(detail::Internals /*tag*/, std::pair<detail::Flat, Build> parts)
      : state_{std::move(parts.first), std::move(parts.second)} {}

  T fetch(std::optional<Place> place) const {
    return detail::built(state_.build, detail::xla::fetched(state_.flat.leaves, place));
  }

  State state_;
};

}  // namespace xla

namespace detail {

template <class T>
struct Given<weft::xla::Resident<T>> : Given<T> {};
template <class T>
struct Given<const weft::xla::Resident<T>> : Given<const T> {};

namespace xla {

/// Shares the function of a Jit. Any other function is copied, or held by reference if it can be
/// neither copied nor moved.
template <class Given>
auto share(Given&& function) {
  using Function = std::decay_t<Given>;
  if constexpr (is_jit<Function>) {
    return Internals::state(function);
  } else if constexpr (std::is_constructible_v<Function, Given>) {
    return SharedFunction<Function>{std::make_shared<Function>(std::forward<Given>(function)),
                                    false};
  } else {
    return SharedFunction<std::remove_reference_t<Given>>{{std::shared_ptr<void>(), &function},
                                                          false};
  }
}

/// Converts a number to a formula if that argument was a formula when the function was compiled.
template <class Model, class A>
decltype(auto) fitted(A& argument) {
  using Plain = std::decay_t<GivenFor<A>>;
  if constexpr (Scalar<Plain> && IsExpr<Model>) {
    return Model(argument);
  } else if constexpr (ArrayLike<Plain> && ArrayLike<Model>) {
    static_assert(std::is_same_v<ValueOf<Plain>, ValueOf<Model>>,
                  "weft: this function was compiled for other elements");
    return (argument);
  } else {
    static_assert(std::is_same_v<Plain, Model>,
                  "weft: this function was compiled for an argument of another type");
    if constexpr (std::is_array_v<A>) return +argument;
    else return (argument);
  }
}

template <class A>
Passing passing_of(A& argument) {
  using Access = Passing::Access;
  if constexpr (StandsIn<A>)
    return {std::is_const_v<A> ? Access::read : Access::replace, &argument};
  else if constexpr (IsView<A> || IsExpr<A>)
    return {Writable<A> ? Access::write : Access::read, nullptr};
  else return {std::is_const_v<A> ? Access::read : Access::replace, nullptr};
}

template <class A>
void take_changes(A& argument, const Leaf*& next) {
  if constexpr (!StandsIn<A>) {
    write_back(argument, next);
  } else if constexpr (std::is_const_v<A>) {
    next += Internals::state(argument).flat.leaves.size();
  } else {
    for (Leaf& leaf : Internals::state(argument).flat.leaves) leaf = *next++;
  }
}

}  // namespace xla
}  // namespace detail

namespace xla {

/// A function compiled for the shapes and plain values of given arguments. As with `jit`, each call
/// records it again, and so sees changes to host state. A call returns when the work is done, and
/// modifies its arguments as the function would. Threads may share one.
template <class Result, class... Arguments>
class Executable {
 public:
  /// The arguments are trees in any place, which are sent at each call, or Residents.
  template <class... Passed>
  requires(sizeof...(Passed) == sizeof...(Arguments)) auto operator()(Passed&&... arguments) const {
    const auto results = run(false, detail::xla::fitted<Arguments>(arguments)...);
    return detail::answer_as<Result>({{}, results.builder}, results.flat.leaves);
  }

  /// The same, but the result stays on the devices, as a Resident.
  template <class... Passed>
  requires(sizeof...(Passed) == sizeof...(Arguments) && !std::is_void_v<Result>)
      [[nodiscard]] auto keep(Passed&&... arguments) const {
    auto results = run(true, detail::xla::fitted<Arguments>(arguments)...);
    const auto& build = *static_cast<const detail::Builder<true, Result>*>(results.builder.get());
    return detail::Internals::make<Resident<detail::Built<true, Result>>>(
        std::pair(std::move(results.flat), build));
  }

  /// The first module that XLA was given.
  const std::string& stablehlo() const { return detail::xla::text_of(*state_); }

  Executable(const Executable&) = default;
  Executable& operator=(const Executable&) = default;

 private:
  friend struct detail::Internals;
  using Function = std::function<detail::Outcome(Arguments&...)>;

  Executable(detail::Internals /*tag*/, std::shared_ptr<const detail::xla::Compiled> compiled,
             Function function)
      : state_(std::move(compiled)), function_(std::move(function)) {}

  template <class... Passed>
  detail::xla::Results run(bool keeps, Passed&&... arguments) const {
    detail::Dissected dissected(arguments...);
    const std::array<detail::xla::Passing, sizeof...(Passed)> passing{
        detail::xla::passing_of(arguments)...};
    const auto body = [&](const detail::Leaf* given) {
      auto own = dissected.template rebuilt<Arguments...>(given);
      return std::apply(function_, own);
    };
    detail::xla::Results results = detail::xla::run(*state_, dissected.flat, body, passing, keeps);
    [[maybe_unused]] const detail::Leaf* next = dissected.flat.leaves.data();
    (detail::xla::take_changes(arguments, next), ...);
    return results;
  }

  std::shared_ptr<const detail::xla::Compiled> state_;
  Function function_;
};

/// The plugin's own settings, as `{{"cpu_device_count", 4}}` or `{{"preallocate", false}}`.
using Options =
    std::map<std::string,
             std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>>;

/// A plugin's devices in this process. Copies share them, as do its Executables and Residents.
class Client {
 public:
  /// Throws Unsupported if the file is missing, is no PJRT plugin, or is too old.
  explicit Client(const std::string& plugin_path, const Options& options = {});
  Client(const Client&) = default;
  Client& operator=(const Client&) = default;

  /// `cpu`, `cuda`, `rocm`, `tpu`.
  std::string platform() const;
  int device_count() const;

  /// A copy of the tree on the devices of the sharding's mesh; by default, on the first device.
  template <class Tree>
  [[nodiscard]] auto put(const Tree& tree, const Sharding& sharding = {}) const {
    static_assert(!detail::StandsIn<Tree>, "weft: to move a Resident, put its get()");
    detail::Flat flat;
    const auto build = detail::dissect<true>(tree, flat);
    detail::xla::put_leaves(engine_, flat.leaves, sharding);
    return detail::Internals::make<Resident<detail::Built<true, Tree>>>(
        std::pair(std::move(flat), build));
  }

  /// Traces and compiles the function; the Executable keeps a copy of it. Pass `jit(f, frozen)` to
  /// skip recording at each call. It runs on one device, or on the devices across which any
  /// Resident arguments are sharded.
  template <class Function, class... Arguments>
  requires(!(std::is_same_v<std::remove_cvref_t<Arguments>, Shardings> || ...))
      [[nodiscard]] auto compile(Function&& function, Arguments&&... arguments) const {
    return compile(std::forward<Function>(function), Shardings(), arguments...);
  }

  /// XLA partitions the function over the devices of the shardings' mesh.
  template <class Function, class... Arguments>
  [[nodiscard]] auto compile(Function&& function, const Shardings& shardings,
                             Arguments&&... arguments) const {
    const auto shared = detail::xla::share(std::forward<Function>(function));
    using Inner = typename decltype(shared.function)::element_type;
    const auto use = [&]<class... All>(All&... all) {
      static_assert(
          std::is_invocable_v<Inner&, detail::GivenFor<All>&...>,
          "weft: the traced function must take these arguments, by value or by lvalue reference");
      using Made = Executable<detail::ResultOf<Inner, detail::GivenFor<All>...>,
                              std::remove_const_t<detail::GivenFor<All>>...>;
      detail::Dissected dissected(all...);
      const auto nothing = [](auto&... /*arguments*/) {};
      const auto call = [own = shared.function](detail::GivenFor<All>&... given) {
        return detail::Caller<detail::GivenFor<All>...>::of(*own)(given...);
      };
      return detail::Internals::make<Made>(
          detail::xla::compile(
              engine_, {"compile", &detail::signature_tag<Inner>, nullptr, 0, shared.is_frozen},
              dissected.flat, dissected.body(*shared.function), dissected.body(nothing),
              detail::Internals::state(shardings)),
          call);
    };
    return detail::with_adapted<Inner>(use, arguments...);
  }

 private:
  std::shared_ptr<detail::xla::Engine> engine_;
};

}  // namespace xla
}  // namespace weft
#pragma GCC visibility pop
