// The inverse error functions, by fits in `w = -log(1 - x * x)`, in which they are smooth.
#include "codegen/special/algorithms.hpp"
#include "codegen/special/coefficients.hpp"

namespace weft::detail::ir {
namespace {

/// `erfinv(x) / x`, given `1 - x` and `1 + x`.
Value erfinv_ratio(Value below, Value above) {
  const Value w = -call(Op::log, {below * above});
  const auto centre = [&] { return fitted(tables::erfinv_centre, w); };
  return piecewise(w.type(), {{w < tables::erfinv_centre.high, centre}}, [&] {
    const Value root = call(Op::sqrt, {w});
    const auto middle = [&] { return fitted(tables::erfinv_middle, root); };
    return piecewise(w.type(), {{root < tables::erfinv_middle.high, middle}},
                     [&] { return root * fitted(tables::erfinv_tail, 1 / root); });
  });
}

}  // namespace

// The zeros have the signs that SciPy gives them.
Value erfinv(Value x) { return (x + 0.0) * erfinv_ratio(1 - x, 1 + x); }
Value erfcinv(Value x) { return -(x - 1) * erfinv_ratio(x, 2 - x); }

}  // namespace weft::detail::ir
