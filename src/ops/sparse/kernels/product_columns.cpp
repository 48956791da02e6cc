// A CSR matrix times several columns, on a GPU. An item sums one element of the result, or one
// piece of it. A tile is one row.
#include <algorithm>

#include "ops/sparse/kernels/pieces.hpp"

namespace weft::detail {
namespace {

std::optional<Pieces> pieces_for_columns(const SparseProductTask& task, Plan& plan) {
  // Shorter pieces balance better, but leave more to add up. These fill the GPU about twice.
  constexpr std::int64_t min_spacing = 64, min_width = 8, waves = 2;
  const std::int64_t wanted = waves * group_items * task.target.parallel_groups;
  const std::int64_t spacing =
      std::max(min_spacing,
               task.entries / divide_up(wanted, task.replicas * std::max(task.width, min_width)));
  // A small matrix would lose more by the further launches than it could gain, and a very wide row
  // already has more groups than its pieces would.
  if (task.entries < task.target.parallel_groups ||
      task.max_length / spacing <= 2 * divide_up(task.width, group_items))
    return std::nullopt;
  return Pieces(task, 1, spacing, task.width, plan);
}

void sum_light_rows(const SparseProductTask& task, const std::optional<Pieces>& pieces,
                    Plan& plan) {
  SparseProductWriter out("matmul", task);
  const ir::Value at = out.group * group_items + out.as_index(out.item_index());
  const ir::Value row = out.divisor("across", task.width).divide(at),
                  column = at - row * out.across;
  out.when(row < out.rows, [&] {
    const PieceWriter::Span span{out.start_of(row), out.start_of(row + 1)};
    const auto write = [&] { out.store_result(at, out.sum_of(span, column)); };
    if (!pieces) return write();
    PieceWriter writer(out, *pieces, PieceWriter::Launch::tiles);
    out.when(!writer.is_heavy(span), write);
    writer.note_tile(row, span, column, out.across);
  });
  out.launch(divide_up(task.height * task.width, group_items), plan);
}

void sum_column_pieces(const SparseProductTask& task, const Pieces& pieces, Plan& plan) {
  SparseProductWriter out("pieces", task);
  PieceWriter writer(out, pieces, PieceWriter::Launch::pieces);
  const Divisor width = out.divisor("across", task.width);
  const ir::Value count = writer.list_markers() * out.across;
  out.loop(out.as_index(out.item_index()), count, group_items, [&](ir::Value at) {
    const ir::Value number = width.divide(at), column = at - number * out.across;
    writer.with_marker(number, [&](ir::Value marker, ir::Value row) {
      writer.store_sum(marker * out.across + column,
                       out.sum_of(writer.piece_at(marker, writer.entries_of(row)), column));
    });
  });
  out.launch(pieces.helpers, plan);
}

/// A group takes a heavy row. Its items share the pieces of `lanes` columns at a time.
void add_column_pieces(const SparseProductTask& task, const Pieces& pieces, Plan& plan) {
  const int lanes = power_below(2 * task.width - 1, 32), depth = group_items / lanes;
  SparseProductWriter out("add_pieces", task);
  PieceWriter writer(out, pieces, PieceWriter::Launch::totals);
  const ir::NumberStore parts(out, "parts", task.wide, group_items);
  const ir::Value item = out.as_index(out.item_index());
  writer.for_markers([&](ir::Value first, ir::Value row) {
    const ir::Value end = writer.last_marker(writer.entries_of(row)) + 1;
    out.loop(0, out.across, lanes, [&](ir::Value left) {
      const ir::Value column = ir::minimum(left + item % lanes, out.across - 1);
      const ir::NumberStore total("total", ir::zero_of(out, task.wide));
      out.counted_loop(first + item / lanes, end, depth, [&](ir::Value marker) {
        total.assign(plus(total.read(), out.widened(writer.sum_at(marker * out.across + column))));
      });
      parts.store(item, total.read());
      out.barrier();
      out.when((item < lanes) & (left + item < out.across), [&] {
        out.counted_loop(1, ir::minimum(end - first, depth), 1, [&](ir::Value i) {
          total.assign(plus(total.read(), parts.load(i * lanes + item)));
        });
        out.store_result(row * out.across + column, out.narrowed(total.read()));
      });
      out.barrier();
    });
  });
  out.launch(pieces.helpers, plan);
}

}  // namespace

void schedule_product_with_columns(const SparseProductTask& task, Plan& plan) {
  const std::optional<Pieces> pieces = pieces_for_columns(task, plan);
  sum_light_rows(task, pieces, plan);
  if (!pieces) return;
  sum_column_pieces(task, *pieces, plan);
  add_column_pieces(task, *pieces, plan);
}

}  // namespace weft::detail
