// The derivative of one value in a kernel, and the chain rule for it.
#pragma once

#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

/// A tangent or a cotangent. It is dead where nothing flows, as into the side that `where` does not
/// choose, and then counts as 0 even after a slope that is NaN or infinite. One with no `value` is
/// always dead. The value is placed when it is stored or its liveness changes, so that a chain of
/// slopes can stand in one branch on that liveness.
struct Signal {
  /// The value, or 0 where it is dead.
  Formula masked() const;

  Formula value = {};  ///< of the `sum_type`
  Formula is_live = {};
  bool is_masked = true;  ///< the value is 0 already where it is dead
};

Signal sum_of(Builder& out, const Signal& a, const Signal& b);

/// The cotangent of one operand of a computed value, from that of the value.
Signal pulled(Builder& out, const Formula& value, std::size_t operand, const Signal& cotangent);
/// What the tangent of one operand adds to that of the value.
Signal pushed(Builder& out, const Formula& value, std::size_t operand, const Signal& tangent);

// Memory holds a dead signal as -0, and a live 0 as +0. A sum is -0 only if all its terms are, so
// atomic additions keep track of liveness at no cost. These work on arrays of reals too.
Formula dead_signal(Type type);
Formula encoded(const Signal& signal);
Signal decoded(const Formula& stored);

}  // namespace weft::detail::portable
