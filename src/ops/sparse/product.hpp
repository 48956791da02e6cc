// The product of a sparse matrix with a dense one.
#pragma once

#include "ops/op.hpp"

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
/// Whether `sparse_product` made the node. Its operands are then the matrix's three, and `dense`.
bool is_sparse_product(const Node& node);
/// The transpose of the matrix, which has `width` columns, times `dense`. It never forms the
/// transpose, and so adds in a fixed order only on the CPU.
Formula transposed_product(const SparseRows& matrix, std::int64_t width, const Formula& dense);

/// On the CPU, a task has enough terms to repay its overhead.
std::int64_t rows_per_task(std::int64_t height, std::int64_t terms);

/// The buffers are dense: the starts, columns and values, the dense matrix, and the result. For
/// a batch, the result has a further first axis, and so may the values and the dense matrix.
void schedule_sparse_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan);
/// The same buffers with no batch, on the CPU.
void schedule_transposed_product(const std::vector<BufferRef>& buffers, const Target& target,
                                 Plan& plan);

}  // namespace weft::detail
