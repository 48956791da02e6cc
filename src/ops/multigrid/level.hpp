// The arithmetic of multigrid's set-up. Given the patterns it is made of ordinary operations, so it
// can be traced.
#pragma once

#include "ops/multigrid/coarsening.hpp"

namespace weft::detail {

/// Computes the values once, for later statements to read.
Formula stored_values(const Formula& values, Place place);

/// A level's matrix, and the measures of its rows.
struct ScaledMatrix {
  /// `terms` gives the magnitudes, and is null on the finest level.
  ScaledMatrix(const SparseRows& a, const Formula& terms, Place where);

  /// The values that `coarsening_of` takes.
  Formula pulls() const;
  Coarsening coarsening() const;

  /// The aggregates' indicators, after a Jacobi step with that weight.
  SparseRows prolongation(const Coarsening& plan, double damping) const;
  /// The conjugate transpose of the prolongation `p`.
  SparseRows restriction(const Coarsening& plan, const SparseRows& p) const;
  /// Galerkin's coarse matrix.
  ScaledMatrix coarser(const Coarsening& plan, const SparseRows& p, const SparseRows& r) const;
  /// It is dense. A semidefinite matrix gets the inverse of a definite one that differs in a few
  /// diagonal entries.
  Tensor inverse() const;

  SparseRows matrix;
  Place place;
  Formula norms;       ///< the rows' 1-norms
  Formula magnitudes;  ///< the total size of the finest level's entries that each row sums
  /// 1 over each norm, with the sign of the diagonal. The scaled matrix has no eigenvalue above 1.
  Formula scale;
};

}  // namespace weft::detail
