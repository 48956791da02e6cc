// The digamma function, by one formula for all positive numbers, and by reflection.
#include <cmath>
#include <numbers>

#include "codegen/special/algorithms.hpp"
#include "codegen/special/coefficients.hpp"

namespace weft::detail::ir {

Value digamma(Value x) {
  using std::numbers::pi;
  const Value positive = select(x < 0, 1 - x, x);
  // Both terms have the sign of the distance from the zero, so nothing cancels.
  const Value distance = distance_from(tables::digamma_zero, positive);
  const Value value = call(Op::log1p, {distance * (1 / (tables::digamma_zero.high + 1))}) +
                      distance * fitted(tables::digamma_rest, 1 / (positive + 3)) / positive;
  const auto reflected = [&] {
    const Value fraction = x - call(Op::rint, {x});
    return select(equal(fraction, 0), NAN, value - pi / call(Op::tan, {pi * fraction}));
  };
  return piecewise(x.type(), {{x < 0, reflected}},
                   [&] { return select(call(Op::isinf, {x}), x, value); });
}

}  // namespace weft::detail::ir
