// What the kernels for a CSR matrix times a dense one share. Each sums a row in a fixed order.
#pragma once

#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "ops/sparse/slices.hpp"

namespace weft::detail {

struct SparseProductTask {
  /// The buffers are those of `schedule_sparse_product`.
  SparseProductTask(std::span<const BufferRef> buffers, const Target& processor);

  /// A temporary with `count` elements for each replica.
  BufferRef scratch(Plan& plan, Type element, std::int64_t count) const;

  BufferRef starts, columns, values, dense, result;
  const Target& target;
  Type type;
  Type wide;  ///< of long sums
  std::int64_t replicas, height, width, entries;
  std::int64_t max_length;   ///< that a row can have
  std::int64_t mean_length;  ///< of a row
  bool is_narrow;            ///< whether 32 bits hold every index
};

class SparseProductWriter : public StepWriter {
 public:
  /// A range of entries.
  struct Span {
    ir::Value begin, end;
  };

  SparseProductWriter(const char* name, const SparseProductTask& given);

  /// Adds a launch of so many groups for each replica.
  void launch(std::int64_t groups, Plan& plan);

  ir::Value start_of(ir::Value row) { return as_index(starts_.load(row).real); }
  /// The entries of `count` rows, of which any may be past the last.
  Span entries_of(ir::Value row, int count = 1);
  ir::Value column_at(ir::Value entry) { return as_index(columns_.load(entry).real); }
  ir::Number value_at(ir::Value entry) { return values_.load(after(first_value_, entry)); }
  ir::Number dense_at(ir::Value at) { return dense_.load(after(first_dense_, at)); }
  /// An entry, times the element that it meets in a column of the dense matrix.
  ir::Number term(ir::Value entry, ir::Value column) {
    return times(value_at(entry), dense_at(column_at(entry) * across + column));
  }
  /// The sum of some terms, by this item alone.
  ir::Number sum_of(const Span& span, ir::Value column);
  ir::Number widened(const ir::Number& part) const { return ir::convert(part, task.wide); }
  ir::Number narrowed(const ir::Number& sum) const { return ir::convert(sum, task.type); }
  /// Gives each item the sum over its run of `count` items, a power of 2 that is at most 32.
  ir::Number sum_among(ir::Number part, int count);

  ir::Number result_at(ir::Value at) { return result_.load(after(first_result_, at)); }
  void store_result(ir::Value at, const ir::Number& sum) {
    result_.store(after(first_result_, at), sum);
  }
  /// Where this replica's element is in a buffer from `SparseProductTask::scratch`.
  ir::Value in_scratch(ir::Value at) const { return replica_ ? at * *replicas_ + *replica_ : at; }

  const SparseProductTask& task;
  ir::Value rows, across;  ///< the result's extents
  ir::Value group;         ///< among those of one replica

 private:
  static ir::Value after(const std::optional<ir::Value>& first, ir::Value at) {
    return first ? *first + at : at;
  }

  ElementMemory starts_, columns_, values_, dense_, result_;
  std::optional<ir::Value> replicas_, replica_;
  /// Where this replica's elements start, in the arrays that are batched.
  std::optional<ir::Value> first_value_, first_dense_, first_result_;
};

/// The buffers that a product with a sliced matrix has besides.
struct SliceBuffers {
  BufferRef diagonals, offsets, energies;
};

void schedule_product_on_host(const SparseProductTask& task, Plan& plan);
/// On a GPU. `slices` may be null.
void schedule_product_with_vector(const SparseProductTask& task, const SliceBuffers* slices,
                                  Plan& plan);
void schedule_product_with_columns(const SparseProductTask& task, Plan& plan);

}  // namespace weft::detail
