// The statements of a kernel: branches, loops and printing.
#pragma once

#include "weft/val.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class V>
concept Condition = TracedOrPlain<V> &&(std::is_same_v<Underlying<V>, bool>);

template <class Body, class... Arguments>
KernelBlock block_of(const char* name, const char* file, int line) {
  return {name, file, line, !std::is_void_v<std::invoke_result_t<Body&, Arguments...>>};
}

class When {
 public:
  explicit When(Symbol statement) : statement_(statement) {}

  template <class Body>
  void otherwise(Body body, const char* file = __builtin_FILE(), int line = __builtin_LINE()) && {
    record_otherwise(block_of<Body>("otherwise", file, line), statement_, [&] { body(); });
  }

 private:
  Symbol statement_;
};

}  // namespace detail

// The host runs the body of a block to record it, whatever the data. A body must therefore work on
// Vals and Refs, return nothing, and not change any plain value that the kernel reads.

/// `if`. It may be followed by `.otherwise(body)`.
template <detail::Condition C, class Body>
detail::When when(const C& condition, Body body, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  return detail::When(detail::record_when(detail::block_of<Body>("when", file, line),
                                          detail::current<bool>(condition), [&] { body(); }));
}

/// `for`, from `begin` up to but excluding `end`, or down if `step` is negative. The bounds are
/// read once, and `body` takes the counter as a `Val<std::int64_t>`.
template <detail::TracedIndex Begin, detail::TracedIndex End, class Body>
void loop(Begin begin, End end, detail::Int step, Body body, const char* file = __builtin_FILE(),
          int line = __builtin_LINE()) {
  using Counter = std::int64_t;
  detail::record_loop(
      detail::block_of<Body, Val<Counter>>("loop", file, line), detail::current<Counter>(begin),
      detail::current<Counter>(end), step,
      [&](const detail::Formula& counter) { body(detail::make_val<Counter>(counter)); });
}
/// With a Val as the step, the loop counts up, and does not run unless the step is positive.
template <detail::TracedIndex Begin, detail::TracedIndex End, detail::TracedIndex Step, class Body>
requires detail::Traced<Step>
void loop(Begin begin, End end, Step step, Body body, const char* file = __builtin_FILE(),
          int line = __builtin_LINE()) {
  using Counter = std::int64_t;
  detail::record_loop(
      detail::block_of<Body, Val<Counter>>("loop", file, line), detail::current<Counter>(begin),
      detail::current<Counter>(end), detail::current<Counter>(step),
      [&](const detail::Formula& counter) { body(detail::make_val<Counter>(counter)); });
}
template <detail::TracedIndex Begin, detail::TracedIndex End, class Body>
requires(!detail::TracedIndex<Body>) void loop(Begin begin, End end, Body body,
                                               const char* file = __builtin_FILE(),
                                               int line = __builtin_LINE()) {
  loop(begin, end, 1, std::move(body), file, line);
}

/// Leaves the innermost loop.
inline void break_loop() { detail::record_jump(true); }
/// Goes on to the innermost loop's next iteration.
inline void continue_loop() { detail::record_jump(false); }

/// `while`. The condition is a callable, so that it is evaluated at each iteration.
template <class Test, class Body>
void loop_while(Test test, Body body, const char* file = __builtin_FILE(),
                int line = __builtin_LINE()) {
  static_assert(
      std::is_invocable_v<Test&>,
      "weft: loop_while takes its condition as a callable, such as [&] { return i < n; }");
  detail::record_forever(detail::block_of<Body>("loop_while", file, line), [&] {
    when(
        test(), [] {}, file, line)
        .otherwise(break_loop);
    body();
  });
}

/// Writes a line to standard output at the next wait, with each `{}` replaced by a value.
template <detail::TracedOrPlain... V>
void print(std::string_view format, const V&... values) {
  static_assert((detail::Numeric<detail::Underlying<V>> && ...),
                "weft: print takes numbers; print a struct's fields");
  const std::array<detail::Formula, sizeof...(V)> list{
      detail::current<detail::Underlying<V>>(values)...};
  detail::record_print(format, list);
}

}  // namespace weft
#pragma GCC visibility pop
