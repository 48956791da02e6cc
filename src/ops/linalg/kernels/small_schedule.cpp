// The arithmetic of small matrix problems. The scaling is that of equilibration.hpp, and the pivots
// are LAPACK's. Rows are never moved: each has a position, which is its row in the factors.
//
// Whether a singular matrix meets a pivot of exactly 0 depends on rounding, so the factorisations
// round as OpenBLAS's do: they sum rounded products before they subtract them, and multiply by the
// reciprocal of a pivot. With `fma`, even {{1, 2}, {3, 6}} would pass as regular.
#include <cmath>
#include <numbers>

#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/kernels/small_writer.hpp"
#include "ops/linalg/small.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

class SmallKernel {
 public:
  SmallKernel(const SmallProblem& problem, const std::vector<BufferRef>& buffers,
              const Target& target)
      : problem_(problem),
        type_(buffers[0].layout.type),
        real_(real_type(type_)),
        bits_(integer_type(true, size_of(real_))),
        range_(exponent_range(type_)),
        result_type_(buffers.back().layout.type),
        size_(static_cast<int>(buffers[0].layout.shape[1])),
        out_(text("small_{}_{}", names[static_cast<int>(problem.kind)], ir::short_name(type_)),
             buffers, problem.solves() ? buffers.back().layout.shape[2] : 0,
             problem.kind == Kind::lu ? size_ + 1 : size_, target),
        matrices_(out_.matrices("a", buffers[0], ir::Passing::read_pointer)),
        result_(out_.matrices("out", buffers.back(), ir::Passing::write_pointer)) {
    if (buffers.size() > 2) sides_ = out_.matrices("b", buffers[1], ir::Passing::read_pointer);
  }

  void schedule(Plan& plan) {
    if (problem_.check.label != 0)
      out_.check_with(problem_.check.label, problem_.check.count, plan);
    out_.write(
        [&] {
          out_.load_tile(matrices_);
          out_.for_tasks([&] { is_bad_.set(0, integer(0)); });
          if (problem_.kind == Kind::cholesky) return write_cholesky();
          if (problem_.kind == Kind::triangular_solve) read_triangle();
          else eliminate();
          if (problem_.solves()) write_solutions();
          else if (problem_.kind == Kind::lu) write_factors();
          else write_determinant();
        },
        plan);
  }

 private:
  using Kind = SmallProblem::Kind;
  using Registers = SmallWriter::Registers;
  static constexpr const char* names[] = {"solve", "substitute", "cholesky",
                                          "lu",    "det",        "slogdet"};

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
  static Number quotient(const Number& a, const Number& b) {
    return ir::apply(Op::divide, std::array{a, b});
  }
  static Number minus(const Number& a, const Number& b) {
    return ir::apply(Op::subtract, std::array{a, b});
  }
  /// `x - a * b`.
  static Number minus_product(const Number& x, const Number& a, const Number& b) {
    const auto fma = [](Value p, Value q, Value r) { return ir::call(Op::fma, {p, q, r}); };
    if (!x.is_pair()) return fma(-a.real, b.real, x.real);
    return {fma(a.imaginary, b.imaginary, fma(-a.real, b.real, x.real)),
            fma(-a.imaginary, b.real, fma(-a.real, b.imaginary, x.imaginary))};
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

  // Elimination.

  /// Scales up each row that is near underflow, or far smaller than another.
  void scale_rows() {
    const Registers sizes(out_, "sizes", bits_, out_.held_rows());
    out_.for_tasks([&] { sizes.set_column(by_row([&](int) { return out_.constant(bits_, 0); })); });
    out_.for_steps(size_, [&](Value column) {
      out_.for_tasks([&] {
        sizes.set_column(by_row([&](int held) {
          return ir::maximum(sizes.get(held).real,
                             rough_size(out_.tile_at(out_.row(held), column)));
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

  /// Few matrices have a scaled row, so this reads the sides from memory, and only for such rows.
  void keep_sides_in_range() {
    out_.for_tasks([&] {
      out_.unrolled(out_.held_rows(), [&](Value held) {
        out_.when((row_exponent(held) > 0) & out_.is_row(held), [&] {
          const Value size = out_.variable("size", out_.constant(bits_, 0));
          if (sides_) {
            const auto& [memory, strides, is_row_major] = *sides_;
            const Value first =
                out_.matrix() * strides[0] + out_.as_index(out_.row(held)) * strides[1];
            out_.for_side_tiles([&, &memory = memory, step = strides[2]](Value tile) {
              out_.loop(integer(0), out_.tile_sides(), 1, [&](Value column) {
                const Number element = memory.load(first + out_.side(tile, column) * step);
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

  /// Factors one column at a time.
  void eliminate() {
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

  void add_multiples(Value step) {
    const HeldColumn sums = sums_.column(), l = factors_.column(step);
    const Number known = from_holder(at_position(reduced_column(), step), step);
    sums_.set_column(by_row([&](int held) {
      return ir::choose(position(held) > step, plus(sums[held], times(l[held], known)), sums[held]);
    }));
  }

  /// The quotients of a column by its pivot, whose size is given. A pivot of 0 counts as 1.
  HeldColumn multipliers(const HeldColumn& column, const Number& pivot, Value size) {
    const Number one = ir::convert(real(1), type_);
    const Value lift =
        ir::select(size < std::ldexp(1.0, range_.lowest), real(std::ldexp(1.0, range_.digits)), 1);
    const Number reciprocal =
        quotient(one, ir::choose(ir::equal(size, 0), one, scaled(pivot, lift)));
    return by_row([&](int held) {
      // A repeated row should cancel exactly.
      const Value repeats = ir::apply(Op::equal, std::array{column[held], pivot}).real & (size > 0);
      return ir::choose(repeats, one, times(scaled(column[held], lift), reciprocal));
    });
  }

  /// `set_slot` reads the slots that it does not set.
  void clear_factors() {
    out_.for_steps(size_, [&](Value step) {
      out_.for_tasks([&] {
        factors_.set_column(by_row([&](int) { return zero(); }), step);
        holders_.set(step, integer(0));
      });
    });
  }

  /// Exchanges the positions of the row at `step` and of the first largest one from there on. Gives
  /// that one's former position, and the place of its item.
  std::pair<Value, Value> choose_pivot(const HeldColumn& column, Value step) {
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
      return ir::select(ir::equal(old, chosen), step,
                        ir::select(ir::equal(old, step), chosen, old));
    }));
    return {chosen, key & ((1 << place_bits) - 1)};
  }

  /// `exponent` is that of the column's scaling.
  void finish_column(Value step, Value exponent) {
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
      const Number fraction =
          ir::convert(scaled_by_power(pivot, -pivot_exponent), wide_type(type_));
      const Value sign = ir::select(ir::equal(former, step), out_.constant(Type::f64, 1), -1);
      product_.set(0, scaled(times(product_.get(0), fraction), sign));
      exponent_.set(0, exponent_.get(0).real + pivot_exponent - exponent);
    }
    const Value back = power_of_two(kept - exponent);
    const HeldColumn l = multipliers(column, pivot, out_.bitcast(size, real_));
    const Number diagonal =
        problem_.solves() ? as_divisor(scaled(pivot, back)) : scaled(pivot, back);
    out_.set_slot(holders_, step, {holder});
    out_.set_slot(factors_, step, by_row([&](int held) {
                    const Number upper = ir::choose(ir::equal(position(held), step), diagonal,
                                                    scaled(column[held], back));
                    return ir::choose(position(held) > step, l[held], upper);
                  }));
  }

  void write_factors() {
    out_.await_task();
    out_.for_steps(size_, [&](Value column) {
      out_.for_tasks([&] {
        for (int held = 0; const Number& element : factors_.column(column))
          out_.set_tile(held, position(held), column, element), ++held;
      });
    });
    out_.for_tasks([&] {
      for (int held = 0; held < out_.held_rows(); ++held)
        out_.set_tile(held, out_.row(held), integer(size_), ir::convert(position(held), type_));
    });
    out_.store_tile(result_, size_ + 1);
  }

  /// The product has at most 16 fractions near 1, and the powers of two are kept apart from it.
  void write_determinant() {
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

  // Substitution.

  void substitute_forward() {
    out_.for_steps(size_, [&](Value step) {
      out_.for_tasks([&] {
        const HeldColumn x = work_.column(), l = factors_.column(step);
        const Number known = from_holder(at_position(x, step), step);
        work_.set_column(by_row([&](int held) {
          return ir::choose(position(held) > step, minus_product(x[held], l[held], known), x[held]);
        }));
      });
    });
  }

  void substitute_backward() {
    out_.for_steps(size_, [&](Value done) {
      out_.for_tasks([&] {
        const Value step = size_ - 1 - done;
        const HeldColumn x = work_.column(), u = factors_.column(step);
        Number known = at_position(x, step);
        // The other items divide 1 by 1, as a GPU is slow to divide by 0.
        if (!problem_.unit_diagonal) {
          const Number one = ir::convert(real(1), type_);
          const Value holds = ir::equal(out_.place(), holders_.get(step).real);
          known =
              divided(ir::choose(holds, known, one), ir::choose(holds, at_position(u, step), one));
        }
        known = from_holder(known, step);
        work_.set_column(by_row([&](int held) {
          return ir::choose(position(held) < step, minus_product(x[held], u[held], known),
                            ir::choose(ir::equal(position(held), step), known, x[held]));
        }));
      });
    });
  }

  /// Solves by the adjoint of `u` and then of `l`, so that a derivative meets the same pivots as
  /// its solve. Each step takes the product of a column of the factors with the known elements.
  void substitute_by_adjoint(Value column) {
    const auto solve_for = [&](Value step, bool by_upper) {
      const HeldColumn x = work_.column(), factors = factors_.column(step);
      const HeldColumn terms = by_row([&](int held) {
        const Value is_known =
            by_upper ? (position(held) < step) & out_.is_row(held) : position(held) > step;
        return ir::choose(is_known, minus_product(zero(), conjugate(factors[held]), x[held]),
                          zero());
      });
      Number found = out_.over_rows(Op::add, terms);
      if (by_upper) {
        const Value scale = at_position(solution_scales_.column(), step).real;
        found = divided(plus(scaled(out_.tile_at(step, column), scale), found),
                        conjugate(at_position(factors, step)));
      } else {
        found = plus(at_position(x, step), found);
      }
      work_.set_column(by_row(
          [&](int held) { return ir::choose(ir::equal(position(held), step), found, x[held]); }));
    };
    out_.for_tasks([&] { work_.set_column(by_row([&](int) { return zero(); })); });
    out_.for_steps(size_, [&](Value step) { out_.for_tasks([&] { solve_for(step, true); }); });
    out_.for_steps(
        size_, [&](Value done) { out_.for_tasks([&] { solve_for(size_ - 1 - done, false); }); });
  }

  /// Leaves a column of the solution in `work_`, with its scaling undone.
  void solve_column(Value column) {
    const bool is_general = problem_.kind == Kind::solve;
    if (is_general && problem_.adjoint) {
      substitute_by_adjoint(column);
      return out_.for_tasks([&] {
        work_.set_column(
            by_row([&](int held) { return scaled_by_power(work_.get(held), row_exponent(held)); }));
      });
    }
    out_.for_tasks([&] {
      if (sides_) return work_.set_column(scaled_column(column));
      work_.set_column(by_row([&](int held) {
        const Number element =
            ir::convert(ir::select(ir::equal(out_.row(held), column), real(1), 0), type_);
        return scaled_by_power(element, row_exponent(held));
      }));
    });
    if (is_general) substitute_forward();
    substitute_backward();
    out_.for_tasks([&] {
      work_.set_column(by_row(
          [&](int held) { return scaled(work_.get(held), solution_scales_.get(held).real); }));
    });
  }

  void write_solutions() {
    const bool is_permuted = problem_.kind == Kind::solve && !problem_.adjoint;
    out_.for_tasks([&] { out_.mark_bad(is_bad_.get(0).real > 0); });
    out_.for_side_tiles([&](Value tile) {
      if (sides_) out_.load_tile(*sides_, tile);
      out_.loop(integer(0), out_.tile_sides(), 1, [&](Value column) {
        solve_column(column);
        out_.await_task();
        out_.for_tasks([&] {
          for (int held = 0; held < out_.held_rows(); ++held) {
            out_.set_tile(held, is_permuted ? position(held) : out_.row(held), column,
                          scaled(work_.get(held), nan_if_bad(real(1))));
          }
        });
      });
      out_.store_tile(result_, out_.tile_sides(), tile);
    });
  }

  // Triangular and Hermitian matrices.

  /// As `by_diagonal`: the exponent for the row and the column of a diagonal element.
  Value diagonal_exponent(Value number) {
    if (problem_.unit_diagonal) return integer(0);
    const Value exponent = exponent_of(rough_size(out_.tile_at(number, number)));
    return (clamp(exponent, range_.lowest + 2, range_.highest - reciprocal_bits - 1) - exponent) /
           2;
  }
  void scale_by_diagonal() {
    row_exponents_.set_column(by_row([&](int held) { return diagonal_exponent(out_.row(held)); }));
    solution_scales_.set_column(by_row([&](int held) { return power_of_two(row_exponent(held)); }));
  }

  /// With its rows and columns in reverse order, a lower triangle is an upper one.
  void read_triangle() {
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

  void write_cholesky() {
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
        out_.set_slot(
            factors_, column, by_row([&](int held) {
              const Number upper =
                  ir::convert(ir::select(ir::equal(position(held), column), root, 0), type_);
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

}  // namespace

void schedule_small(const SmallProblem& problem, std::vector<BufferRef> buffers,
                    const Target& target, Plan& plan) {
  if (Layout& result = buffers.back().layout; problem.is_transposed) {
    std::swap(result.shape[1], result.shape[2]);
    std::swap(result.strides[1], result.strides[2]);
  }
  SmallKernel(problem, buffers, target).schedule(plan);
}

}  // namespace weft::detail
