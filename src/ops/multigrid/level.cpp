// Scales a level's rows, forms the next level's values, and inverts the last.
#include "ops/multigrid/level.hpp"

#include "ops/evaluation.hpp"
#include "ops/sparse/matrix.hpp"
#include "weft/flow.hpp"
#include "weft/multigrid.hpp"

namespace weft::detail {
namespace {

/// The product of the entries' sizes with a real vector.
Formula sizes_times(const SparseRows& a, const Formula& vector) {
  return flattened(
      sparse_product({a.starts, a.columns, call(Op::abs, a.values)}, laid_along(vector, 0, 2)));
}

/// Whether rounding errors in terms of that total size could explain `x`. A singular matrix has
/// such rows and pivots on its coarse levels. Floats cannot spare the margin that doubles get.
Term is_rounding_error(const Term& x, const Term& terms) {
  const double part = real_type(x.formula->type) == Type::f32 ? 2e-7 : 1e-14;
  return call(Op::less_equal, call(Op::abs, x), part * call(Op::abs, terms));
}

SparseFormulas as_square(const SparseRows& a) {
  return {{a.height(), a.height()}, a.starts, a.columns, a.values};
}

}  // namespace

Formula stored_values(const Formula& values, Place place) {
  return read(evaluate_together({values}, place)[0]);
}

ScaledMatrix::ScaledMatrix(const SparseRows& a, const Formula& terms, Place where)
    : matrix(a),
      place(where),
      norms(stored_values(
          sizes_times(a, zeros_of(real_type(a.values->type), {a.height()}) + Term(1)), place)),
      magnitudes(terms ? stored_values(terms, place) : norms) {
  const Term diagonal = read(sparse_diagonal(as_square(a)));
  const Term sign = choose(is_equal(diagonal, 0), 1, call(Op::conj, call(Op::sign, diagonal)));
  // The smoother's first step solves a row that has only a diagonal, as those of a boundary do.
  // Otherwise their errors would swamp the residuals of neighbours whose entries are far larger.
  const Term is_alone = is_less(norms * Term(1 - 1e-6), call(Op::abs, diagonal));
  const Term divisor = choose(is_alone, norms * Term(small_jacobi_weight), norms);
  scale = stored_values(choose(is_rounding_error(norms, magnitudes), 0, sign / divisor), place);
}

Formula ScaledMatrix::pulls() const {
  return -call(Op::real, gather(scale, matrix.rows(), 0) * Term(matrix.values));
}

Coarsening ScaledMatrix::coarsening() const {
  return coarsening_of({matrix.starts, matrix.columns, pulls()}, norms, place);
}

SparseRows ScaledMatrix::prolongation(const Coarsening& plan, double damping) const {
  SparseRows p{read(plan.starts), read(plan.columns), convert(read(plan.is_own), scale->type)};
  if (plan.is_smoothed && plan.aggregates() > 0) {
    p.values = p.values - damping * Term(gather(scale, p.rows(), 0)) *
                              sums_of_picks(read(plan.runs), read(plan.order), matrix.values);
  }
  p.values = stored_values(p.values, place);
  return p;
}

SparseRows ScaledMatrix::restriction(const Coarsening& plan, const SparseRows& p) const {
  SparseRows r{read(plan.transposed_starts), read(plan.transposed_columns), p.values};
  if (plan.aggregates() == 0) return r;
  const Formula order = convert(read(plan.transposed_order), Type::i64);
  r.values = stored_values(call(Op::conj, gather(p.values, order, 0)), place);
  return r;
}

ScaledMatrix ScaledMatrix::coarser(const Coarsening& plan, const SparseRows& p,
                                   const SparseRows& r) const {
  SparseRows coarse =
      product_with_pattern(r, product_with_pattern(matrix, p, plan.image), plan.coarse);
  coarse.values = stored_values(coarse.values, place);
  return {coarse, sizes_times(r, magnitudes), place};
}

// Gauss-Jordan elimination, which needs no library. A pivot that is lost in rounding errors is
// replaced by the row's norm. The magnitudes are a last column, in which elimination gathers those
// of the rows that make up each pivot.
Tensor ScaledMatrix::inverse() const {
  const std::int64_t size = matrix.height();
  if (size == 0) return evaluate(zeros_of(scale->type, {0, 0}), place);
  const Formula dense = read(sparse_to_dense(as_square(matrix)));
  const Tensor work =
      evaluate(concatenate({dense, laid_along(convert(magnitudes, scale->type), 0, 2)}, 1), place);
  for_n(size, [&](const Expr<std::int64_t>& step) {
    const Formula k = formula_of(step), old = read(work);
    const Formula row = gather(old, k, 0), column = laid_along(gather(old, k, 1), 0, 2);
    const Term pivot = gather(row, k, 0);
    const Term is_lost = is_rounding_error(pivot, part_along(row, 0, size, size + 1));
    const Term in_row = is_equal(laid_along(iota(size), 0, 2), k);
    const Term in_column = is_equal(iota(size + 1), k);
    const Term new_row =
        choose(in_column, 1, row) * choose(is_lost, gather(scale, k, 0), 1 / pivot);
    assign(work, choose(in_row, new_row, choose(in_column, 0, old) - column * new_row));
  });
  return evaluate(part_along(read(work), 1, 0, size), place);
}

}  // namespace weft::detail
