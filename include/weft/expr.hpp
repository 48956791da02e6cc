// Expr: an elementwise formula that has not run yet.
#pragma once

#include "weft/detail/readable.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A lazy expression. It keeps its operands alive, and runs each time it is assigned or read.
/// Running it throws if an operand has been assigned to since the Expr was made.
template <class T>
class Expr : public detail::Readable<Expr<T>, T>, detail::ExprTag {
 public:
  template <detail::FitsWithoutCast<T> Source>
  Expr(const Source& operand) : state_(detail::formula_as<T>(operand)) {}
  // A move is a copy, so that no Expr is ever empty.
  Expr(const Expr&) = default;
  /// Rebinds the Expr and writes no elements, so the left side must be an lvalue.
  Expr& operator=(const Expr&) & = default;

  const Shape& shape() const { return detail::shape_of(state_); }
  std::int64_t shape(detail::Int axis) const { return this->extent(axis); }
  /// Where its result would go.
  Place place() const { return detail::place_of(state_); }

  /// A part of the formula; only that part is computed.
  template <detail::IsSubscript... Subscripts>
  Expr operator()(Subscripts... subscripts) const {
    return detail::sliced(*this, subscripts...);
  }
  template <class... Subscripts>
  requires detail::ArraySubscripts<Subscripts...> Expr
  operator()(const Subscripts&... subscripts) const {
    return detail::indexed(*this, subscripts...);
  }

  /// The source of its kernels for `cpu`, `sm_90`, `gfx942` and so on; no GPU is needed.
  std::string source(std::string_view target) const {
    return detail::inspect_formula(state_, target, detail::Product::source);
  }
  /// That source compiled.
  std::string binary(std::string_view target) const {
    return detail::inspect_formula(state_, target, detail::Product::binary);
  }

 private:
  friend struct detail::Internals;
  Expr(detail::Internals /*tag*/, detail::Formula formula) : state_(std::move(formula)) {}

  detail::Formula state_;
};

}  // namespace weft
#pragma GCC visibility pop
