// How the arguments of a launch become a kernel's parameters. A struct of arrays is taken apart, so
// that the library sees only arrays and scalars, and is put together again for the user's function.
#pragma once

#include "weft/detail/launch.hpp"
#include "weft/ref.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace random {
class Source;
}  // namespace random

namespace detail {

template <class A>
concept IsGenerator = std::is_same_v<std::remove_cvref_t<A>, random::Generator>;

/// An aggregate, a `std::array` or a tuple, whose members are passed one by one.
template <class S>
concept Decomposable = !Scalar<S> && (TupleLike<S> || Aggregate<S>);
/// One that is neither an element nor a struct of Vals, each of which is passed whole.
template <class S>
concept StructOfArrays =
    Decomposable<std::remove_cv_t<S>> && !Plain<std::remove_cv_t<S>> && !Traced<S>;

template <class A>
concept LaunchArgument = ArrayLike<A> || IsGenerator<A> || Plain<std::remove_cvref_t<A>> ||
    StructOfArrays<std::remove_cvref_t<A>>;

/// A tuple of references to the members.
template <class S>
auto tie_members(S& object) {
  if constexpr (TupleLike<std::remove_const_t<S>>)
    return std::apply([](auto&... members) { return std::tie(members...); }, object);
  else return members_of(object);
}
template <class S>
using MembersOf = decltype(tie_members(std::declval<S&>()));
template <std::size_t Index, class S>
using MemberOf = std::remove_reference_t<std::tuple_element_t<Index, MembersOf<S>>>;

/// Collects a launch's arguments, each with the `KernelArgument::path` at which it was found.
/// `IsLaunch` is false if the kernel is only inspected.
template <bool IsLaunch>
struct ArgumentSink {
  void add(KernelArgument argument, std::uint64_t path) {
    argument.path = path;
    *next++ = std::move(argument);
  }

  KernelArgument* next;
};

/// How an argument becomes a parameter. `count` is the number of KernelArguments that `send` adds,
/// and of symbols that `receive` takes. `takes<A>` says whether `send` compiles for an `A`.
template <class Parameter>
struct Passing {
  static constexpr std::size_t count = 1;
  template <class A>
  static constexpr bool takes = requires {
    requires FitsWithoutCast<A, Unlifted<Parameter>>;
  };

  template <class A, class Sink>
  static void send(A& argument, Sink& sink, std::uint64_t path) {
    constexpr bool is_traced = Traced<Parameter>;
    static_assert(is_traced,
                  "weft: after its item, a kernel takes only Ref<T>, Val<T>, random::Source and "
                  "structs of those. Capture a plain value instead");
    static_assert(!is_traced || takes<A>,
                  "weft: a Val parameter takes a number of no higher kind, a struct, or a 0-d "
                  "array whose type widens to its own");
    if constexpr (takes<A>) sink.add({{}, formula_as<Unlifted<Parameter>>(argument)}, path);
  }
  template <class A>
  static Parameter receive(const A& /*argument*/, const Symbol*& next) {
    return Parameter(lift<Unlifted<Parameter>>(value_of(*next++)));
  }
};

template <class T>
struct Passing<Ref<T>> {
  static constexpr std::size_t count = 1;
  template <class A>
  static constexpr bool has_the_type = requires {
    requires ArrayLike<A> && std::is_same_v<ValueOf<A>, std::remove_const_t<T>>;
  };
  template <class A>
  static constexpr bool takes = has_the_type<A> && (std::is_const_v<T> || Writable<A>);

  template <class A, class Sink>
  static void send(A& argument, Sink& sink, std::uint64_t path) {
    static_assert(has_the_type<A>, "weft: a Ref<T> parameter takes an array of exactly T");
    static_assert(!has_the_type<A> || takes<A>,
                  "weft: a const array or a formula needs a Ref<const T> parameter");
    if constexpr (IsExpr<A>) sink.add({evaluate(formula_of(argument)), {}}, path);
    else if constexpr (takes<A>) sink.add({Internals::state(argument), {}}, path);
  }
  template <class A>
  static Ref<T> receive(const A& /*argument*/, const Symbol*& next) {
    return Internals::make<Ref<T>>(*next++);
  }
};

/// A plain member of a struct is copied to the function, which reads it as it would a capture.
template <class Member>
struct PassingPlain {
  static constexpr std::size_t count = 1;
  template <class A>
  static constexpr bool takes = std::is_same_v<std::remove_const_t<A>, Member>;

  template <class A, class Sink>
  static void send(A& argument, Sink& sink, std::uint64_t path) {
    static_assert(takes<A>,
                  "weft: a plain member of a kernel's parameter takes exactly its own type; an "
                  "array needs a Ref");
    if constexpr (takes<A>)
      sink.add({.array = {}, .scalar = formula_as<Member>(argument), .is_plain = true}, path);
  }
  static Member receive(const Member& argument, const Symbol*& next) {
    ++next;
    return argument;
  }
};

template <class Member>
using PassingMember = std::conditional_t<Plain<Member>, PassingPlain<Member>, Passing<Member>>;

/// Passes each member of an argument, or each argument of a launch, by its own `Rule`.
template <class Parameter, class Indices, class... Rule>
struct PassingEach;
template <class Parameter, std::size_t... Index, class... Rule>
struct PassingEach<Parameter, std::index_sequence<Index...>, Rule...> {
  static constexpr std::size_t count = (Rule::count + ... + 0);
  template <class A>
  static constexpr bool has_the_members = requires {
    requires Decomposable<std::remove_const_t<A>>;
    requires std::tuple_size_v<MembersOf<A>>
    == sizeof...(Rule);
  };
  template <class A>
  static constexpr bool takes = requires {
    requires has_the_members<A>;
    requires(Rule::template takes<MemberOf<Index, A>> && ...);
  };

  template <class A, class Sink>
  static void send(A& argument, [[maybe_unused]] Sink& sink, [[maybe_unused]] std::uint64_t path) {
    static_assert(has_the_members<A>,
                  "weft: a struct of Refs takes a struct with as many members, in the same order");
    if constexpr (has_the_members<A>) {
      [[maybe_unused]] const auto members = tie_members(argument);
      (Rule::send(std::get<Index>(members), sink, member_path(path, Index)), ...);
    }
  }
  template <class A>
  static Parameter receive(A& argument, [[maybe_unused]] const Symbol*& next) {
    [[maybe_unused]] const auto members = tie_members(argument);
    return Parameter{Rule::receive(std::get<Index>(members), next)...};
  }
};

template <class Parameter, class Members, template <class> class Rule>
struct PassingList;
template <class Parameter, class... Member, template <class> class Rule>
struct PassingList<Parameter, std::tuple<Member...>, Rule>
    : PassingEach<Parameter, std::index_sequence_for<Member...>,
                  Rule<std::remove_cvref_t<Member>>...> {};

template <StructOfArrays Parameter>
struct Passing<Parameter> : PassingList<Parameter, MembersOf<Parameter>, PassingMember> {};

// The parameter that `auto` stands for.

template <class Argument>
auto natural_parameter();
template <class Argument>
using NaturalParameter = typename decltype(natural_parameter<Argument>())::type;

/// In a struct's template arguments, and among its members, numbers and tags stay as they are.
template <class A>
struct NaturalPart : std::type_identity<std::remove_const_t<A>> {};
template <Complete A>
requires(ArrayLike<A> || IsGenerator<A> ||
         (StructOfArrays<A> && !std::is_empty_v<A>)) struct NaturalPart<A>
    : std::type_identity<NaturalParameter<A>> {
};
template <class A>
struct NaturalConstPart : NaturalPart<const A> {};

/// `S<Ref<T>>` for `S<Array<T>>`, and `S<Ref>` for `S<Array>`; with `IsConst`, the Refs only read.
template <class S, bool IsConst>
struct WithRefs {};
template <class S>
requires requires { typename Rebound<S, NaturalPart>; }
struct WithRefs<S, false> : std::type_identity<Rebound<S, NaturalPart>> {};
template <class S>
requires requires { typename Rebound<S, NaturalConstPart>; }
struct WithRefs<S, true> : std::type_identity<Rebound<S, NaturalConstPart>> {};
template <template <template <class> class> class Struct, template <class> class A, bool IsConst>
struct WithRefs<Struct<A>, IsConst> : std::conditional<IsConst, Struct<ConstRef>, Struct<Ref>> {};

template <class S, bool IsConst>
concept FitsWithRefs =
    Passing<typename WithRefs<std::remove_const_t<S>, IsConst>::type>::template takes<S>;

template <class... Member>
std::type_identity<std::tuple<typename NaturalPart<Member>::type...>> natural_tuple(
    const std::tuple<Member&...>* members);

template <class Argument>
auto natural_parameter() {
  using Bare = std::remove_const_t<Argument>;
  if constexpr (Stored<Argument>) return std::type_identity<Ref<ElementOf<Argument>>>();
  else if constexpr (IsTracked<Argument>) return std::type_identity<Val<ValueOf<Argument>>>();
  else if constexpr (IsExpr<Argument>) return std::type_identity<Ref<const ValueOf<Argument>>>();
  else if constexpr (IsGenerator<Argument>) return std::type_identity<random::Source>();
  else if constexpr (Plain<Bare>) return std::type_identity<Lifted<Underlying<Argument>>>();
  else if constexpr (FitsWithRefs<Argument, false>) return WithRefs<Bare, false>();
  else if constexpr (FitsWithRefs<Argument, true>) return WithRefs<Bare, true>();
  else return decltype(natural_tuple(static_cast<const MembersOf<Argument>*>(nullptr)))();
}

}  // namespace detail
}  // namespace weft
#pragma GCC visibility pop
