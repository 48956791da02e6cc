// Adds up the entries that have one position, on the CPU: those of two matrices, or of one.
#pragma once

#include "ops/sparse/product.hpp"

namespace weft::detail {

/// Rows whose entries have been merged. Each block of `block_rows` is contiguous, and starts where
/// it would if no two entries had shared a position.
struct MergedRows {
  /// It waits for the count.
  std::int64_t entry_count() const;
  /// The starts, the columns and the values, without the gaps.
  std::vector<Tensor> packed(std::int64_t count) const;

  Tensor lengths;  ///< of each row, and then 0
  Tensor columns, values;
  Formula former_starts;  ///< as i64
  std::int64_t block_rows;
};

/// The matrices have one shape and one type, and each has an entry.
MergedRows merged_sum(const SparseRows& a, const SparseRows& b, bool subtracts, Place place);
/// The rows are sorted, but may repeat a column. There is at least one entry.
MergedRows merged_repeats(const SparseRows& a, Place place);

// The schedules. Their buffers are dense, and those that are written come first.

/// (lengths, columns, values, then the parts of both matrices).
void schedule_row_merge(const std::vector<BufferRef>& buffers, std::int64_t block_rows,
                        bool subtracts, const Target& target, Plan& plan);
/// (lengths, columns, values, starts). It merges in place.
void schedule_repeat_merge(const std::vector<BufferRef>& buffers, std::int64_t block_rows,
                           const Target& target, Plan& plan);
/// (columns, values, the merged columns and values, starts, where each block lies in those).
void schedule_row_packing(const std::vector<BufferRef>& buffers, std::int64_t block_rows,
                          const Target& target, Plan& plan);

}  // namespace weft::detail
