// Readout: a number that a device computes, and that the host may want to look at.
#pragma once

#include "weft/math.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A 0-d Array that also converts to its element, by `item()`. Comparisons and arithmetic with
/// numbers give Readouts too, so `if (s.iterations < 50)` works outside a trace, and
/// `cond(s.iterations < 50, ...)` anywhere.
template <class T>
class Readout : public Array<T> {
 public:
  Readout() = default;
  Readout(Array<T> value) : Array<T>(std::move(value)) {}

  operator T() const { return this->item(); }
};

template <class T>
struct Tree<Readout<T>> {
  static auto parts(const Readout<T>& value) { return std::tuple(value(ellipsis)); }
  static Readout<T> build(Array<T> value) { return value; }
};

namespace detail {

template <class T>
Readout<T> as_readout(const Expr<T>& formula) {
  return Array<T>(formula);
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_READOUT_OPERATOR(symbol)                                            \
  template <class T, class U>                                                    \
  [[nodiscard]] auto operator symbol(const Readout<T>& a, const Readout<U>& b) { \
    return detail::as_readout(a(ellipsis) symbol b(ellipsis));                   \
  }                                                                              \
  template <class T, detail::Scalar B>                                           \
  [[nodiscard]] auto operator symbol(const Readout<T>& a, B b) {                 \
    return detail::as_readout(a(ellipsis) symbol b);                             \
  }                                                                              \
  template <detail::Scalar A, class T>                                           \
  [[nodiscard]] auto operator symbol(A a, const Readout<T>& b) {                 \
    return detail::as_readout(a symbol b(ellipsis));                             \
  }
// NOLINTEND(bugprone-macro-parentheses)
WEFT_READOUT_OPERATOR(+)
WEFT_READOUT_OPERATOR(-)
WEFT_READOUT_OPERATOR(*)
WEFT_READOUT_OPERATOR(/)
WEFT_READOUT_OPERATOR(<)
WEFT_READOUT_OPERATOR(<=)
WEFT_READOUT_OPERATOR(>)
WEFT_READOUT_OPERATOR(>=)
WEFT_READOUT_OPERATOR(==)
WEFT_READOUT_OPERATOR(!=)
#undef WEFT_READOUT_OPERATOR

}  // namespace weft
#pragma GCC visibility pop
