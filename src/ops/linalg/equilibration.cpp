// Chooses the powers of two that keep pivots in range.
#include "ops/linalg/equilibration.hpp"

#include <bit>
#include <variant>

#include "frontend/jit/trace.hpp"
#include "ops/op.hpp"

namespace weft::detail {
namespace {

/// Within a factor of two of the magnitudes, and free of overflow.
Formula rough_sizes(const Formula& x) {
  if (!is_complex(x->type)) return operate(Op::abs, x);
  return call(Op::maximum, call(Op::abs, call(Op::real, x)), call(Op::abs, call(Op::imag, x)));
}

Formula largest_along(const Formula& a, int axis) {
  return reduce(Reduction::max, rough_sizes(a), Axes{axis}, 0);
}

/// (headroom, matrices): the headroom itself. Replicas of `vmap` that share the matrices get the
/// least of theirs, as the columns of one right-hand side do, and so share the factors too.
class HeadroomOp final : public OpDefWith<std::monostate> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "solve"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, in[0]->shape}; }
  Formula decompose(const Formula& node) const override { return node->operands[0]; }
  Formulas batch(const BatchStep& step) const override {
    Formula headroom = step.batched(0);
    if (!step.is_batched[1])
      headroom = reshape(reduce(Reduction::min, headroom, Axes{0}, 0), step.node->shape);
    return {make_op<HeadroomOp>({}, {headroom, step.operands[1]})};
  }
};

}  // namespace

Formula scaled_by(const Formula& x, const Formula& factors) {
  return by_parts(x, [&](const Term& part) { return part * factors; });
}

Formula scaled_by_power(const Formula& x, const Formula& exponents) {
  const Term bounded = clamped(exponents, -4 * DBL_MAX_EXP, 4 * DBL_MAX_EXP);
  return by_parts(x, [&](const Term& part) { return call(Op::ldexp, part, bounded); });
}

Formula binary_exponents(const Formula& sizes) {
  const Term logarithm = call(Op::rint, call(Op::log2, sizes));
  return convert(choose(call(Op::isfinite, logarithm), logarithm, 0), Type::i32);
}

Formula exponents_for_reflections(const Formula& a, bool squares_elements) {
  // A reflection's sums reach a few times the column's norm, which grows as `sqrt(rows)`.
  const int margin = 4 + std::bit_width(static_cast<std::uint64_t>(a->shape[1])) / 2;
  const int highest = exponent_range(a->type).highest;
  const Term sizes = binary_exponents(largest_along(a, 1));
  // As high as is safe, so that the squares of a column's small elements do not vanish either.
  if (squares_elements) return highest / 2 - margin - sizes;
  return call(Op::minimum, highest - margin - sizes, 0);
}

Formula Equilibrated::factors(const Formula& exponents) const {
  // Writing the exponent field costs so little that this fuses into a pass over the matrices.
  const Type real = real_type(matrices->type);
  const ExponentRange range = exponent_range(real);
  const int size = size_of(real);
  const Term biased = convert(exponents + range.highest, integer_type(true, size));
  const Formula bits = call(Op::left_shift, biased, range.digits - 1);
  return extract(insert(scalar(false, record_type(size, size), "solve"), 0, bits), 0, real);
}

Formula Equilibrated::with_scaled_rows(const Formula& x) const {
  // In two steps, as the whole factor may be beyond the range.
  const Term half = call(Op::right_shift, rows, 1);
  return scaled_by(scaled_by(x, factors(half)), factors(rows - half));
}

Equilibrated unscaled(const Formula& a) {
  const Shape& shape = a->shape;
  return {a, zeros_of(Type::i32, {shape[0], shape[1], 1}),
          zeros_of(Type::i32, {shape[0], 1, shape[2]})};
}

Equilibrated for_elimination(const Formula& a, bool scales_rows, const Formula& sides) {
  Equilibrated scaled = unscaled(a);
  if (count_of(a->shape) == 0) return scaled;
  const ExponentRange range = exponent_range(a->type);
  if (scales_rows) {
    // A row is scaled up so that neither its multipliers nor its own elements underflow.
    const Formula sizes = largest_along(a, 2);
    const Term top = binary_exponents(reduce(Reduction::max, sizes, Axes{1}, 0));
    const Term min_exponent =
        call(Op::maximum, top + (range.lowest + range.digits), range.lowest + range.digits);
    scaled.rows = call(Op::maximum, min_exponent - binary_exponents(sizes), 0);
    if (sides && count_of(sides->shape) > 0) {
      Formula headroom =
          range.highest - reciprocal_bits - binary_exponents(largest_along(sides, 2));
      if (is_batching()) headroom = make_op<HeadroomOp>({}, {headroom, a});
      scaled.rows = clamped(headroom, 0, scaled.rows);
    }
    scaled.matrices = scaled.with_scaled_rows(a);
  }
  // Each column is scaled up until any subnormal pivot would be normal, if it has the headroom.
  scaled.largest = largest_along(scaled.matrices, 1);
  const Term exponents = binary_exponents(scaled.largest);
  const Term wanted = clamped(-exponents, range.digits, range.highest - reciprocal_bits);
  const Term up = clamped(range.highest - growth_bits - exponents, 0, wanted);
  scaled.columns = call(Op::minimum, up, range.highest - reciprocal_bits - exponents);
  scaled.matrices = scaled_by(scaled.matrices, scaled.factors(scaled.columns));
  return scaled;
}

Formula for_substitution(const Formula& columns, const Formula& pivots) {
  const ExponentRange range = exponent_range(pivots->type);
  const Term unscaled_pivots =
      reshape(binary_exponents(rough_sizes(pivots)), columns->shape) - columns;
  return call(Op::minimum, call(Op::maximum, range.lowest + 1 - unscaled_pivots, 0), columns);
}

Equilibrated by_diagonal(const Formula& a) {
  Equilibrated scaled = unscaled(a);
  if (count_of(a->shape) == 0) return scaled;
  const ExponentRange range = exponent_range(a->type);
  const Term exponents = binary_exponents(rough_sizes(diagonals_of(a)));
  const Term change =
      clamped(exponents, range.lowest + 2, range.highest - reciprocal_bits - 1) - exponents;
  const Formula half = change / 2;
  scaled.rows = reshape(half, scaled.rows->shape);
  scaled.columns = reshape(half, scaled.columns->shape);
  scaled.matrices = scaled_by(scaled.with_scaled_rows(a), scaled.factors(scaled.columns));
  return scaled;
}

}  // namespace weft::detail
