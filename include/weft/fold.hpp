// Reduction with the user's own operation, written in the kernel language.
#pragma once

#include "weft/creation.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/kernel.hpp"
#include "weft/rearrange.hpp"
#include "weft/reduce.hpp"
#include "weft/scan.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Tensor folded(Formula terms, const Axes& axes, bool keep, const Formula& start,
              const Formula& operation);
/// The fold of all the terms, as formulas. Nothing if the operation is not straight-line code.
std::optional<Tensor> folded_if_formula(const Formula& terms, const Formula& start,
                                        Callback<Formula()> record_operation);

}  // namespace detail

/// `op(...op(op(init, x[0]), x[1])...)` over all elements in row-major order, as a 0-d Array. `op`
/// is recorded like a kernel, and must be associative; `init` is used once.
template <detail::ArrayLike A, detail::FitsWithoutCast<detail::ValueOf<A>> Init, class Op>
requires(!detail::ArrayLike<Init>)
    [[nodiscard]] Array<detail::ValueOf<A>> reduce(const A& x, const Init& init, Op op) {
  using T = detail::ValueOf<A>;
  using Index = decltype(std::declval<Ref<T>>().size());
  const auto combine = [&](const Val<T>& a, const Val<T>& b) {
    return detail::combined_by(op, a, b);
  };
  // Under a derivative it is a tree of formulas, which can be exported too, unless the operation
  // has branches or loops.
  if (!std::is_integral_v<T> && detail::is_differentiating()) {
    auto total = detail::folded_if_formula(detail::formula_of(x), detail::formula_as<T>(init),
                                           [&] { return detail::binary_operation<T>(op); });
    if (total) return detail::make_array<T>(std::move(*total));
  }
  // Each item reduces a contiguous run of elements, and each group then scans its items' results.
  // The last item that had a run holds the group's total.
  const auto fold = kernel(
      "reduce",
      [&](GroupItem it, Ref<const T> in, Ref<T> out, Index run, Val<T> first) {
        const Index begin = minimum(it.index(0) * run, in.size() - 1);
        const Index end = minimum(begin + run, in.size());
        Val<T> total = in(begin);
        loop(begin + 1, end, [&](Index i) { total = combine(total, in(i)); });
        total = it.scan(total, combine);
        const Index group = it.group_index(0);
        const Index last = minimum((group + 1) * it.group_shape()[0], it.range(0)) - 1;
        when(it.index(0) == last, [&] {
          when(run * it.group_shape()[0] >= in.size(), [&] { total = combine(first, total); });
          out(group) = total;
        });
      },
      unchecked);

  if (x.size() == 0) return full<T>({}, init, x.place());
  const std::int64_t items = x.device().is_cpu() ? 1 : 256;
  const std::int64_t run = 2048 / items;
  const auto pass = [&](const View<const T>& in) {
    const std::int64_t runs = (in.size() + run - 1) / run;
    Array<T> out = empty<T>({(runs + items - 1) / items}, x.place());
    fold.launch({runs}, {items}, ravel(in), out, run, init);
    return out;
  };
  std::optional<Array<T>> rest;
  if constexpr (detail::Stored<A>) {
    if (detail::is_dense(detail::Internals::state(x).layout)) rest.emplace(pass(x));
  }
  if (!rest) rest.emplace(pass(eval(x)));
  while (rest->size() > 1) rest.emplace(pass(*rest));
  return reshape(std::move(*rest), {});
}

/// The same along the axes, in row-major order over them; `init` is used once for each result. `op`
/// is recorded as the function of `map` is. `keepdims` may follow.
template <detail::ArrayLike A, detail::FitsWithoutCast<detail::ValueOf<A>> Init, class Op,
          std::same_as<KeepDims>... Keep>
requires(!detail::ArrayLike<Init>)
    [[nodiscard]] Array<detail::ValueOf<A>> reduce(const A& x, const Init& init, Op op,
                                                   const Axes& axes, Keep... /*keep*/) {
  using T = detail::ValueOf<A>;
  return detail::make_array<T>(detail::folded(detail::formula_of(x), axes, sizeof...(Keep) > 0,
                                              detail::formula_as<T>(init),
                                              detail::binary_operation<T>(op)));
}

}  // namespace weft
#pragma GCC visibility pop
