// Numbers that a traced function takes at run time.
#pragma once

#include "weft/expr.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A 0-d formula that takes the precision of the arrays it is combined with, like a C++ scalar. As
/// an argument of a traced function, or a member of one, it is a run-time value from the first
/// call, even if the function is frozen.
template <class T>
class Tracked : public detail::Readable<Tracked<T>, T>, detail::TrackedTag {
 public:
  Tracked() : Tracked(T{}) {}
  template <detail::FitsWithoutCast<T> Source>
  requires detail::Weak<Source> Tracked(const Source& number)
      : state_(detail::formula_as<T>(number)) {}
  // A move is a copy, so that there is no empty moved-from state.
  Tracked(const Tracked&) = default;
  Tracked& operator=(const Tracked&) & = default;

  const Shape& shape() const { return detail::shape_of(state_); }
  Place place() const { return detail::place_of(state_); }

 private:
  friend struct detail::Internals;
  Tracked(detail::Internals /*tag*/, detail::Formula formula) : state_(std::move(formula)) {}

  detail::Formula state_;
};

/// Makes the number a run-time value. A plain number is a compile-time constant until it changes.
template <detail::Scalar T>
[[nodiscard]] Tracked<detail::Native<detail::nearest_type<T>()>> tracked(T number) {
  return number;
}

}  // namespace weft
#pragma GCC visibility pop
