// Guards the iterative factorisations against overflow and NaN, and reports their failures.
#pragma once

#include <cfloat>
#include <cmath>

#include "graph/term.hpp"
#include "ops/linalg/factorisation.hpp"

namespace weft::detail {

/// Matrices that are safe for an iterative routine. Each is scaled by a power of two to a size near
/// 1, as not every library guards against overflow. One that is not finite is replaced by zeros.
class ScaledMatrices {
 public:
  /// Sizes up to `2^headroom` are left alone, and larger ones are scaled only to that.
  ScaledMatrices(const Formula& given, const char* name, int headroom = 0)
      : matrices(given), name_(name), is_bad_(zeros_of(Type::b8, {given->shape[0]})) {
    const Type real = real_type(given->type);
    scale_ = scalar(1, real, name);
    if (count_of(given->shape) == 0) return;
    const Term sizes = call(Op::maximum, call(Op::abs, call(Op::real, given)),
                            call(Op::abs, call(Op::imag, given)));
    const Formula largest = reduce(Reduction::max, sizes, Axes{1, 2}, 0);
    const int limit = (real == Type::f64 ? DBL_MAX_EXP : FLT_MAX_EXP) - 2;
    Term power = clamped(convert(operate(Op::log2, largest), Type::i32), -limit, limit);
    if (headroom > 0) power = power - clamped(power, 0, headroom);
    const Formula scale = call(Op::ldexp, scale_, power);
    matrices = choose(call(Op::isfinite, largest), given * (1 / scale), 0);
    scale_ = reshape(scale, {-1, 1});
    is_bad_ = flattened(call(Op::logical_not, call(Op::isfinite, largest)));
  }

  void note_status(const Formula& status) {
    const std::int64_t count = is_bad_->shape[0];
    is_bad_ =
        reported(is_bad_, matrix_check(count, name_, "holds a NaN or an infinity.")) |
        reported(call(Op::not_equal, status, 0), matrix_check(count, name_, "did not converge."));
  }
  Formula vectors(const Formula& found) const {
    return choose(laid_along(is_bad_, 0, found->shape.rank()), NAN, found);
  }
  Formula values(const Formula& found) const { return vectors(found * scale_); }

  Formula matrices;

 private:
  const char* name_;
  Formula is_bad_;
  Formula scale_;
};

}  // namespace weft::detail
