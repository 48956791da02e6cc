// Operations on the positions of a sparse matrix's entries. As formulas they search or sort, which
// suits a GPU. The CPU has kernels that walk the rows instead.
#pragma once

#include "ops/sparse/product.hpp"

namespace weft::detail {

/// For each of the first `count` rows, the number of its entry on the diagonal or else -1, as i64.
Formula diagonal_entries(const SparseRows& matrix, std::int64_t count);

/// `width` is the number of columns of the matrix.
SparseRows transposed(const SparseRows& matrix, std::int64_t width);
/// Entries in any order, as sorted rows in which those at one position keep their order. `rows` and
/// `columns` are in range, and of the type of the indices. There is at least one entry.
SparseRows sorted_by_counting(const Formula& rows, const Formula& columns, const Formula& values,
                              const Shape& shape);

// The schedules. Their buffers are dense, and in the order of the parameters' names.

/// (starts, rows), on the CPU.
void schedule_entry_rows(const std::vector<BufferRef>& buffers, const Target& target, Plan& plan);
/// (starts, columns, entries).
void schedule_diagonal_entries(const std::vector<BufferRef>& buffers, const Target& target,
                               Plan& plan);
/// (new starts, new columns, new values, starts, columns, values), on the CPU. With `lists_rows`,
/// the row of each entry takes the place of the starts.
void schedule_transposition(const std::vector<BufferRef>& buffers, bool lists_rows,
                            const Target& target, Plan& plan);

}  // namespace weft::detail
