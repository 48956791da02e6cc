// A CSR matrix times a dense one. Each row is summed in a fixed order.
#include <algorithm>
#include <bit>

#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "ops/sparse/product.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

bool is_narrow(const std::vector<BufferRef>& buffers) {
  return std::ranges::all_of(buffers, [](const BufferRef& buffer) {
    return count_of(buffer.layout.shape) * ir::parts_of(buffer.layout.type) < INT32_MAX - 4096;
  });
}

class SparseProduct {
 public:
  SparseProduct(const std::vector<BufferRef>& buffers, const Target& target)
      : type_(buffers[4].layout.type),
        replicas_(buffers[4].layout.shape.rank() == 3 ? buffers[4].layout.shape[0] : 1),
        height_(buffers[0].layout.shape[0] - 1),
        width_(buffers[4].layout.shape.back()),
        mean_length_(divide_up(buffers[1].layout.shape[0], height_)),
        out_(text("sparse_matmul_{}", ir::short_name(type_)), target.has_groups() ? group_items : 1,
             is_narrow(buffers), target),
        starts_(out_, "starts", buffers[0]),
        columns_(out_, "columns", buffers[1]),
        values_(out_, "values", buffers[2]),
        dense_(out_, "dense", buffers[3]),
        result_(out_, "out", buffers[4], ir::Passing::write_pointer),
        rows_(out_.number("rows", height_)),
        across_(width_ == 1 ? out_.index(1) : out_.number("width", width_)),
        group_(out_.as_index(out_.group_index())) {
    if (replicas_ == 1) return;
    // Neighbouring groups take the same rows for each replica, which are then in the cache.
    const Value count = out_.number("replicas", replicas_), replica = group_ % count;
    group_ = group_ / count;
    const auto start_in = [&](const char* name, const BufferRef& buffer) {
      return replica * out_.number(name, count_of(buffer.layout.shape) / replicas_);
    };
    if (buffers[2].layout.shape.rank() == 2) first_value_ = start_in("values_step", buffers[2]);
    if (buffers[3].layout.shape.rank() == 3) first_dense_ = start_in("dense_step", buffers[3]);
    first_result_ = start_in("out_step", buffers[4]);
  }

  void schedule(const Target& target, Plan& plan) {
    if (!target.has_groups()) on_host();
    else if (width_ == 1) by_chunks();
    else by_elements();
    out_.add_to(plan);
  }

 private:
  Number widened(const Number& part) const { return ir::convert(part, wide_); }
  Value start_of(Value row) { return out_.as_index(starts_.load(row).real); }
  static Value after(const std::optional<Value>& first, Value at) {
    return first ? *first + at : at;
  }
  Number value_at(Value entry) { return values_.load(after(first_value_, entry)); }
  Number dense_at(Value at) { return dense_.load(after(first_dense_, at)); }
  void store_result(Value at, const Number& sum) { result_.store(after(first_result_, at), sum); }
  Number term(Value entry, Value column) {
    return times(value_at(entry),
                 dense_at(out_.as_index(columns_.load(entry).real) * across_ + column));
  }

  void write_element(Value row, Value column) {
    const ir::NumberStore total("total", ir::zero_of(out_, wide_));
    out_.counted_loop(start_of(row), start_of(row + 1), 1, [&](Value entry) {
      total.assign(plus(total.read(), widened(term(entry, column))));
    });
    store_result(row * across_ + column, ir::convert(total.read(), type_));
  }

  void by_elements() {
    const Value item = group_ * group_items + out_.as_index(out_.item_index());
    out_.when(item < rows_ * across_, [&] { write_element(item / across_, item % across_); });
    out_.add_launch(replicas_ * divide_up(height_ * width_, group_items));
  }

  /// For a product with a vector. A group takes neighbouring rows, and all its items put terms in
  /// local memory, so that reads coalesce whatever the rows' lengths. Then `row_items` items sum
  /// each row.
  void by_chunks() {
    // More loads in flight hide latency, and take local memory. A row's items combine their sums by
    // shuffles, so they must fit the narrowest subgroup.
    constexpr std::int64_t max_row_items = 32;
    const int loads = size_of(type_) > 8 ? 4 : 8, chunk = loads * group_items;
    const int row_items = static_cast<int>(
        std::bit_ceil<std::uint64_t>(std::min(divide_up(mean_length_, loads), max_row_items)));
    const int group_rows = group_items / row_items;
    const ir::NumberStore terms(out_, "terms", type_, chunk);
    const ir::NumberStore total("total", ir::zero_of(out_, wide_));
    const Value item = out_.as_index(out_.item_index()), first = group_ * group_rows;
    const Value row = first + item / row_items;
    const Value begin = start_of(ir::minimum(row, rows_)),
                end = start_of(ir::minimum(row + 1, rows_));
    const Value last = start_of(ir::minimum(first + group_rows, rows_));
    out_.loop(start_of(first), last, chunk, [&](Value base) {
      std::vector<Number> loaded(loads);
      for (int load = 0; load < loads; ++load)
        loaded[load] = term(ir::minimum(base + item + load * group_items, last - 1), out_.index(0));
      for (int load = 0; load < loads; ++load) terms.store(item + load * group_items, loaded[load]);
      out_.barrier();
      const ir::NumberStore part("part", ir::zero_of(out_, type_));
      out_.loop(ir::maximum(begin - base, 0) + item % row_items, ir::minimum(end - base, chunk),
                row_items, [&](Value at) { part.assign(plus(part.read(), terms.load(at))); });
      total.assign(plus(total.read(), widened(part.read())));
      out_.barrier();
    });
    Number sum = ir::convert(total.read(), type_);
    for (int gap = 1; gap < row_items; gap *= 2) {
      std::vector<Value> parts = sum.parts();
      for (Value& part : parts) part = out_.shuffle(part, out_.item_index() ^ gap);
      sum = plus(sum, Number(type_, parts));
    }
    out_.when((row < rows_) & ir::equal(item % row_items, 0), [&] { store_result(row, sum); });
    out_.add_launch(replicas_ * divide_up(height_, group_rows));
  }

  void on_host() {
    // Wide rows are computed in vectors.
    constexpr std::int64_t min_vector_width = 8;
    const std::int64_t task_rows = rows_per_task(1, mean_length_ * width_);
    const Value block = out_.number("per_block", task_rows), first = group_ * block;
    const Value count = ir::minimum(block, rows_ - first), half = (count + 1) / 2;
    const auto write = [&](Value row) {
      if (width_ >= min_vector_width) write_row(row);
      else out_.loop(0, across_, 1, [&](Value column) { write_element(row, column); });
    };
    // Working on two halves at once keeps twice as many cache lines in flight.
    out_.loop(0, half, 1, [&](Value i) {
      write(first + i);
      out_.when(half + i < count, [&] { write(first + half + i); });
    });
    out_.add_launch(replicas_ * divide_up(height_, task_rows));
  }

  void write_row(Value row) {
    constexpr int lanes = 256;
    const ir::NumberStore totals(out_, "totals", wide_, lanes);
    out_.loop(0, across_, lanes, [&](Value left) {
      const Value count = ir::minimum(across_ - left, lanes);
      out_.lanes(count, lanes, [&](Value lane) { totals.store(lane, ir::zero_of(out_, wide_)); });
      out_.loop(start_of(row), start_of(row + 1), 1, [&](Value entry) {
        const Number value = value_at(entry);
        const Value from = out_.as_index(columns_.load(entry).real) * across_ + left;
        out_.lanes(count, lanes, [&](Value lane) {
          totals.store(lane, plus(totals.load(lane), widened(times(value, dense_at(from + lane)))));
        });
      });
      out_.lanes(count, lanes, [&](Value lane) {
        store_result(row * across_ + left + lane, ir::convert(totals.load(lane), type_));
      });
    });
  }

  Type type_;
  Type wide_ = kind_of(type_) >= Kind::floating ? wide_type(type_) : type_;  ///< of long sums
  std::int64_t replicas_, height_, width_;
  std::int64_t mean_length_;  ///< of a row
  StepWriter out_;
  ElementMemory starts_, columns_, values_, dense_, result_;
  Value rows_, across_;
  Value group_;  ///< among those of one replica
  /// Where this replica's elements start, in the arrays that are batched.
  std::optional<Value> first_value_, first_dense_, first_result_;
};

}  // namespace

void schedule_sparse_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan) {
  SparseProduct(buffers, target).schedule(target, plan);
}

}  // namespace weft::detail
