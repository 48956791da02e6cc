// A GPU's scan where neighbours in memory belong to different rows: an item walks along a piece of
// a row. The pieces depend on the shape alone.
#include "loops/gpu/scan_lines.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

void schedule_column_scan(const Nest& nest, const Target& target, Plan& plan) {
  const std::int64_t rows = nest.count(0, nest.kept);
  const int size = size_of(nest.write.type);
  // The terms that an item loads at once are of one row, or of several short ones.
  int loads = size <= 16 && nest.cost() <= 50 ? 8 : 1;
  if (size <= 4 && nest.cost() <= 8 && rows >= target.parallel_groups) loads = 16;
  const int batch = power_below(2 * nest.extents.back() - 1, loads);
  const int height = power_below(rows / target.parallel_groups, loads / batch);
  NestWriter out(nest, "scan_columns", group_items, target);
  Scanner scanner(nest, out);
  Pieces pieces(nest, out, scanner,
                piece_length(nest, rows, std::int64_t{group_items} * target.parallel_groups, 64),
                plan);

  const Value row_count = out.number("rows", rows);
  const std::int64_t blocks = divide_up(rows, height);
  const Value spacing = out.number("spacing", blocks);
  const auto sweep = [&](Value block) {
    std::vector<Value> own(height);
    for (int i = 0; i < height; ++i) own[i] = block + spacing * i;
    std::vector<Point> starts(height, out.zero());
    std::vector<RunningTotal> totals;
    totals.reserve(height);
    for (int i = 0; i < height; ++i) {
      const Value row = ir::select(own[i] < row_count, own[i], own[0]);
      out.unravel(row, 0, nest.kept, starts[i]);
      totals.emplace_back(Total{pieces.total_before(row), pieces.has_total_before()});
    }
    // Only the last piece, whose total nothing needs, ends within a batch.
    out.loop(pieces.begin(), pieces.end(), batch, [&](Value first) {
      std::vector<std::pair<Point, Number>> values;
      for (Point point : starts) {
        for (int i = 0; i < batch; ++i) {
          point.back() = ir::minimum(first + i, pieces.end() - 1);
          values.emplace_back(point, out.evaluate(nest.term, {point})[0]);
        }
      }
      for (int k = 0; k < height * batch; ++k) {
        const Value starts_row =
            k % batch == 0 ? ir::equal(first, 0) : out.constant(Type::b8, false);
        const auto [total, result] =
            scanner.step(totals[k / batch].read(), values[k].second, starts_row);
        totals[k / batch].assign(total);
        values[k].second = result;
      }
      out.when(pieces.is_last_launch(), [&] {
        for (int k = 0; k < height * batch; ++k) {
          out.locate_outputs(values[k].first);
          out.when((own[k / batch] < row_count) & (first + k % batch < pieces.end()),
                   [&] { out.write({values[k].first}, std::array{values[k].second}); });
        }
      });
    });
    // Rows that share an item are too short to be cut.
    out.when(!pieces.is_last_launch(), [&] { pieces.keep(own[0], totals[0].read().value); });
  };
  const bool groups_merge = size_of(scanner.type()) <= max_line_bytes;
  const ir::Builder::LoopBody merge = [&](Value row) { pieces.merge_row(row); };
  pieces.write(blocks, groups_merge ? nullptr : merge, sweep);
  out.add_to(plan);
  if (groups_merge)
    insert_scan_of_totals(nest, pieces.slot(), rows, pieces.count() - 1, target, plan);
}

}  // namespace weft::detail
