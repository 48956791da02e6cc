// Builds a multigrid hierarchy level by level. Each level's patterns are chosen from its values. A
// traced function chooses them from an example of the values, and traces only the arithmetic.
#include "frontend/jit/known.hpp"
#include "ops/evaluation.hpp"
#include "ops/multigrid/level.hpp"
#include "ops/sparse/matrix.hpp"
#include "support/text.hpp"
#include "weft/multigrid.hpp"

namespace weft::detail {
namespace {

/// A matrix up to this size is inverted. More saves a level's launches in each cycle, and costs the
/// cube in each set-up.
constexpr std::int64_t max_coarsest_rows = 200;
/// The weights of the Jacobi step that smooths the prolongation, measured on Poisson problems. In
/// theory it is 4/3 over the spectral radius, which a coarse row's 1-norm overestimates more.
constexpr double fine_damping = 1.45, coarse_damping = 1.8;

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

/// None if computing the values fails, or they are all 0. The traced function may not run this
/// code, and reports an error itself if it does.
std::optional<ScaledMatrix> measured_example(SparseRows example, Place place) try {
  if (!example.values) return std::nullopt;
  example.values = stored_values(example.values, place);
  ScaledMatrix measured(example, nullptr, place);
  if (!reduce_to_host<bool>(Reduction::any, measured.scale, place)) return std::nullopt;
  return measured;
} catch (const IndexError&) {
  return std::nullopt;
} catch (const LinalgError&) {
  return std::nullopt;
}

/// The coarsenings that a traced function keeps for one pattern. New ones need a new trace, so it
/// chooses them again only if the values have changed greatly, and ever more rarely.
class KeptCoarsenings {
 public:
  KeptCoarsenings(const Formulas& pattern, Place place)
      : pattern_{read(evaluate(pattern[0], place)), read(evaluate(pattern[1], place)), nullptr},
        place_(place) {}

  /// `values` is null if they are not known. It runs untraced.
  Coarsenings for_call(std::uint64_t call, const Formula& values) {
    const std::lock_guard lock(mutex_);
    if (call < next_choice_) return plans_;
    const std::optional<ScaledMatrix> example =
        measured_example({pattern_.starts, pattern_.columns, values}, place_);
    if (choices_ > 0 && !(example && has_drifted(*example))) return plans_;
    const ScaledMatrix model = example ? *example : graph_laplacian();
    Coarsenings plans;
    descend(model.matrix, plans, place_, [](const auto&... /*level*/) {});
    weights_ = stored_values(weights_of(model), place_);
    next_choice_ = call + (std::uint64_t{1} << std::max(++choices_ - prompt_choices, 0));
    return plans_ = std::move(plans);
  }

 private:
  /// After this many choices, the calls between two of them double each time.
  static constexpr int prompt_choices = 4;

  ScaledMatrix graph_laplacian() const {
    const Formula rows = pattern_.rows();
    const Term lengths =
        Term(gather(pattern_.starts, rows + 1, 0)) - gather(pattern_.starts, rows, 0);
    const Formula values =
        convert(choose(is_equal(rows, pattern_.columns), lengths - 1, -1), Type::f64);
    return {{pattern_.starts, pattern_.columns, stored_values(values, place_)}, nullptr, place_};
  }

  /// The size of each entry within its row. All negligible entries get about the same.
  static Formula weights_of(const ScaledMatrix& level) {
    return convert(call(Op::abs, level.pulls()) + 0.002, Type::f32);
  }

  /// Aggregates still serve if few weights have changed by a large factor.
  bool has_drifted(const ScaledMatrix& level) const {
    constexpr double max_factor = 5, max_part = 1e-3;
    const Term ratio = Term(weights_of(level)) / weights_;
    const Term differs = is_less(max_factor, ratio) | is_less(ratio, 1 / max_factor);
    return reduce_to_host<double>(Reduction::mean, differs, place_) > max_part;
  }

  SparseRows pattern_;
  Place place_;
  Mutex mutex_;
  Coarsenings plans_;
  Formula weights_;  ///< of the values that chose the plans
  int choices_ = 0;
  std::uint64_t next_choice_ = 0;  ///< the first call that may choose again
};

Coarsenings plans_for_trace(const SparseRows& a, Place place) {
  const std::shared_ptr<KeptCoarsenings> kept = *derived_once(
      hash_text("multigrid"), {a.starts, a.columns}, place, "multigrid",
      [&](const Formulas& pattern) { return std::make_shared<KeptCoarsenings>(pattern, place); });
  const Formula values = example_of(a.values, place);
  return *once_in_call(kept.get(),
                       [&](std::uint64_t call) { return kept->for_call(call, values); });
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
