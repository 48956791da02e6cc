// Branches and loops that can be traced. Each body modifies its state in place, and may also modify
// the arrays that it captures. It must not change a plain value that the function reads. Outside a
// trace they behave as plain C++.
#pragma once

#include "weft/jit.hpp"
#include "weft/math.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class C>
concept Predicate = (std::is_same_v<std::remove_cvref_t<C>, bool>) ||
                    (ArrayLike<C> && std::is_same_v<ValueOf<C>, bool>);

template <Predicate C>
bool is_true(const C& condition, const char* operation) {
  if constexpr (ArrayLike<C>) return truth_of(formula_of(condition), operation);
  else return condition;
}

template <class Step, class... State>
constexpr void require_body() {
  static_assert(!std::is_object_v<std::invoke_result_t<Step&, State&...>>,
                "weft: a body changes its state in place, through references, and returns nothing");
}

}  // namespace detail

/// Runs one of the two bodies. A trace holds both.
template <detail::Predicate C, class IfTrue, class IfFalse, class... State>
void cond(const C& predicate, IfTrue&& if_true, IfFalse&& if_false, State&&... state) {
  detail::require_body<IfTrue, State...>();
  detail::require_body<IfFalse, State...>();
  if constexpr (detail::ArrayLike<C>) {
    if (detail::is_tracing()) {
      detail::Dissected dissected(state...);
      return detail::trace_cond(detail::formula_of(predicate), dissected.flat,
                                dissected.body(if_true), dissected.body(if_false));
    }
  }
  if (detail::is_true(predicate, "cond")) if_true(state...);
  else if_false(state...);
}

/// `keep_going` gives an array or formula of one bool, and changes nothing.
template <class KeepGoing, class Step, class... State>
void while_loop(KeepGoing&& keep_going, Step&& body, State&&... state) {
  detail::require_body<Step, State...>();
  using Test = detail::ResultOf<KeepGoing, State...>;
  static_assert(detail::Predicate<Test>,
                "weft: the test of while_loop gives one bool, as an array or a formula");
  if constexpr (detail::ArrayLike<Test>) {
    if (detail::is_tracing()) {
      detail::Dissected dissected(state...);
      return detail::trace_while(dissected.flat, dissected.body(keep_going), dissected.body(body));
    }
  }
  while (detail::is_true(keep_going(state...), "while_loop")) body(state...);
}

/// A trace holds the body once, whatever the count.
template <class Step, class... State>
void repeat_n(detail::Int count, Step&& body, State&&... state) {
  detail::require_body<Step, State...>();
  if (count > 0 && detail::is_tracing()) {
    detail::Dissected dissected(state...);
    detail::trace_repeat(count, dissected.flat, dissected.body(body));
    [[maybe_unused]] const detail::Leaf* next = dissected.flat.leaves.data();
    return (detail::write_back(state, next), ...);
  }
  for (std::int64_t turn = 0; turn < count; ++turn) body(state...);
}

/// With a count that is known only at run time, it is a `while_loop`.
template <detail::ArrayLike Count, class Step, class... State>
requires detail::Integer<detail::ValueOf<Count>>
void repeat_n(const Count& count, Step&& body, State&&... state) {
  detail::require_body<Step, State...>();
  auto left = eval(count);
  while_loop([&](auto&... /*state*/) { return left > 0; },
             [&](auto&... own) {
               body(own...);
               left -= 1;
             },
             state...);
}

namespace detail {

template <class Count, class Step, class... State>
void repeat_numbered(const Count& count, Step& body, State&... state) {
  using Number = Expr<Later<std::int64_t, Count>>;
  require_body<Step, Number, State...>();
  LoopCounter counter;
  repeat_n(
      count,
      [&](auto&... own) {
        auto k = Internals::make<Number>(counter.value());
        body(k, own...);
        counter.advance();
      },
      state...);
}

}  // namespace detail

/// `repeat_n` with the iteration's number, from 0, as the body's first argument: a 0-d
/// `Expr<std::int64_t>`.
template <class Step, class... State>
void for_n(detail::Int count, Step&& body, State&&... state) {
  detail::repeat_numbered(count, body, state...);
}
template <detail::ArrayLike Count, class Step, class... State>
requires detail::Integer<detail::ValueOf<Count>>
void for_n(const Count& count, Step&& body, State&&... state) {
  detail::repeat_numbered(count, body, state...);
}

}  // namespace weft
#pragma GCC visibility pop
