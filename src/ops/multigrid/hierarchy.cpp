// The values of a multigrid hierarchy. Given the patterns they are ordinary operations, so they can
// be traced. Each level's patterns are chosen from the values of that level.
#include "frontend/jit/known.hpp"
#include "ops/evaluation.hpp"
#include "ops/multigrid/coarsening.hpp"
#include "ops/sparse/matrix.hpp"
#include "support/text.hpp"
#include "weft/flow.hpp"
#include "weft/multigrid.hpp"

namespace weft::detail {
namespace {

/// A matrix up to this size is inverted. More saves a level's launches in each cycle, and costs the
/// cube in each set-up.
constexpr std::int64_t max_coarsest_rows = 200;
/// The weights of the Jacobi step that smooths the prolongation, measured on Poisson problems. In
/// theory it is 4/3 over the spectral radius, which a coarse row's 1-norm overestimates more.
constexpr double fine_damping = 1.45, coarse_damping = 1.8;

/// Under tracing this costs nothing. Otherwise later statements read the result.
Formula stored_values(const Formula& values, Place place) {
  return read(evaluate_together({values}, place)[0]);
}

Formula times_vector(const SparseRows& matrix, const Formula& vector) {
  return flattened(sparse_product(matrix, laid_along(vector, 0, 2)));
}

/// Whether rounding errors in terms of that total size could explain `x`. A singular matrix has
/// such rows and pivots on its coarse levels. Floats cannot spare the margin that doubles get.
Term is_rounding_error(const Term& x, const Term& terms) {
  const double part = real_type(x.formula->type) == Type::f32 ? 2e-7 : 1e-14;
  return call(Op::less_equal, call(Op::abs, x), part * call(Op::abs, terms));
}

/// A level's matrix, and the measures of its rows.
struct ScaledMatrix {
  /// `terms` is null on the finest level.
  ScaledMatrix(const SparseRows& a, const Formula& terms, Place where) : matrix(a), place(where) {
    const std::int64_t size = a.height();
    const Formula sizes = call(Op::abs, a.values);
    norms = stored_values(
        times_vector({a.starts, a.columns, sizes}, zeros_of(sizes->type, {size}) + Term(1)), place);
    magnitudes = terms ? stored_values(terms, place) : norms;
    const Term diagonal = read(sparse_diagonal({{size, size}, a.starts, a.columns, a.values}));
    const Term sign = choose(is_equal(diagonal, 0), 1, call(Op::conj, call(Op::sign, diagonal)));
    scale = stored_values(choose(is_rounding_error(norms, magnitudes), 0, sign / norms), place);
  }

  Coarsening coarsening() const {
    const Term pulls = -call(Op::real, gather(scale, matrix.rows(), 0) * Term(matrix.values));
    return coarsening_of({matrix.starts, matrix.columns, pulls}, norms, place);
  }

  SparseRows prolongation(const Coarsening& plan, double damping) const {
    SparseRows p{read(plan.starts), read(plan.columns), convert(read(plan.is_own), scale->type)};
    if (plan.is_smoothed && plan.aggregates() > 0) {
      p.values = p.values - damping * Term(gather(scale, p.rows(), 0)) *
                                sums_of_picks(read(plan.runs), read(plan.order), matrix.values);
    }
    p.values = stored_values(p.values, place);
    return p;
  }

  SparseRows restriction(const Coarsening& plan, const SparseRows& p) const {
    const Formula order = convert(read(plan.transposed_order), Type::i64);
    return {read(plan.transposed_starts), read(plan.transposed_columns),
            plan.aggregates() == 0
                ? p.values
                : stored_values(call(Op::conj, gather(p.values, order, 0)), place)};
  }

  /// Galerkin's coarse matrix.
  ScaledMatrix coarser(const Coarsening& plan, const SparseRows& p, const SparseRows& r) const {
    SparseRows coarse =
        product_with_pattern(r, product_with_pattern(matrix, p, plan.image), plan.coarse);
    coarse.values = stored_values(coarse.values, place);
    return {coarse, times_vector({r.starts, r.columns, call(Op::abs, r.values)}, magnitudes),
            place};
  }

  /// Gauss-Jordan elimination, which needs no library. A pivot that is lost in rounding errors is
  /// replaced by the row's norm, so a semidefinite matrix gets a definite inverse. The magnitudes
  /// are a last column, in which elimination gathers those of the rows that make up each pivot.
  Tensor inverse() const {
    const std::int64_t size = matrix.height();
    if (size == 0) return evaluate(zeros_of(scale->type, {0, 0}), place);
    const Tensor dense =
        sparse_to_dense({{size, size}, matrix.starts, matrix.columns, matrix.values});
    const Tensor work = evaluate(
        concatenate({read(dense), laid_along(convert(magnitudes, scale->type), 0, 2)}, 1), place);
    for_n(size, [&](const Expr<std::int64_t>& step) {
      const Formula k = formula_of(step), old = read(work);
      const Formula row = gather(old, k, 0), column = laid_along(gather(old, k, 1), 0, 2);
      const Term pivot = gather(row, k, 0);
      const Term inverted = choose(is_rounding_error(pivot, part_along(row, 0, size, size + 1)),
                                   gather(scale, k, 0), 1 / pivot);
      const Term in_row = is_equal(laid_along(iota(size), 0, 2), k);
      const Term in_column = is_equal(iota(size + 1), k);
      const Term new_row = choose(in_column, 1, row) * inverted;
      assign(work, choose(in_row, new_row, choose(in_column, 0, old) - column * new_row));
    });
    return evaluate(part_along(read(work), 1, 0, size), place);
  }

  SparseRows matrix;
  Place place;
  Formula norms;
  Formula magnitudes;  ///< the total size of the finest level's entries that each row sums
  Formula scale;
};

using Coarsenings = std::vector<Coarsening>;

/// Coarsens as the plans say, and chooses those that are missing. Calls `visit` with each level,
/// its plan, its prolongation and its restriction. Returns the coarsest level.
template <class Visit>
ScaledMatrix descend(const SparseRows& a, Coarsenings& plans, Place place, const Visit& visit) {
  ScaledMatrix level(a, nullptr, place);
  for (std::size_t depth = 0; level.matrix.height() > max_coarsest_rows; ++depth) {
    if (depth == plans.size()) plans.push_back(level.coarsening());
    const Coarsening& plan = plans[depth];
    const SparseRows p = level.prolongation(plan, depth == 0 ? fine_damping : coarse_damping);
    const SparseRows r = level.restriction(plan, p);
    visit(level, plan, p, r);
    level = level.coarser(plan, p, r);
  }
  return level;
}

/// The example's values, if they can be computed and have no zero row. Otherwise those of the
/// Laplacian of the pattern's graph. It runs untraced.
Formula values_to_coarsen(const SparseRows& example, Type type, Place place) {
  try {
    if (example.values) {
      const ScaledMatrix known(
          {example.starts, example.columns, stored_values(example.values, place)}, nullptr, place);
      const Term is_usable = is_less(0, call(Op::abs, known.scale));
      if (reduce_to_host<bool>(Reduction::any, is_usable, place)) return known.matrix.values;
    }
  } catch (const IndexError&) {
    // The function may not run this code, and reports the error itself if it does.
  } catch (const LinalgError&) {
  }
  const Formula rows = example.rows();
  const Term lengths = gather(example.starts, rows + 1, 0) - Term(gather(example.starts, rows, 0));
  return stored_values(convert(choose(is_equal(rows, example.columns), lengths - 1, -1), type),
                       place);
}

/// The plans that the traced function keeps for this pattern. The first values choose them.
Coarsenings plans_for_trace(const SparseRows& a, Place place) {
  const Formula values = example_of(a.values);
  return *derived_once(hash_text("multigrid"), {a.starts, a.columns}, place, "multigrid",
                       [&](const Formulas& known) {
                         SparseRows example{known[0], known[1], values};
                         example.values = values_to_coarsen(example, a.values->type, place);
                         Coarsenings plans;
                         descend(example, plans, place, [](const auto&... /*level*/) {});
                         return plans;
                       });
}

}  // namespace

MultigridTensors multigrid_hierarchy(const SparseFormulas& a, Type type) {
  SparseRows matrix = rows_of(a);
  if (a.shape[0] != a.shape[1])
    throw ShapeError(
        text("multigrid: it takes a square matrix, and the shape is {}.", to_string(a.shape)));
  const Place place = place_of_all(a, nullptr, "multigrid").device;
  matrix.values = materialised(convert(matrix.values, type), place);
  Coarsenings plans;
  if (is_tracing() && a.shape[0] > max_coarsest_rows) plans = plans_for_trace(matrix, place);

  const auto owned_copy = [&](const SparseRows& rows, std::int64_t width) -> SparseTensors {
    return {{rows.height(), width},
            evaluate(rows.starts, place),
            evaluate(rows.columns, place),
            evaluate(rows.values, place)};
  };
  MultigridTensors made;
  const auto add_level = [&](const ScaledMatrix& level, const Coarsening& plan, const SparseRows& p,
                             const SparseRows& r) {
    made.levels.push_back({owned_copy(level.matrix, p.height()), owned_copy(p, r.height()),
                           owned_copy(r, p.height()),
                           evaluate(laid_along(level.scale, 0, 2), place), plan.is_advective});
  };
  made.inverse = descend(matrix, plans, place, add_level).inverse();
  return made;
}

Shape multigrid_columns(const Shape& residual, std::int64_t rows) {
  if (residual.empty() || residual.rank() > 2 || residual[0] != rows) {
    throw ShapeError(
        text("multigrid: its matrix has {0} rows, so it takes a vector of {0} or a matrix "
             "of such columns, and the shape is {1}. For a grid, use ravel.",
             rows, to_string(residual)));
  }
  return {rows, residual.rank() == 2 ? residual[1] : 1};
}

}  // namespace weft::detail
