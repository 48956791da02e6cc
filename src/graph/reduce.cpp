// Expresses each reduction in terms of the six that kernels implement.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "graph/deviations.hpp"
#include "graph/term.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// One reduction over fixed axes, of operands that all have one shape.
class Reducing {
 public:
  Reducing(const Shape& shape, const AxisSet& axes) : kept_(shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (axes[axis]) count_ *= std::exchange(kept_[axis], 1);
    }
  }

  Reducing(Shape kept, std::int64_t count) : kept_(std::move(kept)), count_(count) {}

  std::int64_t count() const { return count_; }

  /// `of_nothing` is the result where there are no elements to reduce.
  Formula by(Reduction reduction, Formula formula, int of_nothing = 0) const {
    Type type = result_type(reduction, formula->type);
    if (!needs_order(reduction) && kind_of(type) >= Kind::floating) type = wide_type(type);
    if (count_ == 0) return make_filled(*formula, of_nothing != 0, type, kept_);
    if (is_half(formula->type)) formula = convert(std::move(formula), Type::f32);
    // The derivative multiplies the terms in their own type, where partial products may overflow.
    if (reduction == Reduction::prod && kind_of(type) >= Kind::floating)
      formula = convert(std::move(formula), type);
    const Type carried = is_half(type) ? Type::f32 : type;
    return make_node(node::Reduce{reduction}, carried, kept_, {std::move(formula)},
                     name_of(reduction));
  }

  Operand degrees_of_freedom(const Formula& missing, double ddof) const {
    Operand all = Literal(std::max(static_cast<double>(count_) - ddof, 0.0));
    if (!missing) return all;
    const Formula left = operate(Op::subtract, all, by(Reduction::sum, missing));
    return operate(Op::where, operate(Op::greater, left, Literal(0)), left, Literal(NAN));
  }

  /// `missing`, if it is not null, marks the elements to leave out.
  Formula mean(Formula formula, const Formula& missing, double ddof = 0) const {
    if (kind_of(formula->type) < Kind::floating) formula = convert(std::move(formula), Type::f64);
    const Operand divisor = degrees_of_freedom(missing, ddof);
    if (missing) formula = operate(Op::where, missing, Literal(false), formula);
    const Formula total = by(Reduction::sum, std::move(formula));
    if (!is_complex(total->type)) return operate(Op::divide, total, divisor);
    return operate(Op::make_complex, operate(Op::divide, operate(Op::real, total), divisor),
                   operate(Op::divide, operate(Op::imag, total), divisor));
  }

  Formula deviations(const Formula& formula, const Formula& missing) const {
    Formula wide = convert(formula, wide_type(formula->type));
    if (align_of(formula->type) == align_of(Type::f64) && count_ > 0)
      wide = operate(Op::subtract, wide, operate(Op::detach, origin(wide, missing)));
    const Formula deviation = operate(Op::subtract, wide, mean(wide, missing));
    // Squaring a NaN would spoil the derivative, even if the square is masked afterwards.
    return missing ? operate(Op::where, missing, Literal(false), deviation) : deviation;
  }

  /// Works in double precision, on differences that are small, so that a large mean loses no
  /// digits.
  Formula variance(const Formula& formula, const Formula& missing, double ddof) const {
    const auto count = static_cast<double>(count_);
    const Formula centre = missing || count <= ddof ? nullptr : rough_mean(formula);
    if (!centre) return mean(squared_size(deviations(formula, missing)), missing, ddof);
    const Term shifted = convert(formula, centre->type) - detach(centre);
    // All but the subtraction depends on one sum alone, and so is done in that sum's kernel.
    const auto excess_of = [&](const Term& offset) {
      return squared_size(offset) * Term(count / (count - ddof));
    };
    if (!is_in_double(formula->type))
      return mean(squared_size(shifted), nullptr, ddof) - excess_of(mean(shifted, nullptr));
    // The squares around the centre may sum to 32 times those around the mean, and must not
    // overflow sooner. If they do overflow, the result must be infinite, and not NaN.
    constexpr double headroom = 8;
    const Formula lowered = by_parts(shifted, [](const Term& x) { return x * (1 / headroom); });
    const Term offset = mean_without_overflow(lowered);
    const Term excess =
        choose(call(Op::isfinite, offset), call(Op::minimum, excess_of(offset), DBL_MAX), NAN);
    return (mean(squared_size(lowered), nullptr, ddof) - excess) * (headroom * headroom);
  }

  /// The same pass for the root, whose square may be beyond the range. It sums the squares at three
  /// scales, as in J. L. Blue, "A Portable Fortran Program to Find the Euclidean Norm" (1978).
  Formula scaled_deviation(const Formula& formula, double ddof) const {
    const Formula centre = rough_mean(formula);
    if (!centre) return nullptr;
    constexpr double large = 0x1p400, factor = 0x1p600;
    const Formula shifted = formula - Term(centre);
    const auto squares_of = [&](const auto& scale) {
      return Term(by(Reduction::sum, squared_size(by_parts(shifted, scale))));
    };
    const Term plain = squares_of([](const Term& x) { return x; });
    // The masks avoid arithmetic on subnormal numbers, which is slow on a CPU.
    const Term lowered = squares_of([&](const Term& x) {
      return choose(is_less(large, call(Op::abs, x)), x, 0) * (1 / factor);
    });
    const Term raised = squares_of([&](const Term& x) { return x * factor; });
    const Term is_huge = is_less(0x1p1000, plain), is_tiny = is_less(plain, 1 / (large * large));
    const Term unit = choose(is_huge, scalar(1 / factor, Type::f64, "stddev"),
                             choose(is_tiny, scalar(factor, Type::f64, "stddev"), 1));
    const Formula offset =
        by_parts(mean_without_overflow(shifted), [&](const Term& x) { return x * unit; });
    const Formula spread = choose(is_huge, lowered, choose(is_tiny, raised, plain)) -
                           squared_size(offset) * Term(count_);
    return call(Op::sqrt, operate(Op::divide, spread, degrees_of_freedom(nullptr, ddof))) / unit;
  }

  /// It is not differentiable where it is 0, and its slope there is taken as 0.
  Formula standard_deviation(const Formula& formula, const Formula& missing, double ddof) const {
    const Formula squared = variance(formula, missing, ddof);
    const Formula root = operate(Op::sqrt, squared);
    const Formula is_zero = operate(Op::equal, squared, Literal(0));
    const Formula slope =
        operate(Op::divide, Literal(0.5),
                operate(Op::sqrt, operate(Op::where, is_zero, Literal(INFINITY), squared)));
    return operate(Op::with_square,
                   operate(Op::with_slope, operate(Op::detach, root), squared, slope), squared);
  }

 private:
  static Formula squared_size(const Formula& x) {
    const Term real = call(Op::square, call(Op::real, x));
    return is_complex(x->type) ? real + call(Op::square, call(Op::imag, x)) : real;
  }

  static bool is_in_double(Type type) {
    return kind_of(type) >= Kind::floating && align_of(type) == align_of(Type::f64);
  }

  /// Of doubles. The same pass also sums them scaled down, in case their sum overflows.
  Formula mean_without_overflow(const Formula& formula) const {
    constexpr double factor = 0x1p64;
    const auto times = [&](const Formula& x, double scale) {
      return by_parts(x, [&](const Term& part) { return part * scale; });
    };
    const Formula plain = mean(formula, nullptr);
    const Formula scaled = times(mean(times(formula, 1 / factor), nullptr), factor);
    return choose(call(Op::isfinite, plain), plain, scaled);
  }

  /// A centre from which one pass finds the variance, in the wide type; null if two are cheaper.
  ///
  /// The squares around the mean of a `1 / k` part of the elements sum to at most `k` times those
  /// around the true mean, so taking off the excess loses at most `log2(k)` bits. For a result in
  /// single precision, double has enough bits to spare that one element will do.
  Formula rough_mean(const Formula& formula) const {
    // Rows up to this length stay in the cache between two passes of one kernel. A smaller array
    // than this does not repay the launch that averages a part of it.
    constexpr std::int64_t max_cached_count = 1 << 15, min_elements = 1 << 18, parts = 16;
    const Shape& shape = formula->shape;
    const auto reduced_extent = [&](int axis) { return kept_[axis] == 1 ? shape[axis] : 1; };
    std::int64_t row_length = 1;
    for (int axis = shape.rank() - 1; axis >= 0 && kept_[axis] == 1; --axis)
      row_length *= shape[axis];
    if (count_of(shape) == 0 || (row_length == count_ && count_ <= max_cached_count))
      return nullptr;

    const Type wide = wide_type(formula->type);
    Formula first = convert(origin(formula, nullptr), wide);
    if (result_type(Reduction::var, formula->type) != Type::f64) return first;
    int longest = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (reduced_extent(axis) > reduced_extent(longest)) longest = axis;
    }
    if (count_of(shape) < min_elements || reduced_extent(longest) < parts) return nullptr;
    const Formula sample = convert(part_along(formula, longest, 0, shape[longest] / parts), wide);
    const Reducing part(kept_, count_of(sample->shape) / count_of(kept_));
    return first + part.mean_without_overflow(sample - first);
  }

  /// Picks one element of each reduction, to subtract from the rest. There is no wider type for the
  /// mean of doubles, so its rounding error could otherwise exceed their spread.
  Formula origin(Formula formula, const Formula& missing) const {
    if (!missing) {
      for (int axis = 0; axis < kept_.rank(); ++axis)
        formula = part_along(std::move(formula), axis, 0, kept_[axis]);
      return formula;
    }
    const auto largest = [&](Op part) {
      return by(Reduction::max,
                operate(Op::where, missing, Literal(-INFINITY), operate(part, formula)));
    };
    return is_complex(formula->type)
               ? operate(Op::make_complex, largest(Op::real), largest(Op::imag))
               : largest(Op::real);
  }

  Shape kept_;
  std::int64_t count_ = 1;
};

}  // namespace

Formula reduce(Reduction reduction, Formula formula, const std::optional<Axes>& axes, double ddof) {
  const char* name = name_of(reduction);
  const Reducing over(formula->shape, axis_set(axes, formula->shape.rank(), name));
  const Type type = result_type(reduction, formula->type);
  if (needs_order(reduction) && is_complex(formula->type)) {
    throw Unsupported(text("{}: complex numbers have no order. Reduce abs(x) or real(x).", name));
  }
  if (needs_order(reduction) && over.count() == 0) {
    throw ShapeError(text("{}: the shape {} has no elements along the reduced axes.", name,
                          to_string(formula->shape)));
  }
  switch (reduction) {
    case Reduction::any: return over.by(Reduction::max, convert(formula, Type::b8), 0);
    case Reduction::all: return over.by(Reduction::min, convert(formula, Type::b8), 1);
    case Reduction::count_nonzero: return over.by(Reduction::sum, convert(formula, Type::b8));
    case Reduction::mean: return convert(over.mean(std::move(formula), nullptr), type);
    case Reduction::var: return convert(over.variance(formula, nullptr, ddof), type);
    case Reduction::stddev: return convert(over.standard_deviation(formula, nullptr, ddof), type);
    default:
      return convert(over.by(reduction, std::move(formula), reduction == Reduction::prod ? 1 : 0),
                     type);
  }
}

Deviations deviations_of(const Formula& formula, const std::optional<Axes>& axes, double ddof,
                         bool skips_nan) {
  const Reducing over(formula->shape, axis_set(axes, formula->shape.rank(), "stddev"));
  const Formula missing = skips_nan ? operate(Op::isnan, formula) : nullptr;
  return {over.deviations(formula, missing), over.degrees_of_freedom(missing, ddof)};
}

Formula stddev_in_one_pass(const Formula& formula, const std::optional<Axes>& axes, double ddof) {
  return Reducing(formula->shape, axis_set(axes, formula->shape.rank(), "stddev"))
      .scaled_deviation(formula, ddof);
}

Formula reduce_without_nan(Reduction reduction, Formula formula, const std::optional<Axes>& axes,
                           double ddof) {
  if (kind_of(formula->type) < Kind::floating)
    return reduce(reduction, std::move(formula), axes, ddof);
  const Reducing over(formula->shape, axis_set(axes, formula->shape.rank(), name_of(reduction)));
  const Type type = result_type(reduction, formula->type);
  const Formula missing = operate(Op::isnan, formula);
  const auto with_nan_as = [&](Literal value, Reduction by) {
    return reduce(by, operate(Op::where, missing, value, formula), axes, 0);
  };
  switch (reduction) {
    case Reduction::mean: return convert(over.mean(formula, missing), type);
    case Reduction::var: return convert(over.variance(formula, missing, ddof), type);
    case Reduction::stddev: return convert(over.standard_deviation(formula, missing, ddof), type);
    case Reduction::sum:
    case Reduction::prod: return with_nan_as(reduction == Reduction::prod, reduction);
    default: break;
  }
  const Reduction plain = seeks_least(reduction) ? Reduction::min : Reduction::max;
  const Formula extreme = with_nan_as(identity_of(plain, Type::f64), plain);
  const Formula is_empty = reduce(Reduction::all, missing, axes, 0);
  if (reduction == Reduction::min || reduction == Reduction::max)
    return operate(Op::where, is_empty, Literal(NAN), extreme);
  const Formula first = reduce(Reduction::argmax, operate(Op::equal, formula, extreme), axes, 0);
  return checked(operate(Op::where, is_empty, Literal(-1), first), over.count(), false,
                 text("nan{}: all the elements of a reduction are NaN.", name_of(reduction)));
}

}  // namespace weft::detail
