// Solves, inverses, determinants, and the LU and Cholesky factorisations.
#include "frontend/jit/trace.hpp"
#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/general.hpp"
#include "ops/linalg/small.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Routine = Factoring::Kind;

Batch batch_for(const char* operation, const Formula& a, const Formula& b = nullptr) {
  const bool has_no_sides = b && count_of(b->shape) == 0;
  return {operation, a, b, has_no_sides ? Batch::Library::always : Batch::Library::unless_small};
}

MatrixCheck singularity_check(const Batch& batch) {
  return matrix_check(batch.a->shape[0], batch.name, "is singular.");
}

Tensor solve_by(const Batch& batch, const Factoring& routine, const Formula& b) {
  const MatrixCheck check = routine.unit_diagonal ? MatrixCheck{} : singularity_check(batch);
  return solve_each(batch, b, [&](const Formula& sides, bool stores_rows) {
    return are_small(batch.a) && count_of(sides->shape) > 0
               ? solved_in_registers(routine, batch.a, sides, check, stores_rows)
               : general_solution(routine, batch.a, sides, check);
  });
}

/// By the triangle of a factor, whose diagonal needs no scaling.
Formula solved_by_factor(const Factoring& routine, const Formula& factor, const Formula& sides,
                         const MatrixCheck& check) {
  if (are_small(factor) && count_of(sides->shape) > 0)
    return solved_in_registers(routine, factor, sides, check);
  return checked_by_pivots(solved(routine, factor, sides), factor, check);
}

/// `l` and `u` in one matrix, and the place in them of each row. No derivative passes through it.
Formulas packed_lu(const Formula& a, Device device) {
  if (!are_small(a)) return general_lu(a, device);
  const std::int64_t rows = a->shape[1];
  const Formula all = small_result({SmallProblem::Kind::lu}, {a});
  return {part_along(all, 2, 0, rows),
          convert(operate(Op::real, part_along(all, 2, rows, rows + 1)), Type::i64)};
}

/// Element `i` of each column goes to the row `places[i]`, which has the shape (batch, rows, 1).
Formula with_rows_at(const Formula& x, const Formula& places) {
  return scattered(zeros_like(x), broadcast(places, x->shape, "lu_solve"), x, 1,
                   node::Scatter::Mode::distinct);
}

}  // namespace

Formula inverses_of(const Formula& a, const MatrixCheck& check) {
  return are_small(a) ? solved_in_registers({Routine::lu_solve}, a, nullptr, check)
                      : general_solution({Routine::lu_solve}, a, identities_like(a), check);
}

Formula determinants_of(const Formula& a) {
  if (!are_small(a)) return general_determinants(a);
  return flattened(small_result({.kind = SmallProblem::Kind::det, .is_wide = true}, {a}));
}

Tensor solution_of(const Formula& a, const Formula& b) {
  return solve_by(batch_for("solve", a, b), {Routine::lu_solve}, b);
}

Tensor triangular_solution_of(const Formula& a, const Formula& b, linalg::Triangle triangle,
                              linalg::Diagonal diagonal) {
  return solve_by(batch_for("solve_triangular", a, b),
                  {Routine::triangular_solve, false, triangle == linalg::Triangle::lower,
                   diagonal == linalg::Diagonal::unit},
                  b);
}

Tensor inverse_matrix(const Formula& a) {
  const Batch batch = batch_for("inv", a);
  batch.require_square();
  return batch.evaluated({inverses_of(batch.a, singularity_check(batch))})[0];
}

std::vector<Tensor> log_determinant(const Formula& a) {
  const Batch batch = batch_for("slogdet", a);
  batch.require_square();
  Formulas parts;
  if (are_small(batch.a)) {
    const Formula both = small_result({SmallProblem::Kind::slogdet}, {batch.a});
    parts = {flattened(part_along(both, 2, 0, 1)),
             operate(Op::real, flattened(part_along(both, 2, 1, 2)))};
  } else {
    parts = general_log_determinants(batch.a);
  }
  return batch.evaluated(with_rule(MatrixRule::slogdet, parts, {batch.a}));
}

Tensor determinant(const Formula& a) {
  const Batch batch = batch_for("det", a);
  batch.require_square();
  // Only the derivative needs the wide type.
  if (are_small(batch.a) && !is_differentiating())
    return batch.evaluated({flattened(small_result({SmallProblem::Kind::det}, {batch.a}))})[0];
  const Formula value = with_rule(MatrixRule::det, {determinants_of(batch.a)}, {batch.a})[0];
  return batch.evaluated({convert(value, batch.a->type)})[0];
}

std::vector<Tensor> lu_parts(const Formula& a) {
  const Batch batch = batch_for("lu", a);
  const Type type = batch.a->type;
  const std::int64_t rank = std::min(batch.rows, batch.columns);
  const Formulas parts = packed_lu(batch.a, batch.place.device);
  const Formula& places = parts[1];
  const Formula both = with_rule(MatrixRule::lu, {parts[0]}, {batch.a, places})[0];
  return batch.evaluated(
      {convert(is_equal(places, iota(batch.rows)), real_type(type)),
       masked(part_along(both, 2, 0, rank), Op::less, 0) + identity_matrix(type, batch.rows, rank),
       masked(part_along(both, 1, 0, rank), Op::greater_equal, 0)});
}

std::vector<Tensor> lu_factor_parts(const Formula& a) {
  const Batch batch = batch_for("lu_factor", a);
  batch.require_square();
  Equilibrated scaled = for_elimination(batch.a, true);
  const Formulas parts = packed_lu(scaled.matrices, batch.place.device);
  Formula both = parts[0];
  if (count_of(both->shape) > 0) {
    // Only a column with an extreme pivot stays scaled, and only in `u`.
    const Formula columns = for_substitution(scaled.columns, diagonals_of(both));
    const Term is_of_l = is_less(diagonal_numbers(batch.rows, batch.rows), 0);
    both = scaled_by(both, choose(is_of_l, 1, scaled.factors(columns - scaled.columns)));
    scaled.columns = columns;
    scaled.matrices = scaled_by(scaled.with_scaled_rows(batch.a), scaled.factors(columns));
  }
  const Shape vectors{both->shape[0], batch.rows};
  const Formula order = with_rows_at(
      broadcast(laid_along(iota(batch.rows), 1, 3), parts[1]->shape, batch.name), parts[1]);
  return batch.evaluated({with_rule(MatrixRule::lu, {both}, {scaled.matrices, parts[1]})[0],
                          reshape(order, vectors), reshape(scaled.rows, vectors),
                          reshape(scaled.columns, vectors)});
}

Tensor lu_solution(const std::vector<Formula>& factors, const Formula& b, linalg::Trans trans) {
  using linalg::Trans;
  const Batch batch = batch_for("lu_solve", factors[0], b);
  if (trans < Trans::none || trans > Trans::adjoint)
    throw Error(text("lu_solve: trans is {}, and must be 0, 1 or 2.", static_cast<int>(trans)));
  batch.require_square();
  const Shape vectors = extended(batch.shape, {batch.rows});
  const auto as_columns = [&](const Formula& part) {
    if (part->shape != vectors)
      throw ShapeError(text("lu_solve: lu has the shape {}, and piv {}. Take both from lu_factor.",
                            to_string(factors[0]->shape), to_string(part->shape)));
    return reshape(part, {batch.a->shape[0], batch.rows, 1});
  };
  const Formula order = checked(as_columns(factors[1]), batch.rows, false,
                                "lu_solve: piv names the row {}, which is outside the matrix.");
  const Equilibrated scaled{batch.a, as_columns(factors[2]), as_columns(factors[3])};
  const auto by_columns = [&](const Formula& x) {
    return scaled_by(x, scaled.factors(scaled.columns));
  };
  const bool adjoint = trans != Trans::none;
  const auto by_l = [&](const Formula& x) {
    return solved({Routine::triangular_solve, adjoint, true, true}, batch.a, x);
  };
  const auto by_u = [&](const Formula& x) {
    return solved_by_factor({Routine::triangular_solve, adjoint}, batch.a, x,
                            singularity_check(batch));
  };
  const auto mirrored = [&](const Formula& x) {
    return trans == Trans::transpose ? conjugated(x) : x;
  };
  return solve_each(batch, b, [&](const Formula& sides, bool /*stores_rows*/) {
    if (!adjoint)
      return by_columns(by_u(by_l(gather_along(scaled.with_scaled_rows(sides), order, 1))));
    return mirrored(
        scaled.with_scaled_rows(with_rows_at(by_l(by_u(by_columns(mirrored(sides)))), order)));
  });
}

Tensor cholesky_solution(const Formula& l, const Formula& b) {
  const Batch batch = batch_for("cho_solve", l, b);
  return solve_each(batch, b, [&](const Formula& sides, bool /*stores_rows*/) {
    const Formula half = solved({Routine::triangular_solve, false, true}, batch.a, sides);
    return solved_by_factor({Routine::triangular_solve, true, true}, batch.a, half,
                            singularity_check(batch));
  });
}

Tensor cholesky_factor(const Formula& a) {
  const Batch batch = batch_for("cholesky", a);
  batch.require_square();
  const MatrixCheck check =
      matrix_check(batch.a->shape[0], "cholesky", "is not positive definite.");
  if (!are_small(batch.a)) return batch.evaluated({general_cholesky(batch.a, check)})[0];
  const Formula factor =
      small_result({.kind = SmallProblem::Kind::cholesky, .check = check}, {batch.a});
  return batch.evaluated({as_cholesky_factor(factor, batch.a)})[0];
}

}  // namespace weft::detail
