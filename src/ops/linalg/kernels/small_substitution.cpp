// Solves for the right-hand sides of a small matrix, by the factors in its registers.
#include "ops/linalg/kernels/small_kernel.hpp"

namespace weft::detail {

void SmallKernel::substitute_forward() {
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

void SmallKernel::substitute_backward() {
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

// Solves by the adjoint of `u` and then of `l`, so that a derivative meets the same pivots as
// its solve. Each step takes the product of a column of the factors with the known elements.
void SmallKernel::substitute_by_adjoint(Value column) {
  const auto solve_for = [&](Value step, bool by_upper) {
    const HeldColumn x = work_.column(), factors = factors_.column(step);
    const HeldColumn terms = by_row([&](int held) {
      const Value is_known =
          by_upper ? (position(held) < step) & out_.is_row(held) : position(held) > step;
      return ir::choose(is_known, minus_product(zero(), conjugate(factors[held]), x[held]), zero());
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
  out_.for_steps(size_,
                 [&](Value done) { out_.for_tasks([&] { solve_for(size_ - 1 - done, false); }); });
}

// Leaves a column of the solution in `work_`, with its scaling undone.
void SmallKernel::solve_column(Value column) {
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
    work_.set_column(
        by_row([&](int held) { return scaled(work_.get(held), solution_scales_.get(held).real); }));
  });
}

void SmallKernel::write_solutions() {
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

}  // namespace weft::detail
