// What the special functions are written with: polynomials, branches and loops over `Value`s.
#pragma once

#include <span>

#include "codegen/builder.hpp"

namespace weft::detail::ir {

/// A Chebyshev series on an interval.
struct Fit {
  double low, high;
  std::span<const long double> terms;
};

/// A point that is known to twice a double's precision.
struct Zero {
  double high, low;
};

/// The fit at `x`, with as many terms as the type of `x` can show.
Value fitted(const Fit& fit, Value x);
/// The coefficients begin with the constant term.
Value polynomial(std::span<const long double> coefficients, Value x);
/// A power series that begins with `first`, and whose `k`th coefficient is `ratio(k)` times the one
/// before. It has as many terms as the type of `x` can show where `abs(x)` is `reach`.
Value power_series(Value x, double reach, long double first, long double (*ratio)(long double k));
/// `x - zero`, which is accurate however near they are.
Value distance_from(const Zero& zero, Value x);

inline Value number_like(Value model, double number) {
  return model.builder->constant(model.type(), number);
}

struct Piece {
  Value condition;
  std::function<Value()> value;
};
/// Computes only the first piece whose condition holds, or else `otherwise`.
Value piecewise(Type type, std::initializer_list<Piece> pieces,
                const std::function<Value()>& otherwise);

class Mutable {
 public:
  explicit Mutable(Value initial) : variable_(initial.builder->variable("state", initial)) {}

  Value get() const { return variable_.builder->read(variable_); }
  /// Returns the value.
  Value set(Value value) const {
    variable_.builder->assign(variable_, value);
    return value;
  }

 private:
  Value variable_;
};

/// Runs `step` for 1, 2, 3 and so on, as doubles, until it gives true.
void iterate(Builder& out, const std::function<Value(Value)>& step);

}  // namespace weft::detail::ir
