// Small matrices that need no pivoting: a given triangle, and the Cholesky factor, which rounds as
// the elimination does.
#include "ops/linalg/kernels/small_kernel.hpp"

namespace weft::detail {

// As `by_diagonal`: the exponent for the row and the column of a diagonal element.
ir::Value SmallKernel::diagonal_exponent(Value number) {
  if (problem_.unit_diagonal) return integer(0);
  const Value exponent = exponent_of(rough_size(out_.tile_at(number, number)));
  return (clamp(exponent, range_.lowest + 2, range_.highest - reciprocal_bits - 1) - exponent) / 2;
}

void SmallKernel::scale_by_diagonal() {
  row_exponents_.set_column(by_row([&](int held) { return diagonal_exponent(out_.row(held)); }));
  solution_scales_.set_column(by_row([&](int held) { return power_of_two(row_exponent(held)); }));
}

// With its rows and columns in reverse order, a lower triangle is an upper one.
void SmallKernel::read_triangle() {
  const bool is_reversed = problem_.lower != problem_.adjoint;
  out_.for_tasks([&] {
    set_positions(is_reversed);
    scale_by_diagonal();
    if (problem_.check.label == 0) return;
    const HeldColumn zeros = by_row([&](int held) {
      return out_.convert(ir::equal(rough_size(out_.tile_at(out_.row(held), out_.row(held))), 0) &
                              out_.is_row(held),
                          Type::i32);
    });
    is_bad_.set(0, out_.over_rows(Op::maximum, zeros));
  });
  const Registers divisors(out_, "divisors", type_, out_.held_rows());
  out_.for_tasks([&] {
    divisors.set_column(by_row([&](int held) {
      const Value scale = solution_scales_.get(held).real;
      const Number element = out_.tile_at(out_.row(held), out_.row(held));
      return as_divisor(
          scaled(scaled(problem_.adjoint ? conjugate(element) : element, scale), scale));
    }));
  });
  out_.for_steps(size_, [&](Value step) {
    out_.for_tasks([&] {
      const Value column = is_reversed ? size_ - 1 - step : step;
      holders_.set(step, out_.holder_of(column));
      const Value scale = from_holder(at_position(solution_scales_.column(), step), step).real;
      factors_.set_column(
          by_row([&](int held) {
            const Number element = problem_.adjoint
                                       ? conjugate(out_.tile_at(column, out_.row(held)))
                                       : out_.tile_at(out_.row(held), column);
            return ir::choose(ir::equal(position(held), step), divisors.get(held),
                              scaled(scaled(element, solution_scales_.get(held).real), scale));
          }),
          step);
    });
  });
}

void SmallKernel::write_cholesky() {
  out_.for_tasks([&] {
    set_positions(false);
    scale_by_diagonal();
  });
  clear_factors();
  const auto from_row = [&](const HeldColumn& column, Value row) {
    return out_.from_item(at_position(column, row), out_.holder_of(row));
  };
  out_.for_columns([&](Value column) {
    out_.for_tasks([&] {
      const HeldColumn scales = solution_scales_.column();
      const Value scale = from_row(scales, column).real;
      clear_sums();
      work_.set_column(by_row([&](int held) {
        return scaled(scaled(out_.tile_at(out_.row(held), column), scales[held].real), scale);
      }));
    });
    out_.for_steps(column, [&](Value step) {
      out_.for_tasks([&] {
        const HeldColumn l = factors_.column(step);
        const Number known = conjugate(from_row(l, column));
        sums_.set_column(
            by_row([&](int held) { return plus(sums_.get(held), times(l[held], known)); }));
      });
    });
    out_.for_tasks([&] {
      const HeldColumn x = reduced_column();
      const Value square = from_row(x, column).real, root = ir::call(Op::sqrt, {square});
      note_bad(!(square > 0));
      out_.set_slot(factors_, column, by_row([&](int held) {
                      const Number upper = ir::convert(
                          ir::select(ir::equal(position(held), column), root, 0), type_);
                      return ir::choose(position(held) > column, scaled(x[held], 1 / root), upper);
                    }));
    });
  });
  out_.for_tasks([&] { out_.mark_bad(is_bad_.get(0).real > 0); });
  out_.for_steps(size_, [&](Value column) {
    out_.for_tasks([&] {
      const HeldColumn l = factors_.column(column);
      for (int held = 0; held < out_.held_rows(); ++held)
        out_.set_tile(held, out_.row(held), column,
                      scaled(l[held], nan_if_bad(power_of_two(-row_exponent(held)))));
    });
  });
  out_.store_tile(result_, size_);
}

}  // namespace weft::detail
