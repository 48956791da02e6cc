// Emits scans for the CPU.
#include "loops/emitters.hpp"
#include "loops/scanner.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// Each vector lane keeps the total of one row.
void scan_by_columns(const Nest& nest, const CpuScan& schedule, const Target& target, Plan& plan) {
  const int loop = nest.kept - 1, lanes = schedule.lanes;
  const std::int64_t blocks = nest.count(0, loop) * divide_up(nest.extents[loop], lanes);
  NestWriter out(nest, "scan_columns", 1, target);
  Scanner scanner(out);
  SplitScan splits(out, scanner, schedule.split_length, plan);

  const Value across = (out.extent(loop) + (lanes - 1)) / lanes;
  const auto left_of = [&](Value block) { return block % across * lanes; };
  const auto count_of = [&](Value block) {
    return ir::minimum(out.extent(loop) - left_of(block), lanes);
  };
  const auto for_each_row = [&](Value block, const std::function<void(Value, Value)>& visit) {
    out.loop(0, count_of(block), 1, [&](Value lane) {
      visit(lane, block / across * out.extent(loop) + left_of(block) + lane);
    });
  };
  const auto merge = [&](Value block) {
    for_each_row(block, [&](Value /*lane*/, Value row) { splits.merge_row(row); });
  };
  splits.write(blocks, merge, [&](Value block) {
    const ir::NumberStore totals(out, "totals", scanner.type(), lanes);
    for_each_row(block,
                 [&](Value lane, Value row) { totals.store(lane, splits.total_before(row)); });
    Run run{out.origin()};
    out.unravel(block / across, 0, loop, run.first);
    const Value left = left_of(block);
    const auto sweep = [&](bool writes) {
      out.loop(splits.begin(), splits.end(), 1, [&](Value position) {
        const Value exists = splits.has_total_before() | (position > splits.begin());
        const Value starts_row = ir::equal(position, 0);
        out.lanes(count_of(block), lanes, [&](Value lane) {
          run.first[loop] = left + lane;
          run.first.back() = position;
          const Number term = out.evaluate(nest.main_output().value, run)[0];
          const auto [total, result] = scanner.step({totals.load(lane), exists}, term, starts_row);
          totals.store(lane, total);
          if (writes) out.write(run, {&result, 1});
        });
      });
    };
    out.when(
        splits.is_last_launch(), [&] { sweep(true); },
        [&] {
          sweep(false);
          for_each_row(block, [&](Value lane, Value row) { splits.keep(row, totals.load(lane)); });
        });
  });
  out.add_to(plan);
}

/// Absorbs the terms `[2, end)`; if it `stores`, the running totals overwrite them. Each batch of
/// `unroll` terms is first scanned by itself, which shortens the chain of dependent operations.
void absorb_in_batches(NestWriter& out, Scanner& scanner, const ir::NumberStore& terms, Value end,
                       const RunningTotal& total, int unroll, bool stores) {
  const auto absorb = [&](Value first, int count) {
    const Number before = total.read().value;
    Number own;
    for (int i = 0; i < count; ++i) {
      own = i == 0 ? terms.load(first) : scanner.combine(own, terms.load(first + i));
      if (stores) terms.store(first + i, scanner.combine(before, own));
    }
    total.assign(scanner.combine(before, own));
  };
  const Value whole = end - (end - 2) % unroll;
  out.loop(2, whole, unroll, [&](Value first) { absorb(first, unroll); });
  if (unroll > 1) out.loop(whole, end, 1, [&](Value first) { absorb(first, 1); });
}

/// Vector lanes compute the terms and store the results. A serial scan of a buffer lies between.
void scan_by_rows(const Nest& nest, const CpuScan& schedule, const Target& target, Plan& plan) {
  const int lanes = schedule.lanes, unroll = schedule.unroll;
  const std::int64_t rows = nest.row_count(), height = schedule.rows_per_task;
  const std::int64_t blocks = divide_up(rows, height);
  NestWriter out(nest, "scan_rows", 1, target);
  Scanner scanner(out);
  SplitScan splits(out, scanner, schedule.split_length, plan);

  const Value per_block = out.number("height", height);
  const Value row_count = out.number("rows", rows);
  const auto for_each_row = [&](Value block, const ir::Builder::LoopBody& visit) {
    out.loop(block * per_block, ir::minimum((block + 1) * per_block, row_count), 1, visit);
  };
  const ir::NumberStore totals(out, "totals", scanner.type(), lanes + 1);
  const auto sweep_row = [&](Value row) {
    Run run{out.origin()};
    out.unravel(row, 0, nest.kept, run.first);
    const RunningTotal total({splits.total_before(row), splits.has_total_before()});
    out.loop(splits.begin(), splits.end(), lanes, [&](Value first) {
      const Value count = ir::minimum(splits.end() - first, lanes);
      out.lanes(count, lanes, [&](Value lane) {
        run.first.back() = first + lane;
        totals.store(lane + 1,
                     out.as(scanner.type(), out.evaluate(nest.main_output().value, run)[0]));
      });
      const auto [after, result] =
          scanner.step(total.read(), totals.load(out.index(1)), ir::equal(first, 0));
      totals.store(out.index(0), out.as(scanner.type(), result));
      totals.store(out.index(1), after);
      total.assign(after);
      const auto write = [&] {
        absorb_in_batches(out, scanner, totals, count + 1, total, unroll, true);
        out.lanes(count, lanes, [&](Value lane) {
          run.first.back() = first + lane;
          out.write(run,
                    std::array{out.as(nest.main_write().type,
                                      totals.load(lane + (nest.scan.value().exclusive ? 0 : 1)))});
        });
      };
      out.when(splits.is_last_launch(), write,
               [&] { absorb_in_batches(out, scanner, totals, count + 1, total, unroll, false); });
    });
    out.when(!splits.is_last_launch(), [&] { splits.keep(row, total.read().value); });
  };
  splits.write(
      blocks, [&](Value block) { for_each_row(block, [&](Value row) { splits.merge_row(row); }); },
      [&](Value block) { for_each_row(block, sweep_row); });
  out.add_to(plan);
}

}  // namespace

void emit_kernels(const Nest& nest, const CpuScan& schedule, const Target& target, Plan& plan) {
  (schedule.by_columns ? scan_by_columns : scan_by_rows)(nest, schedule, target, plan);
}

}  // namespace weft::detail
