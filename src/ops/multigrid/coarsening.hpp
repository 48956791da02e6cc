// The part of multigrid's set-up that chooses: which rows form an aggregate, and so every pattern.
#pragma once

#include "ops/sparse/spgemm.hpp"

namespace weft::detail {

/// How one level's values give the next one's. A trace can capture its arrays.
struct Coarsening {
  std::int64_t aggregates() const { return coarse.width; }

  bool is_advective;
  bool is_smoothed;
  /// The prolongation's pattern, and for each entry whether it is in its row's own aggregate.
  Tensor starts, columns, is_own;
  /// The entries of the matrix that each of those sums, as for `sums_of_picks`.
  Tensor runs, order;
  /// The restriction's pattern, and for each entry that of the prolongation.
  Tensor transposed_starts, transposed_columns, transposed_order;
  ProductPattern image;   ///< of the matrix times the prolongation
  ProductPattern coarse;  ///< of the restriction times that
};

/// It runs untraced, on the host. `norms` are the 1-norms of the rows. The values of `pulls` are
/// the real parts of the entries, over their row's norm and the opposite of its diagonal's sign, so
/// a row of a Laplacian is pulled by its neighbours.
Coarsening coarsening_of(const SparseRows& pulls, const Formula& norms, Place place);

}  // namespace weft::detail
