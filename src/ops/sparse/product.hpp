// The product of a sparse matrix with a dense one.
#pragma once

#include "graph/op_def.hpp"

namespace weft::detail {

/// A CSR matrix. Its column indices are in range, and no position occurs twice.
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

/// The buffers are dense: the starts, columns and values, the dense matrix, and the result. For
/// a batch, the result has a further first axis, and so may the values and the dense matrix.
void schedule_sparse_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan);

}  // namespace weft::detail
