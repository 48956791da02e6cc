// What the sources of products, factorings, sparse matrices and layers share.
#pragma once

#include "ops/common.hpp"
#include "ops/linalg/factoring.hpp"
#include "weft/linalg.hpp"

namespace weft::detail {

/// Matrices as the nodes of factorings take them, and the way back.
class Batch {
 public:
  /// Checks the rank, and that the device has a solver. `b`, if there is one, joins in the type
  /// and the place.
  Batch(const char* operation, const Formula& matrices, const Formula& b = nullptr);

  void require_square() const;
  /// With the axes of the batch again.
  Formula restored(const Formula& flat) const;
  std::vector<Tensor> evaluated(Formulas flat) const;
  /// NaN for each matrix that is bad.
  static Formula spoiled(const Formula& flat, const Formula& is_bad);

  const char* name;
  Place place;
  Shape shape;  ///< of the batch
  std::int64_t rows, columns;
  Formula a;  ///< with one batch axis, and in the solver's type
};

/// The right side of a solve, as matrices; and the shape of the solution.
std::pair<Formula, Shape> right_side(const Batch& batch, const Formula& b);

/// As the norm of the deviations, which is scaled, since the squares of doubles may be out of
/// range.
Formula stddev_of_doubles(const Formula& x, const std::optional<Axes>& axes, double ddof,
                          bool skips_nan);

/// For each matrix, descending.
Formula singular_values_of(const Batch& batch);

}  // namespace weft::detail
