// The product of a sparse matrix with a dense one.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// A matrix in compressed rows. Its positions are never outside it, and each occurs once.
struct SparseRows {
  Formula starts;  ///< one more than the rows
  Formula columns;
  Formula values;

  std::int64_t height() const { return starts->shape[0] - 1; }
  /// The row of each value, as i64.
  Formula rows() const;
};
/// `dense` is a matrix of the values' type.
Formula sparse_product(const SparseRows& matrix, const Formula& dense);

}  // namespace weft::detail
