// Kernels that walk the rows of a sparse matrix, entry by entry. Only the diagonal's runs on a GPU.
#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "ops/sparse/kernels/row_walker.hpp"
#include "ops/sparse/merge.hpp"
#include "ops/sparse/pattern.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

}  // namespace

std::int64_t rows_per_task(std::int64_t height, std::int64_t terms) {
  constexpr std::int64_t task_terms = 1 << 14;
  return divide_up(task_terms, divide_up(std::max<std::int64_t>(terms, 1), height));
}

void schedule_entry_rows(const std::vector<BufferRef>& buffers, const Target& target, Plan& plan) {
  const std::int64_t height = length_of(buffers[0]) - 1;
  RowWalker out("rows", buffers[0].layout.type, height,
                rows_per_task(height, length_of(buffers[1])), target);
  const IndexMemory starts(out, "starts", buffers[0]), rows(out, "out", buffers[1], for_writing);
  out.for_rows([&](Value row) {
    out.for_entries(starts, row, [&](Value entry) { rows.store(entry, row); });
  });
  out.launch(plan);
}

void schedule_diagonal_entries(const std::vector<BufferRef>& buffers, const Target& target,
                               Plan& plan) {
  RowWalker out("diagonal", buffers[0].layout.type, length_of(buffers[2]),
                rows_per_task(length_of(buffers[0]) - 1, length_of(buffers[1])), target);
  const IndexMemory starts(out, "starts", buffers[0]), columns(out, "columns", buffers[1]);
  const IndexMemory entries(out, "out", buffers[2], for_writing);
  out.for_rows([&](Value row) {
    // Bisection narrows a long row down to a few entries, which are quicker to compare in turn.
    constexpr int few_entries = 16;
    const Value low = out.variable("low", starts[row]),
                high = out.variable("high", starts[row + 1]);
    out.while_true([&] { return out.read(high) - out.read(low) > few_entries; },
                   [&] {
                     const Value middle = (out.read(low) + out.read(high)) >> 1;
                     const Value is_past = columns[middle] > row;
                     out.assign(low, ir::select(is_past, out.read(low), middle));
                     out.assign(high, ir::select(is_past, middle, out.read(high)));
                   });
    const Value found = out.variable("found", out.index(-1));
    out.loop(out.read(low), out.read(high), 1, [&](Value entry) {
      const Value column = columns[entry];
      out.when(column >= row, [&] {
        out.assign(found, ir::select(ir::equal(column, row), entry, -1));
        out.jump(true);
      });
    });
    entries.store(row, out.read(found));
  });
  out.launch(plan);
}

// A counting sort, as one task.
void schedule_transposition(const std::vector<BufferRef>& buffers, bool lists_rows,
                            const Target& target, Plan& plan) {
  const std::int64_t height = lists_rows ? 1 : length_of(buffers[3]) - 1;
  RowWalker out("transpose", buffers[2].layout.type, height, height, target);
  const IndexMemory next(out, "new_starts", buffers[0], for_writing);
  const IndexMemory rows(out, "rows", buffers[1], for_writing);
  const ElementMemory moved(out, "out", buffers[2], for_writing), values(out, "values", buffers[5]);
  const IndexMemory starts(out, "starts", buffers[3]), columns(out, "columns", buffers[4]);
  const Value entries = out.number("entries", length_of(buffers[4]));
  const Value slots = out.number("slots", length_of(buffers[0]));
  // A column's slot is the next one, so that it has the next column's start once it is filled.
  out.loop(0, slots, 1, [&](Value slot) { next.store(slot, out.index(0)); });
  out.loop(0, entries, 1, [&](Value entry) {
    const Value slot = columns[entry] + 1;
    next.store(slot, next[slot] + 1);
  });
  const Value total = out.variable("total", out.index(0));
  out.loop(0, slots, 1, [&](Value slot) {
    const Value count = next[slot];
    next.store(slot, out.read(total));
    out.assign(total, out.read(total) + count);
  });
  const auto move = [&](Value row, Value entry) {
    const Value slot = columns[entry] + 1, at = next[slot];
    next.store(slot, at + 1);
    rows.store(at, row);
    moved.store(at, values.load(entry));
  };
  if (lists_rows) out.loop(0, entries, 1, [&](Value entry) { move(starts[entry], entry); });
  else
    out.for_rows(
        [&](Value row) { out.for_entries(starts, row, [&](Value entry) { move(row, entry); }); });
  out.launch(plan);
}

void schedule_row_merge(const std::vector<BufferRef>& buffers, std::int64_t block_rows,
                        bool subtracts, const Target& target, Plan& plan) {
  const std::int64_t height = length_of(buffers[0]) - 1;
  RowWalker out("merge", buffers[2].layout.type, height, block_rows, target);
  const IndexMemory lengths(out, "lengths", buffers[0], for_writing);
  const IndexMemory columns(out, "columns", buffers[1], for_writing);
  const ElementMemory values(out, "values", buffers[2], for_writing);
  struct MergedRow {
    IndexMemory starts, columns;
    ElementMemory values;
    bool is_negated;
    Value next = {};
  };
  const auto side_at = [&](std::size_t first, bool is_negated) {
    MergedRow side{{out, "starts", buffers[first]},
                   {out, "columns", buffers[first + 1]},
                   {out, "values", buffers[first + 2]},
                   is_negated};
    side.next = out.variable("next", side.starts[out.first]);
    return side;
  };
  const MergedRow a = side_at(3, false), b = side_at(6, subtracts);
  const Value at = out.variable("at", out.read(a.next) + out.read(b.next));
  const auto column_of = [&](const MergedRow& side) { return side.columns[out.read(side.next)]; };
  const auto take = [&](const MergedRow& side) {
    const Number value = side.values.load(out.read(side.next));
    out.advance(side.next);
    return side.is_negated ? ir::apply(Op::negative, std::array{value}) : value;
  };
  const auto put = [&](Value column, const Number& value) {
    columns.store(out.read(at), column);
    values.store(out.read(at), value);
    out.advance(at);
  };
  out.for_rows([&](Value row) {
    const Value begin = out.read(at), a_end = a.starts[row + 1], b_end = b.starts[row + 1];
    out.while_true([&] { return (out.read(a.next) < a_end) & (out.read(b.next) < b_end); },
                   [&] {
                     const Value left = column_of(a), right = column_of(b);
                     const auto put_both = [&] {
                       const Number first = take(a);
                       put(left, plus(first, take(b)));
                     };
                     out.when(ir::equal(left, right), put_both, [&] {
                       out.when(
                           left < right, [&] { put(left, take(a)); }, [&] { put(right, take(b)); });
                     });
                   });
    const auto put_rest = [&](const MergedRow& side, Value end) {
      out.loop(out.read(side.next), end, 1,
               [&](Value entry) { put(side.columns[entry], take(side)); });
    };
    put_rest(a, a_end);
    put_rest(b, b_end);
    lengths.store(row, out.read(at) - begin);
  });
  out.end_lengths(lengths);
  out.launch(plan);
}

void schedule_repeat_merge(const std::vector<BufferRef>& buffers, std::int64_t block_rows,
                           const Target& target, Plan& plan) {
  const Type type = buffers[2].layout.type;
  RowWalker out("merge_repeats", type, length_of(buffers[0]) - 1, block_rows, target);
  const IndexMemory lengths(out, "lengths", buffers[0], for_writing);
  const IndexMemory columns(out, "columns", buffers[1], for_writing),
      starts(out, "starts", buffers[3]);
  const ElementMemory values(out, "values", buffers[2], for_writing);
  const Value at = out.variable("at", starts[out.first]), next = out.variable("next", out.read(at));
  out.for_rows([&](Value row) {
    const Value begin = out.read(at), end = starts[row + 1];
    const auto has_more = [&] { return out.read(next) < end; };
    out.while_true(has_more, [&] {
      const Value column = columns[out.read(next)];
      const auto take = [&] {
        const Number value = values.load(out.read(next));
        out.advance(next);
        return value;
      };
      const auto repeats = [&] {
        return has_more() & ir::equal(columns[ir::minimum(out.read(next), end - 1)], column);
      };
      const ir::NumberStore value("value", take());
      out.when(repeats(), [&] {
        const Type wide = kind_of(type) >= Kind::floating ? wide_type(type) : type;
        const ir::NumberStore total("total", ir::convert(value.read(), wide));
        out.while_true(repeats,
                       [&] { total.assign(plus(total.read(), ir::convert(take(), wide))); });
        value.assign(ir::convert(total.read(), type));
      });
      columns.store(out.read(at), column);
      values.store(out.read(at), value.read());
      out.advance(at);
    });
    lengths.store(row, out.read(at) - begin);
  });
  out.end_lengths(lengths);
  out.launch(plan);
}

void schedule_row_packing(const std::vector<BufferRef>& buffers, std::int64_t block_rows,
                          const Target& target, Plan& plan) {
  RowWalker out("pack", buffers[1].layout.type, length_of(buffers[4]) - 1, block_rows, target);
  const IndexMemory starts(out, "starts", buffers[4]), blocks(out, "blocks", buffers[5]);
  const Value to = starts[out.first], count = starts[out.end] - to;
  const Value from = blocks[out.group_index()];
  for (const std::size_t part : {0, 1}) {
    const ElementMemory packed(out, "out", buffers[part], for_writing),
        loose(out, "in", buffers[part + 2]);
    out.lanes(count, 1, [&](Value i) { packed.store(to + i, loose.load(from + i)); });
  }
  out.launch(plan);
}

// A task takes some columns of the dense matrix, and adds their terms in the order of the rows.
void schedule_transposed_product(const std::vector<BufferRef>& buffers, const Target& target,
                                 Plan& plan) {
  constexpr int lanes = 32;
  const Type wide = buffers[4].layout.type;
  const std::int64_t width = buffers[4].layout.shape[1];
  StepWriter out(text("sparse_transposed_matmul_{}", ir::short_name(buffers[2].layout.type)), 1,
                 false, target);
  const IndexMemory starts(out, "starts", buffers[0]), columns(out, "columns", buffers[1]);
  const ElementMemory values(out, "values", buffers[2]), dense(out, "dense", buffers[3]);
  const ElementMemory sums(out, "out", buffers[4], for_writing);
  // A loop over a few columns is much faster if the compiler knows their number.
  const bool is_narrow = width <= lanes / 2;
  const Value across = is_narrow ? out.index(width) : out.number("width", width);
  const Value left = is_narrow ? out.index(0) : out.group_index() * lanes;
  const Value count = is_narrow ? across : ir::minimum(across - left, lanes);
  const ir::NumberStore factors(out, "factors", wide, lanes);
  const auto for_columns = [&](const ir::Builder::LoopBody& body) {
    if (width == 1) body(out.index(0));
    else out.lanes(count, lanes, body);
  };
  out.loop(0, out.number("sums", length_of(buffers[4])), 1, [&](Value row) {
    for_columns(
        [&](Value lane) { sums.store(row * across + left + lane, ir::zero_of(out, wide)); });
  });
  out.loop(0, out.number("rows", length_of(buffers[3])), 1, [&](Value row) {
    for_columns([&](Value lane) {
      factors.store(lane, ir::convert(dense.load(row * across + left + lane), wide));
    });
    out.loop(starts[row], starts[row + 1], 1, [&](Value entry) {
      const Number value = ir::convert(values.load(entry), wide);
      const Value first = columns[entry] * across + left;
      for_columns([&](Value lane) {
        sums.store(first + lane, plus(sums.load(first + lane), times(value, factors.load(lane))));
      });
    });
  });
  out.add_launch(divide_up(width, lanes));
  out.add_to(plan);
}

}  // namespace weft::detail
