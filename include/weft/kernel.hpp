// Kernels of the user's own, written once for every device.
#pragma once

#include "weft/detail/launch.hpp"
#include "weft/item.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace random {
class Generator;
class Source;
}  // namespace random

namespace detail {

template <class A>
concept IsGenerator = std::is_same_v<std::remove_cvref_t<A>, random::Generator>;

/// The parameter types of a function that is not generic.
template <class Function>
struct ParametersOf {};
template <class Result, class First, class... Rest, bool Quiet>
struct ParametersOf<Result (*)(First, Rest...) noexcept(Quiet)> {
  using Leading = std::remove_cvref_t<First>;
  using List = std::tuple<std::remove_cvref_t<Rest>...>;
};
template <class Result, class Class, class... All, bool Quiet>
struct ParametersOf<Result (Class::*)(All...) const noexcept(Quiet)>
    : ParametersOf<Result (*)(All...)> {};
template <class Function>
requires requires { &Function::operator(); }
struct ParametersOf<Function> : ParametersOf<decltype(&Function::operator())> {};

template <class Function>
concept HasSignature = requires {
  typename ParametersOf<Function>::List;
};

template <class Argument>
auto natural_parameter() {
  if constexpr (Stored<Argument>) return std::type_identity<Ref<ElementOf<Argument>>>();
  else if constexpr (IsTracked<Argument>) return std::type_identity<Val<ValueOf<Argument>>>();
  else if constexpr (IsExpr<Argument>) return std::type_identity<Ref<const ValueOf<Argument>>>();
  else if constexpr (IsGenerator<Argument>) return std::type_identity<random::Source>();
  else return std::type_identity<Lifted<Underlying<Argument>>>();
}

template <class Function, class... Arguments>
auto parameter_list() {
  if constexpr (HasSignature<Function>)
    return std::type_identity<typename ParametersOf<Function>::List>();
  else
    return std::type_identity<
        std::tuple<typename decltype(natural_parameter<Arguments>())::type...>>();
}

/// How a launch's argument becomes a parameter.
template <class Parameter>
struct Passing {
  static_assert(Traced<Parameter>,
                "weft: after its item, a kernel takes only Ref<T>, Val<T>, structs of Vals and "
                "random::Source. "
                "Capture a plain value instead");
  using T = Unlifted<Parameter>;

  template <class A>
  static KernelArgument send(const A& argument) {
    static_assert(!Stored<A> && FitsWithoutCast<A, T>,
                  "weft: a Val parameter takes a number of no higher kind, or a struct; an array "
                  "needs a Ref");
    return {{}, formula_as<T>(argument)};
  }
  static Parameter receive(Symbol symbol) { return Parameter(lift<T>(value_of(symbol))); }
};

template <class T>
struct Passing<Ref<T>> {
  template <class A>
  static KernelArgument send(A&& argument) {
    static_assert(
        requires { requires std::is_same_v<ValueOf<A>, std::remove_const_t<T>> && ArrayLike<A>; },
        "weft: a Ref<T> parameter takes an array of exactly T");
    static_assert(std::is_const_v<T> || Writable<A>,
                  "weft: a const array or a formula needs a Ref<const T> parameter");
    if constexpr (IsExpr<A>) return {evaluate(formula_of(argument)), {}};
    else return {Internals::state(argument), {}};
  }
  static Ref<T> receive(Symbol symbol) { return Internals::make<Ref<T>>(symbol); }
};

template <class A>
concept LaunchArgument = ArrayLike<A> || IsGenerator<A> || Plain<std::remove_cvref_t<A>>;

/// Inspecting a kernel must not advance a Generator, so it is given a copy.
template <class A>
std::conditional_t<IsGenerator<A>, std::remove_const_t<A>, A&> unspent(A& argument) {
  return argument;
}

}  // namespace detail

struct Unchecked : detail::KernelOptions {
  constexpr explicit Unchecked() : KernelOptions{.is_unchecked = true} {}
};
/// Omits bounds checks. An index outside an array is then undefined behaviour.
inline constexpr Unchecked unchecked{};

struct Frozen : detail::KernelOptions {
  constexpr explicit Frozen() : KernelOptions{.is_frozen = true} {}
};
/// An option of `kernel` and `jit`. It promises that the function depends only on its arguments and
/// the arrays that it captures, so a call can reuse a recording without running the function.
inline constexpr Frozen frozen{};

struct Exact : detail::KernelOptions {
  constexpr explicit Exact() : KernelOptions{.is_exact = true} {}
};
/// Rounds each product and sum in a kernel separately, as formulas do, with no implicit `fma`.
inline constexpr Exact exact{};

/// A function that is recorded at each launch, and compiled when the recording is new. It may read
/// any host state, but must not change host state that it reads.
template <class Function>
class Kernel {
 public:
  /// Runs one `Item` for each point of `range`, on the device of the arrays.
  template <detail::LaunchArgument... Arguments>
  void launch(const Shape& range, Arguments&&... arguments) const {
    call<Item>(&range, nullptr, detail::launch_kernel, arguments...);
  }
  /// Runs `GroupItem`s in groups of the shape `group`, which has at most 1,024 items.
  template <detail::LaunchArgument... Arguments>
  void launch(const Shape& range, const Shape& group, Arguments&&... arguments) const {
    call<GroupItem>(&range, &group, detail::launch_kernel, arguments...);
  }

  /// The source for `cpu`, `sm_90`, `gfx942` and so on; no GPU is needed. The range has the rank
  /// that the function uses, and a group has 256 items unless its shape is given.
  template <detail::LaunchArgument... Arguments>
  std::string source(std::string_view target, Arguments&&... arguments) const {
    return inspect<DefaultItem>(target, detail::Product::source, nullptr, arguments...);
  }
  template <detail::LaunchArgument... Arguments>
  std::string source(std::string_view target, const Shape& group, Arguments&&... arguments) const {
    return inspect<GroupItem>(target, detail::Product::source, &group, arguments...);
  }
  /// That source compiled: a shared object, a cubin or an AMD code object.
  template <detail::LaunchArgument... Arguments>
  std::string binary(std::string_view target, Arguments&&... arguments) const {
    return inspect<DefaultItem>(target, detail::Product::binary, nullptr, arguments...);
  }
  template <detail::LaunchArgument... Arguments>
  std::string binary(std::string_view target, const Shape& group, Arguments&&... arguments) const {
    return inspect<GroupItem>(target, detail::Product::binary, &group, arguments...);
  }

 private:
  friend struct detail::Internals;
  Kernel(detail::Internals /*tag*/, detail::KernelIdentity identity, Function function)
      : identity_(std::move(identity)), function_(std::move(function)) {}

  static constexpr bool needs_groups = requires {
    requires std::is_same_v<typename detail::ParametersOf<Function>::Leading, GroupItem>;
  };
  using DefaultItem = std::conditional_t<needs_groups, GroupItem, Item>;

  template <class It, class... Arguments>
  std::string inspect(std::string_view target, detail::Product product, const Shape* group,
                      Arguments&... arguments) const {
    const auto show = [&](const detail::KernelCall& made) {
      return detail::inspect_kernel(made, target, product);
    };
    return call<It>(group, group, show, detail::unspent(arguments)...);
  }

  template <class It, class Use, class... Arguments>
  auto call(const Shape* range, const Shape* group, const Use& use,
            Arguments&&... arguments) const {
    using List =
        typename decltype(detail::parameter_list<Function,
                                                 std::remove_reference_t<Arguments>...>())::type;
    constexpr bool has_groups = std::is_same_v<It, GroupItem>;
    static_assert(!detail::HasSignature<Function> || has_groups == needs_groups,
                  "weft: launch a GroupItem kernel with a range and a group shape, and an Item "
                  "kernel with a range alone");
    static_assert(
        std::tuple_size_v<List> == sizeof...(Arguments),
        "weft: the launch needs one argument for each of the kernel's parameters after its item");
    return [&]<std::size_t... Index>(std::index_sequence<Index...> /*parameters*/) {
      const std::array<detail::KernelArgument, sizeof...(Index)> sent{
          detail::Passing<std::tuple_element_t<Index, List>>::send(arguments)...};
      const auto body = [&]([[maybe_unused]] const detail::Symbol* symbols) {
        List parameters{
            detail::Passing<std::tuple_element_t<Index, List>>::receive(symbols[Index])...};
        It item = detail::Internals::make<It>();
        static_assert(
            std::is_invocable_v<const Function&, It&, std::tuple_element_t<Index, List>&...>,
            "weft: a kernel cannot be mutable; and if any parameter is `auto`, each scalar must "
            "have exactly its parameter's type");
        function_(item, std::get<Index>(parameters)...);
      };
      return use({identity_, sent, body, &detail::signature_tag<List>, has_groups, range, group});
    }
    (std::index_sequence_for<Arguments...>());
  }

  detail::KernelIdentity identity_;
  Function function_;
};

/// The options are `unchecked`, `frozen` and `exact`, in any order. Errors name a kernel by its
/// name, if it has one, and by the line that made it.
template <class Function>
requires(!std::is_base_of_v<detail::KernelOptions, Function>) Kernel<Function> kernel(
    std::string name, Function function, detail::KernelOptions first = {},
    detail::KernelOptions second = {}, detail::KernelOptions third = {},
    const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return detail::Internals::make<Kernel<Function>>(
      detail::identify_kernel(std::move(name), &detail::signature_tag<Function>, file, line,
                              {first, second, third}),
      std::move(function));
}
template <class Function>
Kernel<Function> kernel(Function function, detail::KernelOptions first = {},
                        detail::KernelOptions second = {}, detail::KernelOptions third = {},
                        const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return kernel("", std::move(function), first, second, third, file, line);
}

}  // namespace weft
#pragma GCC visibility pop
