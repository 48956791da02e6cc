// The LU factorisation of a small matrix, and its determinant. The pivots are LAPACK's.
//
// Whether a singular matrix meets a pivot of exactly 0 depends on rounding, so this rounds as
// OpenBLAS does: it sums rounded products before it subtracts them, and multiplies by the
// reciprocal of a pivot. With `fma`, even {{1, 2}, {3, 6}} would pass as regular.
#include <numbers>

#include "ops/linalg/kernels/small_kernel.hpp"

namespace weft::detail {

// Scales up each row that is near underflow, or far smaller than another.
void SmallKernel::scale_rows() {
  const Registers sizes(out_, "sizes", bits_, out_.held_rows());
  out_.for_tasks([&] { sizes.set_column(by_row([&](int) { return out_.constant(bits_, 0); })); });
  out_.for_steps(size_, [&](Value column) {
    out_.for_tasks([&] {
      sizes.set_column(by_row([&](int held) {
        return ir::maximum(sizes.get(held).real, rough_size(out_.tile_at(out_.row(held), column)));
      }));
    });
  });
  out_.for_tasks([&] {
    const Value top = exponent_of(out_.over_rows(Op::maximum, sizes.column()).real);
    const Value least = ir::maximum(top, 0) + (range_.lowest + range_.digits);
    row_exponents_.set_column(by_row(
        [&](int held) { return ir::maximum(least - exponent_of(sizes.get(held).real), 0); }));
  });
  if (problem_.solves() && !problem_.adjoint) keep_sides_in_range();
}

// Few matrices have a scaled row, so this reads the sides from memory, and only for such rows.
void SmallKernel::keep_sides_in_range() {
  out_.for_tasks([&] {
    out_.unrolled(out_.held_rows(), [&](Value held) {
      out_.when((row_exponent(held) > 0) & out_.is_row(held), [&] {
        const Value size = out_.variable("size", out_.constant(bits_, 0));
        if (sides_) {
          const SmallWriter::Matrices& b = *sides_;
          const Value first =
              out_.matrix() * b.strides[0] + out_.as_index(out_.row(held)) * b.strides[1];
          out_.for_side_tiles([&](Value tile) {
            out_.loop(integer(0), out_.tile_sides(), 1, [&](Value column) {
              const Number element = b.memory.load(first + out_.side(tile, column) * b.strides[2]);
              out_.assign(size, ir::maximum(out_.read(size), rough_size(element)));
            });
          });
        }
        const Value headroom = range_.highest - reciprocal_bits - exponent_of(out_.read(size));
        row_exponents_.set(held, clamp(headroom, 0, row_exponent(held)));
      });
    });
  });
}

// Factors one column at a time.
void SmallKernel::eliminate() {
  out_.for_tasks([&] {
    set_positions(false);
    row_exponents_.set_column(by_row([&](int) { return integer(0); }));
    solution_scales_.set_column(by_row([&](int) { return real(1); }));
    product_.set(0, ir::convert(real(1), wide_type(type_)));
    exponent_.set(0, integer(0));
  });
  clear_factors();
  if (problem_.kind != Kind::lu) scale_rows();
  const Registers column_exponent(out_, "column_exponent", Type::i32, 1);
  out_.for_columns([&](Value column) {
    out_.for_tasks([&] {
      const HeldColumn given = scaled_column(column);
      const Value top = exponent_of(
          out_.over_rows(Op::maximum, by_row([&](int held) { return rough_size(given[held]); }))
              .real);
      const int limit = range_.highest - reciprocal_bits;
      const Value up =
          clamp(range_.highest - growth_bits - top, 0, clamp(-top, range_.digits, limit));
      const Value exponent = ir::minimum(up, limit - top);
      column_exponent.set(0, exponent);
      clear_sums();
      work_.set_column(
          by_row([&](int held) { return scaled(given[held], power_of_two(exponent)); }));
    });
    out_.for_steps(column, [&](Value step) { out_.for_tasks([&] { add_multiples(step); }); });
    out_.for_tasks([&] { finish_column(column, column_exponent.get(0).real); });
  });
}

void SmallKernel::add_multiples(Value step) {
  const HeldColumn sums = sums_.column(), l = factors_.column(step);
  const Number known = from_holder(at_position(reduced_column(), step), step);
  sums_.set_column(by_row([&](int held) {
    return ir::choose(position(held) > step, plus(sums[held], times(l[held], known)), sums[held]);
  }));
}

// The quotients of a column by its pivot, whose size is given. A pivot of 0 counts as 1.
HeldColumn SmallKernel::multipliers(const HeldColumn& column, const Number& pivot, Value size) {
  const Number one = ir::convert(real(1), type_);
  const Value lift =
      ir::select(size < std::ldexp(1.0, range_.lowest), real(std::ldexp(1.0, range_.digits)), 1);
  const Number reciprocal = quotient(one, ir::choose(ir::equal(size, 0), one, scaled(pivot, lift)));
  return by_row([&](int held) {
    // A repeated row should cancel exactly.
    const Value repeats = ir::apply(Op::equal, std::array{column[held], pivot}).real & (size > 0);
    return ir::choose(repeats, one, times(scaled(column[held], lift), reciprocal));
  });
}

// `set_slot` reads the slots that it does not set.
void SmallKernel::clear_factors() {
  out_.for_steps(size_, [&](Value step) {
    out_.for_tasks([&] {
      factors_.set_column(by_row([&](int) { return zero(); }), step);
      holders_.set(step, integer(0));
    });
  });
}

// Exchanges the positions of the row at `step` and of the first largest one from there on. Gives
// that one's former position, and the place of its item.
std::pair<ir::Value, ir::Value> SmallKernel::choose_pivot(const HeldColumn& column, Value step) {
  constexpr int place_bits = 4;
  const HeldColumn sizes = by_row([&](int held) {
    const Number& x = column[held];
    const Value size =
        x.is_pair() ? ir::call(Op::abs, {x.real}) + ir::call(Op::abs, {x.imaginary}) : x.real;
    return ir::select(position(held) >= step, magnitude_bits(size), -1);
  });
  const Value largest = out_.over_rows(Op::maximum, sizes).real;
  const HeldColumn keys = by_row([&](int held) {
    return ir::select(ir::equal(sizes[held].real, largest),
                      position(held) * (1 << place_bits) + out_.place(), INT32_MAX);
  });
  const Value key = out_.over_rows(Op::minimum, keys).real, chosen = key >> place_bits;
  positions_.set_column(by_row([&](int held) {
    const Value old = position(held);
    return ir::select(ir::equal(old, chosen), step, ir::select(ir::equal(old, step), chosen, old));
  }));
  return {chosen, key & ((1 << place_bits) - 1)};
}

// `exponent` is that of the column's scaling.
void SmallKernel::finish_column(Value step, Value exponent) {
  const HeldColumn column = reduced_column();
  const auto [former, holder] = choose_pivot(column, step);
  const Number pivot = out_.from_item(at_position(column, step), holder);
  const Value size = rough_size(pivot), pivot_exponent = exponent_of(size);
  // A solve keeps only as much of the scaling as makes the pivot normal.
  Value kept = integer(0);
  if (problem_.solves()) {
    kept = clamp(range_.lowest + 1 - (pivot_exponent - exponent), 0, exponent);
    note_bad(out_.bitcast(size, real_) < std::ldexp(1.0, range_.lowest));
    solution_scales_.set_column(by_row([&](int held) {
      return ir::select(ir::equal(position(held), step), power_of_two(kept),
                        solution_scales_.get(held).real);
    }));
  } else if (problem_.kind != Kind::lu) {
    const Number fraction = ir::convert(scaled_by_power(pivot, -pivot_exponent), wide_type(type_));
    const Value sign = ir::select(ir::equal(former, step), out_.constant(Type::f64, 1), -1);
    product_.set(0, scaled(times(product_.get(0), fraction), sign));
    exponent_.set(0, exponent_.get(0).real + pivot_exponent - exponent);
  }
  const Value back = power_of_two(kept - exponent);
  const HeldColumn l = multipliers(column, pivot, out_.bitcast(size, real_));
  const Number diagonal = problem_.solves() ? as_divisor(scaled(pivot, back)) : scaled(pivot, back);
  out_.set_slot(holders_, step, {holder});
  out_.set_slot(factors_, step, by_row([&](int held) {
                  const Number upper = ir::choose(ir::equal(position(held), step), diagonal,
                                                  scaled(column[held], back));
                  return ir::choose(position(held) > step, l[held], upper);
                }));
}

void SmallKernel::write_factors() {
  out_.await_task();
  out_.for_steps(size_, [&](Value column) {
    out_.for_tasks([&] {
      const HeldColumn factors = factors_.column(column);
      for (int held = 0; held < out_.held_rows(); ++held)
        out_.set_tile(held, position(held), column, factors[held]);
    });
  });
  out_.for_tasks([&] {
    for (int held = 0; held < out_.held_rows(); ++held)
      out_.set_tile(held, out_.row(held), integer(size_), ir::convert(position(held), type_));
  });
  out_.store_tile(result_, size_ + 1);
}

// The product has at most 16 fractions near 1, and the powers of two are kept apart from it.
void SmallKernel::write_determinant() {
  out_.for_tasks([&] {
    const HeldColumn rows =
        by_row([&](int held) { return ir::select(out_.is_row(held), row_exponent(held), 0); });
    const Value exponent = exponent_.get(0).real - out_.over_rows(Op::add, rows).real;
    out_.when(out_.is_writer(), [&] {
      const auto put = [&](int column, const Number& value) {
        result_.memory.store(out_.matrix() * result_.strides[0] + result_.strides[2] * column,
                             ir::convert(value, result_type_));
      };
      const Number product = product_.get(0);
      if (problem_.kind == Kind::slogdet) {
        const Value size = ir::apply(Op::abs, std::array{product}).real;
        put(0, ir::apply(Op::sign, std::array{product}));
        put(1, ir::call(Op::log, {size}) + out_.convert(exponent, Type::f64) * std::numbers::ln2);
        return;
      }
      std::vector<Value> parts = product.parts();
      // Adding 0 turns -0 into 0.
      for (Value& part : parts)
        part = ir::call(Op::ldexp, {part + 0, out_.convert(exponent, Type::f64)});
      put(0, {product.type(), parts});
    });
  });
}

}  // namespace weft::detail
