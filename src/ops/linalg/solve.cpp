// Solves, inverses, determinants, and the LU and Cholesky factorisations.
#include "frontend/jit/trace.hpp"
#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/general.hpp"
#include "ops/linalg/small.hpp"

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

Formula inverses_with(const Formula& a, const MatrixCheck& check) {
  return are_small(a) ? solved_in_registers({Routine::lu_solve}, a, nullptr, check)
                      : general_solution({Routine::lu_solve}, a, identities_like(a), check);
}

Tensor solve_by(const Batch& batch, const Factoring& routine, const Formula& b) {
  batch.require_square();
  const auto [sides, shape] = right_side(batch, b);

  // Each matrix takes all its right-hand sides at once, so the axes along which it is broadcast
  // join the columns.
  const Shape all = broadcast_shapes(batch.shape, batch_of(sides->shape), batch.name);
  Axes distinct, shared;
  for (int axis = 0, skipped = all.rank() - batch.shape.rank(); axis < all.rank(); ++axis)
    (axis >= skipped && batch.shape[axis - skipped] != 1 ? distinct : shared).push_back(axis);
  const Shape whole = extended(all, {batch.rows, sides->shape.back()});
  const Axes order = extended(extended(distinct, shared), {all.rank() + 1, all.rank()});
  const Formula arranged = permuted(broadcast(sides, whole, batch.name), order);
  std::int64_t width = whole.back();
  for (const std::int64_t axis : shared) width *= all[axis];
  const Formula flat = swapped(reshape(arranged, {batch.a->shape[0], width, batch.rows}));

  const MatrixCheck check = routine.unit_diagonal ? MatrixCheck{} : singularity_check(batch);
  const bool has_rows_of_solutions = width > whole.back() && whole.back() == 1;
  const Formula found =
      are_small(batch.a) && width > 0
          ? solved_in_registers(routine, batch.a, flat, check, has_rows_of_solutions)
          : general_solution(routine, batch.a, flat, check);
  const Formula x = reshape(swapped(found), arranged->shape);
  Axes back = order;
  for (int axis = 0; axis < order.rank(); ++axis) back[order[axis]] = axis;
  return evaluate_together({reshape(permuted(x, back), shape)}, batch.place)[0];
}

}  // namespace

Formula inverses_of(const Formula& a) { return inverses_with(a, {}); }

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
  return batch.evaluated({inverses_with(batch.a, singularity_check(batch))})[0];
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
  Formulas parts;
  if (are_small(batch.a)) {
    const Formula all = small_result({SmallProblem::Kind::lu}, {batch.a});
    parts = {part_along(all, 2, 0, rank),
             convert(operate(Op::real, part_along(all, 2, rank, rank + 1)), Type::i64)};
  } else {
    parts = general_lu(batch.a, batch.place.device);
  }
  const Formula& places = parts[1];
  const Formula both = with_rule(MatrixRule::lu, {parts[0]}, {batch.a, places})[0];
  return batch.evaluated(
      {convert(is_equal(places, iota(batch.rows)), real_type(type)),
       masked(part_along(both, 2, 0, rank), Op::less, 0) + identity_matrix(type, batch.rows, rank),
       masked(part_along(both, 1, 0, rank), Op::greater_equal, 0)});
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
