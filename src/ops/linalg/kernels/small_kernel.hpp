// The kernel of a small matrix problem: what its stages keep in registers, and the arithmetic that
// they share. The scaling is that of equilibration.hpp. Rows are never moved: each has a position,
// which is its row in the factors.
#pragma once

#include <cmath>
#include <numbers>

#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/kernels/arithmetic.hpp"
#include "ops/linalg/kernels/small_writer.hpp"
#include "ops/linalg/small.hpp"

namespace weft::detail {

class SmallKernel {
 public:
  SmallKernel(const SmallProblem& problem, const std::vector<BufferRef>& buffers,
              const Target& target);
  void schedule(Plan& plan);

 private:
  using Kind = SmallProblem::Kind;
  using Number = ir::Number;
  using Registers = SmallWriter::Registers;
  using Value = ir::Value;

  // In small_elimination.cpp.
  void scale_rows();
  void keep_sides_in_range();
  void eliminate();
  void add_multiples(Value step);
  HeldColumn multipliers(const HeldColumn& column, const Number& pivot, Value size);
  void clear_factors();
  std::pair<Value, Value> choose_pivot(const HeldColumn& column, Value step);
  void finish_column(Value step, Value exponent);
  void write_factors();
  void write_determinant();

  // In small_substitution.cpp.
  void substitute_forward();
  void substitute_backward();
  void substitute_by_adjoint(Value column);
  void solve_column(Value column);
  void write_solutions();

  // In small_triangles.cpp.
  Value diagonal_exponent(Value number);
  void scale_by_diagonal();
  void read_triangle();
  void write_cholesky();

  // Numbers.

  Value integer(int number) { return out_.constant(Type::i32, number); }
  Value real(double number) { return out_.constant(real_, number); }
  Number zero() { return ir::zero_of(out_, type_); }
  static Value clamp(ir::Term x, ir::Term low, ir::Term high) {
    return ir::minimum(ir::maximum(x, low), high);
  }
  static Number conjugate(const Number& x) {
    return x.is_pair() ? Number(x.real, -x.imaginary) : x;
  }
  static Number scaled(const Number& x, Value factor) {
    return x.is_pair() ? Number(x.real * factor, x.imaginary * factor) : Number(x.real * factor);
  }
  /// A complex division is long, so substitution multiplies by the reciprocals of complex pivots.
  Number as_divisor(const Number& pivot) {
    return pivot.is_pair() ? quotient({real(1), real(0)}, pivot) : pivot;
  }
  static Number divided(const Number& x, const Number& divisor) {
    return x.is_pair() ? times(x, divisor) : quotient(x, divisor);
  }

  /// The bits of a magnitude, which order as it does, with NaN above infinity.
  Value magnitude_bits(Value x) { return out_.bitcast(ir::call(Op::abs, {x}), bits_); }
  /// Within a factor of two of the magnitude, as bits.
  Value rough_size(const Number& x) {
    return x.is_pair() ? ir::maximum(magnitude_bits(x.real), magnitude_bits(x.imaginary))
                       : magnitude_bits(x.real);
  }
  /// As `binary_exponents`, of a size that is given as bits.
  Value exponent_of(Value size_bits) {
    const int shift = range_.digits - 1;
    const Value size = out_.bitcast(size_bits, real_);
    const Value is_subnormal = size < std::ldexp(1.0, range_.lowest);
    const Value normal = ir::select(is_subnormal, size * std::ldexp(1.0, range_.digits), size);
    // Adding this to the fraction carries into the exponent from the root of 2 on.
    const auto carry = static_cast<std::int64_t>(std::ldexp(2 - std::numbers::sqrt2, shift));
    const Value rounded = out_.bitcast(normal, integer_type(false, size_of(real_))) + carry;
    const Value exponent = out_.convert(rounded >> shift, Type::i32) - range_.highest -
                           ir::select(is_subnormal, integer(range_.digits), 0);
    return ir::select((size > 0) & ir::call(Op::isfinite, {size}), exponent, 0);
  }
  /// It must be a normal number.
  Value power_of_two(Value exponent) {
    return out_.bitcast(out_.convert(exponent + range_.highest, bits_) << (range_.digits - 1),
                        real_);
  }
  /// In two steps, as the whole factor may be beyond the range.
  Number scaled_by_power(const Number& x, Value exponent) {
    const Value half = exponent >> 1;
    return scaled(scaled(x, power_of_two(half)), power_of_two(exponent - half));
  }

  // Columns.

  template <class Element>
  HeldColumn by_row(const Element& element) {
    HeldColumn column(out_.held_rows());
    for (int held = 0; held < out_.held_rows(); ++held) column[held] = element(held);
    return column;
  }
  Value position(int held) { return positions_.get(held).real; }
  Value row_exponent(ir::Term held) { return row_exponents_.get(held).real; }
  /// The element of the row at this position, in the item that holds that row.
  Number at_position(const HeldColumn& column, Value step) {
    Number found = column[0];
    for (int held = 1; held < out_.held_rows(); ++held)
      found = ir::choose(ir::equal(position(held), step), column[held], found);
    return found;
  }
  Number from_holder(const Number& value, Value step) {
    return out_.from_item(value, holders_.get(step).real);
  }
  void clear_sums() {
    sums_.set_column(by_row([&](int) { return zero(); }));
  }
  /// The column that is being factored, less what the earlier steps have summed for it.
  HeldColumn reduced_column() {
    return by_row([&](int held) { return minus(work_.get(held), sums_.get(held)); });
  }
  /// A column of the tile, with the scaling of the rows.
  HeldColumn scaled_column(Value column) {
    return by_row([&](int held) {
      const Number element =
          scaled_by_power(out_.tile_at(out_.row(held), column), row_exponent(held));
      return ir::choose(out_.is_row(held), element, zero());
    });
  }
  /// Puts the rows in their order, or with `is_reversed` in the opposite one. Those beyond the
  /// matrix take the position -1.
  void set_positions(bool is_reversed) {
    positions_.set_column(by_row([&](int held) {
      return ir::select(out_.is_row(held),
                        is_reversed ? size_ - 1 - out_.row(held) : out_.row(held), -1);
    }));
  }
  void note_bad(Value is_bad) {
    is_bad_.set(0, is_bad_.get(0).real | out_.convert(is_bad, Type::i32));
  }
  Value nan_if_bad(Value factor) { return ir::select(is_bad_.get(0).real > 0, NAN, factor); }

  SmallProblem problem_;
  Type type_, real_;
  Type bits_;  ///< the signed integer of the size of `real_`
  ExponentRange range_;
  Type result_type_;
  int size_;
  SmallWriter out_;
  SmallWriter::Matrices matrices_, result_;
  std::optional<SmallWriter::Matrices> sides_;

  /// By column. For a solve, the diagonal is in the form of `as_divisor`.
  Registers factors_{out_, "factors", type_, size_* out_.held_rows()};
  Registers work_{out_, "work", type_, out_.held_rows()};  ///< the column that is being solved for
  Registers sums_{out_, "sums", type_, out_.held_rows()};
  Registers positions_{out_, "positions", Type::i32, out_.held_rows()};
  Registers holders_{out_, "holders", Type::i32, size_};  ///< the item of the row at each position
  Registers row_exponents_{out_, "row_exponents", Type::i32, out_.held_rows()};
  /// For each row, the factor of the column whose pivot it has.
  Registers solution_scales_{out_, "solution_scales", real_, out_.held_rows()};
  Registers is_bad_{out_, "is_bad", Type::i32, 1};
  /// The determinant is `product_` times two to the power of `exponent_`.
  Registers product_{out_, "product", wide_type(type_), 1},
      exponent_{out_, "exponent", Type::i32, 1};
};

}  // namespace weft::detail
