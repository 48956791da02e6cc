// Emits GpuColumnScan, for layouts in which neighbours in memory belong to different rows.
#include "loops/emitters.hpp"
#include "loops/scanner.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

void emit_kernels(const Nest& nest, const GpuColumnScan& schedule, const Target& target,
                  Plan& plan) {
  const std::int64_t rows = nest.row_count();
  const int unroll = schedule.unroll, height = schedule.rows_per_item;
  NestWriter out(nest, "scan_columns", group_items, target);
  Scanner scanner(out);
  SplitScan splits(out, scanner, schedule.split_length, plan);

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
      totals.emplace_back(Total{splits.total_before(row), splits.has_total_before()});
    }
    // Only the last part of a row can end within an iteration, and its total is never used.
    out.loop(splits.begin(), splits.end(), unroll, [&](Value first) {
      std::vector<std::pair<Point, Number>> values;
      for (Point point : starts) {
        for (int i = 0; i < unroll; ++i) {
          point.back() = ir::minimum(first + i, splits.end() - 1);
          values.emplace_back(point, out.evaluate(nest.main_output().value, {point})[0]);
        }
      }
      for (int k = 0; k < height * unroll; ++k) {
        const Value starts_row =
            k % unroll == 0 ? ir::equal(first, 0) : out.constant(Type::b8, false);
        const auto [total, result] =
            scanner.step(totals[k / unroll].read(), values[k].second, starts_row);
        totals[k / unroll].assign(total);
        values[k].second = result;
      }
      out.when(splits.is_last_launch(), [&] {
        for (int k = 0; k < height * unroll; ++k) {
          out.locate_outputs(values[k].first);
          out.when((own[k / unroll] < row_count) & (first + k % unroll < splits.end()),
                   [&] { out.write({values[k].first}, std::array{values[k].second}); });
        }
      });
    });
    // An item with several rows has no first launch, as those rows are not split.
    out.when(!splits.is_last_launch(), [&] { splits.keep(own[0], totals[0].read().value); });
  };
  splits.write(
      blocks, [&](Value row) { splits.merge_row(row); }, sweep);
  out.add_to(plan);
}

}  // namespace weft::detail
