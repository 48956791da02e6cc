// A CSR matrix times a dense one, on the CPU. Tasks take equal shares of the rows and entries
// together, as in D. Merrill and M. Garland, "Merge-based Parallel Sparse Matrix-Vector
// Multiplication" (2016). A task that ends inside a row leaves a carry, which a last step adds.
#include <algorithm>

#include "ops/sparse/kernels/product_writer.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// For each task, the row that it ends inside or else -1, and its sums for that row.
struct CarryBuffers {
  BufferRef rows, sums;
};

class HostProduct : public SparseProductWriter {
 public:
  using Store = std::function<void(Value column, const Number& sum)>;

  /// Only a row of more than `max_whole` entries is shared among tasks.
  HostProduct(const SparseProductTask& given, std::int64_t share, std::int64_t max_whole,
              const std::optional<CarryBuffers>& carries)
      : SparseProductWriter("matmul", given), max_whole_(number("max_whole", max_whole)) {
    const Value step = number("share", share);
    const Boundary first = boundary_at(group * step), end = boundary_at((group + 1) * step);
    const auto write = [&](Value row) {
      sum_row({ir::maximum(start_of(row), first.entry), start_of(row + 1)},
              [&](Value column, const Number& sum) { store_result(row * across + column, sum); });
    };
    // Working on two halves at once keeps twice as many cache lines in flight.
    const Value count = end.row - first.row, half = (count + 1) / 2;
    loop(0, half, 1, [&](Value i) {
      write(first.row + i);
      when(half + i < count, [&] { write(first.row + half + i); });
    });
    if (!carries) return;
    const ElementMemory carried(*this, "carried", carries->rows, ir::Passing::write_pointer),
        sums(*this, "carries", carries->sums, ir::Passing::write_pointer);
    const Value has_carry = end.entry > start_of(end.row);
    carried.store(in_scratch(group), ir::select(has_carry, end.row, -1));
    when(has_carry, [&] {
      sum_row({ir::maximum(start_of(end.row), first.entry), end.entry},
              [&](Value column, const Number& sum) {
                sums.store(in_scratch(group) * across + column, sum);
              });
    });
  }

 private:
  struct Boundary {
    Value row, entry;
  };

  /// Where the rows and entries before it number `work`, or the start of that row if it is short.
  Boundary boundary_at(Value work) {
    const Value low = variable("low", index(0)), high = variable("high", rows + 1);
    forever([&] {
      when(read(high) - read(low) <= 1, [&] { jump(true); });
      const Value middle = (read(low) + read(high)) >> 1,
                  is_past = start_of(middle) + middle > work;
      assign(low, ir::select(is_past, read(low), middle));
      assign(high, ir::select(is_past, middle, read(high)));
    });
    const Value row = read(low);
    const auto [begin, end] = entries_of(row);
    return {row, ir::select(end - begin > max_whole_, work - row, begin)};
  }

  void sum_row(const Span& span, const Store& put) {
    // Wide rows are computed in vectors.
    constexpr int min_vector_width = 8, max_lanes = 256;
    if (task.width < min_vector_width) {
      loop(0, across, 1, [&](Value column) { put(column, sum_of(span, column)); });
      return;
    }
    const ir::NumberStore totals(*this, "totals", task.wide, max_lanes);
    loop(0, across, max_lanes, [&](Value left) {
      const Value count = ir::minimum(across - left, max_lanes);
      lanes(count, max_lanes,
            [&](Value lane) { totals.store(lane, ir::zero_of(*this, task.wide)); });
      loop(span.begin, span.end, 1, [&](Value entry) {
        const Number value = value_at(entry);
        const Value from = column_at(entry) * across + left;
        lanes(count, max_lanes, [&](Value lane) {
          totals.store(lane, plus(totals.load(lane), widened(times(value, dense_at(from + lane)))));
        });
      });
      lanes(count, max_lanes, [&](Value lane) { put(left + lane, narrowed(totals.load(lane))); });
    });
  }

  Value max_whole_;
};

/// The last task has no carry, so it ends every run of them.
void add_carries(const SparseProductTask& task, const CarryBuffers& carries, std::int64_t tasks,
                 Plan& plan) {
  SparseProductWriter out("carries", task);
  const ElementMemory carried(out, "carried", carries.rows), sums(out, "carries", carries.sums);
  const auto row_of = [&](Value i) { return carried.load(out.in_scratch(i)).real; };
  const Value first = out.variable("first", out.index(0));
  out.loop(1, out.number("tasks", tasks), 1, [&](Value end) {
    const Value begin = out.read(first), row = row_of(begin);
    out.when(!ir::equal(row_of(end), row), [&] {
      out.loop(0, ir::select(row < 0, out.index(0), out.across), 1, [&](Value column) {
        const Value at = row * out.across + column;
        const ir::NumberStore total("total", out.widened(out.result_at(at)));
        out.loop(begin, end, 1, [&](Value i) {
          const Number carry = sums.load(out.in_scratch(i) * out.across + column);
          total.assign(plus(total.read(), out.widened(carry)));
        });
        out.store_result(at, out.narrowed(total.read()));
      });
      out.assign(first, end);
    });
  });
  out.launch(1, plan);
}

}  // namespace

void schedule_product_on_host(const SparseProductTask& task, Plan& plan) {
  // Each task searches for its ends, so more tasks would balance better and cost more.
  const std::int64_t work = task.height + task.entries;
  const std::int64_t share = std::max(rows_per_task(1, task.width),
                                      work / divide_up(task.target.parallel_groups, task.replicas));
  // A short row is never worth a carry, which is as wide as the result.
  constexpr std::int64_t min_shared_length = 1024;
  const std::int64_t tasks = divide_up(work, share), max_whole = std::max(share, min_shared_length);
  std::optional<CarryBuffers> carries;
  if (task.max_length > max_whole)
    carries = {task.scratch(plan, Type::i64, tasks),
               task.scratch(plan, task.type, tasks * task.width)};
  HostProduct(task, share, max_whole, carries).launch(tasks, plan);
  if (carries) add_carries(task, *carries, tasks, plan);
}

}  // namespace weft::detail
