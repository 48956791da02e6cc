// Indexed: the elements that index arrays or masks select from an Array or View.
#pragma once

#include "weft/expr.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// The result of `a(indices)`, `a(k)` or `a(mask)` for an `a` that can be written. When it is read,
/// it is a formula. As a temporary it can also be assigned to, which writes the elements of `a`.
template <class T>
class Indexed : public detail::Readable<Indexed<T>, T>, detail::IndexedTag {
 public:
  // A move is a copy, so that no Indexed is ever empty.
  Indexed(const Indexed&) = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator)
  /// Broadcasts the values. If an index repeats, the last value is kept.
  template <detail::FitsWithoutCast<T> Source>
  void operator=(const Source& values) && {
    state_.assign(detail::formula_as<T>(values));
  }
  void operator=(const Indexed& values) && { state_.assign(values.state_.elements()); }
  /// Refused, because NumPy would change a copy, where a View would change the array.
  template <class Source>
  void operator=(const Source& /*values*/) & {
    static_assert(sizeof(Source) == 0,
                  "weft: assign to a(indices) itself, or store its elements in an Array");
  }
  // NOLINTEND(misc-unconventional-assign-operator)

  const Shape& shape() const { return detail::shape_of(state_.elements()); }
  std::int64_t shape(detail::Int axis) const { return this->extent(axis); }
  Place place() const { return state_.place(); }

  /// A part of the formula.
  template <class... Subscripts>
  requires(detail::AnySubscript<Subscripts>&&...) Expr<T>
  operator()(const Subscripts&... subscripts) const { return Expr<T>(*this)(subscripts...); }

 private:
  friend struct detail::Internals;
  Indexed(detail::Internals /*tag*/, const detail::Tensor& array, detail::Keys keys)
      : state_(array, std::move(keys)) {}
  Indexed(detail::Internals /*tag*/, detail::Formula elements) : state_(std::move(elements)) {}

  detail::IndexedState state_;
};

}  // namespace weft
#pragma GCC visibility pop
