// Numbers that a traced function takes at run time.
#pragma once

#include "weft/expr.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A formula of rank 0 that adapts to the arrays beside it, as a C++ scalar does. As an argument of
/// a traced function, or a member of one, it is a run-time value from the first call on, even if
/// the function is frozen.
template <class T>
class Tracked : public detail::Readable<Tracked<T>, T>, detail::TrackedTag {
 public:
  Tracked() : Tracked(T{}) {}
  template <detail::FitsWithoutCast<T> Source>
  requires detail::Weak<Source> Tracked(const Source& number)
      : state_(detail::formula_as<T>(number)) {}
  // A move is a copy, so that none is ever empty.
  Tracked(const Tracked&) = default;
  Tracked& operator=(const Tracked&) & = default;

  const Shape& shape() const { return detail::shape_of(state_); }
  Place place() const { return detail::place_of(state_); }

 private:
  friend struct detail::Internals;
  Tracked(detail::Internals /*tag*/, detail::Formula formula) : state_(std::move(formula)) {}

  detail::Formula state_;
};

/// The number as a run-time value. A plain one is a constant of the trace until it changes.
template <detail::Scalar T>
[[nodiscard]] Tracked<detail::Native<detail::nearest_type<T>()>> tracked(T number) {
  return number;
}

}  // namespace weft
#pragma GCC visibility pop
