// Whole matrices of first and second derivatives.
#pragma once

#include "weft/grad.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

/// Whose element type each block of a Jacobian takes.
enum class BlockType : std::uint8_t { of_argument, of_result, common };

/// For each leaf of the result, the leaves hold a block for each leaf of `x`. The value has only
/// its builder.
Derivative jacobian_of(const char* name, TraceCache& cache, Flat& x, Body body, BlockType type,
                       std::optional<std::int64_t> memory);

template <class T>
constexpr bool is_tuple_of_arrays() {
  if constexpr (TupleLike<T>) {
    return []<std::size_t... Index>(std::index_sequence<Index...> /*parts*/) {
      return (ArrayLike<std::remove_cvref_t<std::tuple_element_t<Index, T>>> && ...);
    }
    (std::make_index_sequence<std::tuple_size_v<T>>());
  }
  return false;
}

template <class Function, class X>
auto jacobian_at(const char* name, TraceCache& cache, const GradOptions& options,
                 const Function& function, const X& x) {
  require_variable<X>();
  using Result = ResultOf<const Function, X>;
  constexpr BlockType type = !ArrayLike<X>       ? BlockType::of_argument
                             : ArrayLike<Result> ? BlockType::common
                                                 : BlockType::of_result;
  Dissected<X> dissected(const_cast<X&>(x));
  const Derivative found =
      jacobian_of(name, cache, dissected.flat, dissected.body(function), type, options.memory);
  const Leaf* next = found.leaves.data();
  if constexpr (type == BlockType::common) {
    using Element = Native<promote(static_type_of<ValueOf<X>>, static_type_of<ValueOf<Result>>)>;
    return leaf_as<true, Array<Element>>(*next);
  } else if constexpr (type == BlockType::of_result) {
    return derivative_builder(answer_as<Result>(found.value, found.leaves))(next);
  } else if constexpr (ArrayLike<Result>) {
    return derivative_builder(x)(next);
  } else if constexpr (is_tuple_of_arrays<Result>()) {
    const auto build = derivative_builder(x);
    return [&]<std::size_t... Index>(std::index_sequence<Index...> /*parts*/) {
      return std::array{(static_cast<void>(Index), build(next))...};
    }
    (std::make_index_sequence<std::tuple_size_v<Result>>());
  } else {
    const auto build = derivative_builder(x);
    std::vector<Built<true, X>> rows;
    while (next != found.leaves.data() + found.leaves.size()) rows.push_back(build(next));
    return rows;
  }
}

}  // namespace detail

/// Returns a function that gives the derivative of each element of the result with respect to each
/// element of the first argument, in the shape `(result..., x...)`. If one of the two is a tree, so
/// is the Jacobian. If both are, it is a list with a tree like `x` for each array of the result.
template <class Function>
[[nodiscard]] auto jacobian(Function function, GradOptions options = {},
                            const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return [function, options, cache = detail::cache_for<Function>("jacobian", file, line)]<class X>(
             const X& x, auto&&... rest) {
    const auto of_first = [&](X& first) { return function(first, rest...); };
    return detail::jacobian_at("jacobian", *cache, options, of_first, x);
  };
}

/// The Jacobian of the gradient, in the shape `(x..., x...)`.
template <class Function>
[[nodiscard]] auto hessian(Function function, GradOptions options = {},
                           const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return [function, options, cache = detail::cache_for<Function>("hessian", file, line)]<class X>(
             const X& x, auto&&... rest) {
    const auto gradient = [&](X& first) {
      return detail::differentiated<false>(*cache, options, function, first, rest...);
    };
    return detail::jacobian_at("hessian", *cache, options, gradient, x);
  };
}

}  // namespace weft
#pragma GCC visibility pop
