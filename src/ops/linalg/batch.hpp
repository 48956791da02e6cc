// Prepares a user's matrices for a solver, and shapes its results.
#pragma once

#include "ops/evaluation.hpp"
#include "ops/linalg/factorisation.hpp"
#include "weft/linalg.hpp"

namespace weft::detail {

/// Matrices with their batch axes merged into one, as the factorisations take them.
class Batch {
 public:
  enum class Library : std::uint8_t { always, unless_small, never };
  /// Checks the rank, and that the device has a solver if one is needed. `b` helps to choose the
  /// type and the place.
  Batch(const char* operation, const Formula& matrices, const Formula& b = nullptr,
        Library needs = Library::always);

  void require_square() const;
  /// Restores the batch axes of a result.
  Formula restored(const Formula& flat) const;
  std::vector<Tensor> evaluated(Formulas flat) const;

  const char* name;
  Place place;
  Shape shape;  ///< of the batch
  std::int64_t rows, columns;
  Formula a;  ///< with one batch axis, and in the solver's type
};

/// The right-hand side of a solve as matrices, and the shape of the solution.
std::pair<Formula, Shape> right_side(const Batch& batch, const Formula& b);

/// Solves for sides of the shape (batch, rows, columns). With `stores_rows`, it is best if the
/// elements of each column of the solution are adjacent in memory.
using FlatSolver = std::function<Formula(const Formula& sides, bool stores_rows)>;
/// Broadcasts `b` with the square matrices, as `solve` does, and gives the solution in that shape.
Tensor solve_each(const Batch& batch, const Formula& b, const FlatSolver& solver);

/// The singular values of each matrix, in descending order.
Formula singular_values_of(const Batch& batch);

}  // namespace weft::detail
