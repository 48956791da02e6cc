// Kernels of the user's own, written once for every device.
#pragma once

#include "weft/detail/passing.hpp"
#include "weft/item.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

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

template <class Function, class... Arguments>
auto parameter_list() {
  if constexpr (HasSignature<Function>)
    return std::type_identity<typename ParametersOf<Function>::List>();
  else return std::type_identity<std::tuple<NaturalParameter<Arguments>...>>();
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
    call<Item, true>(&range, nullptr, detail::launch_kernel, arguments...);
  }
  /// Runs `GroupItem`s in groups of the shape `group`, which has at most 1,024 items.
  template <detail::LaunchArgument... Arguments>
  void launch(const Shape& range, const Shape& group, Arguments&&... arguments) const {
    call<GroupItem, true>(&range, &group, detail::launch_kernel, arguments...);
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
    return call<It, false>(group, group, show, arguments...);
  }

  template <class It, bool IsLaunch, class Use, class... Arguments>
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
    using Rule = detail::PassingList<List, List, detail::Passing>;
    const auto given = std::tie(arguments...);
    std::array<detail::KernelArgument, Rule::count> sent;
    detail::ArgumentSink<IsLaunch> sink{sent.data()};
    if constexpr (std::tuple_size_v<List> == sizeof...(Arguments)) Rule::send(given, sink, 0);
    const auto body = [&]([[maybe_unused]] const detail::Symbol* symbols) {
      if constexpr (Rule::template takes<decltype(given)>) {
        List parameters = Rule::receive(given, symbols);
        run<It>(parameters, std::index_sequence_for<Arguments...>());
      }
    };
    return use({identity_, sent, body, &detail::signature_tag<List>, has_groups, range, group});
  }

  template <class It, class List, std::size_t... Index>
  void run([[maybe_unused]] List& parameters, std::index_sequence<Index...> /*all*/) const {
    It item = detail::Internals::make<It>();
    constexpr bool is_callable =
        std::is_invocable_v<const Function&, It&, std::tuple_element_t<Index, List>&...>;
    static_assert(is_callable,
                  "weft: a kernel cannot be mutable; and if any parameter is `auto`, each scalar "
                  "and struct must have exactly the type that `auto` would give it");
    if constexpr (is_callable) function_(item, std::get<Index>(parameters)...);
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
