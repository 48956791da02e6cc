// Scans for the CPU: a lane, or a whole task, walks along a piece of a row. The pieces depend on
// the shape alone.
#include <algorithm>

#include "loops/scanner.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// Each vector lane keeps the total of one row.
void scan_host_columns(const Nest& nest, const Target& target, Plan& plan) {
  const int loop = nest.kept - 1;
  const int lanes = host_lanes_with_array(nest);
  const std::int64_t width = std::min<std::int64_t>(nest.extents[loop], lanes);
  const std::int64_t blocks = nest.count(0, loop) * divide_up(nest.extents[loop], lanes);
  NestWriter out(nest, "scan_columns", 1, target);
  Scanner scanner(nest, out);
  Pieces pieces(nest, out, scanner,
                piece_length(nest, blocks, target.parallel_groups / 2,
                             divide_up(host_task_points(nest), width)),
                plan);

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
    for_each_row(block, [&](Value /*lane*/, Value row) { pieces.merge_row(row); });
  };
  pieces.write(blocks, merge, [&](Value block) {
    const ir::NumberStore totals(out, "totals", scanner.type(), lanes);
    for_each_row(block,
                 [&](Value lane, Value row) { totals.store(lane, pieces.total_before(row)); });
    Run run{out.origin()};
    out.unravel(block / across, 0, loop, run.first);
    const Value left = left_of(block);
    const auto sweep = [&](bool writes) {
      out.loop(pieces.begin(), pieces.end(), 1, [&](Value position) {
        const Value exists = pieces.has_total_before() | (position > pieces.begin());
        const Value starts_row = ir::equal(position, 0);
        out.lanes(count_of(block), lanes, [&](Value lane) {
          run.first[loop] = left + lane;
          run.first.back() = position;
          const Number term = out.evaluate(nest.term, run)[0];
          const auto [total, result] = scanner.step({totals.load(lane), exists}, term, starts_row);
          totals.store(lane, total);
          if (writes) out.write(run, {&result, 1});
        });
      });
    };
    out.when(
        pieces.is_last_launch(), [&] { sweep(true); },
        [&] {
          sweep(false);
          for_each_row(block, [&](Value lane, Value row) { pieces.keep(row, totals.load(lane)); });
        });
  });
  out.add_to(plan);
}

/// Takes in the terms from 2 up to `end`; if it `keeps`, the totals take their places. A batch is
/// scanned by itself first, so the processor waits for the total once a batch.
void take_in_batches(NestWriter& out, Scanner& scanner, const ir::NumberStore& terms, Value end,
                     const RunningTotal& total, int batch, bool keeps) {
  const auto take_in = [&](Value first, int count) {
    const Number before = total.read().value;
    Number own;
    for (int i = 0; i < count; ++i) {
      own = i == 0 ? terms.load(first) : scanner.combine(own, terms.load(first + i));
      if (keeps) terms.store(first + i, scanner.combine(before, own));
    }
    total.assign(scanner.combine(before, own));
  };
  const Value whole = end - (end - 2) % batch;
  out.loop(2, whole, batch, [&](Value first) { take_in(first, batch); });
  if (batch > 1) out.loop(whole, end, 1, [&](Value first) { take_in(first, 1); });
}

/// The terms are computed in vector lanes, and then taken in one after another.
void scan_host_rows(const Nest& nest, const Target& target, Plan& plan) {
  const int lanes = host_lanes_with_array(nest);
  const std::int64_t rows = nest.count(0, nest.kept);
  const std::int64_t height = divide_up(host_task_points(nest) / 4, nest.extents.back());
  const std::int64_t blocks = divide_up(rows, height);
  NestWriter out(nest, "scan_rows", 1, target);
  Scanner scanner(nest, out);
  Pieces pieces(nest, out, scanner,
                piece_length(nest, blocks, target.parallel_groups / 2, host_task_points(nest)),
                plan);

  // A row that is not cut keeps the plain order.
  const int batch =
      pieces.count() > 1 && size_of(scanner.type()) <= 16 && nest.cost() <= 50 ? 4 : 1;
  const Value per_block = out.number("height", height);
  const Value row_count = out.number("rows", rows);
  const auto for_each_row = [&](Value block, const ir::Builder::LoopBody& visit) {
    out.loop(block * per_block, ir::minimum((block + 1) * per_block, row_count), 1, visit);
  };
  const ir::NumberStore totals(out, "totals", scanner.type(), lanes + 1);
  const auto sweep_row = [&](Value row) {
    Run run{out.origin()};
    out.unravel(row, 0, nest.kept, run.first);
    const RunningTotal total({pieces.total_before(row), pieces.has_total_before()});
    out.loop(pieces.begin(), pieces.end(), lanes, [&](Value first) {
      const Value count = ir::minimum(pieces.end() - first, lanes);
      out.lanes(count, lanes, [&](Value lane) {
        run.first.back() = first + lane;
        totals.store(lane + 1, as(scanner.type(), out.evaluate(nest.term, run)[0]));
      });
      const auto [after, result] =
          scanner.step(total.read(), totals.load(out.index(1)), ir::equal(first, 0));
      totals.store(out.index(0), as(scanner.type(), result));
      totals.store(out.index(1), after);
      total.assign(after);
      const auto write = [&] {
        take_in_batches(out, scanner, totals, count + 1, total, batch, true);
        out.lanes(count, lanes, [&](Value lane) {
          run.first.back() = first + lane;
          out.write(run, std::array{as(nest.write.type,
                                       totals.load(lane + (nest.scan.value().exclusive ? 0 : 1)))});
        });
      };
      out.when(pieces.is_last_launch(), write,
               [&] { take_in_batches(out, scanner, totals, count + 1, total, batch, false); });
    });
    out.when(!pieces.is_last_launch(), [&] { pieces.keep(row, total.read().value); });
  };
  pieces.write(
      blocks, [&](Value block) { for_each_row(block, [&](Value row) { pieces.merge_row(row); }); },
      [&](Value block) { for_each_row(block, sweep_row); });
  out.add_to(plan);
}

}  // namespace

void schedule_host_scan(const Nest& nest, const Target& target, Plan& plan) {
  const bool runs_across = nest.fastest_loop(nest.write).value_or(nest.kept) < nest.kept &&
                           nest.extents[nest.kept - 1] >= 4;
  (runs_across ? scan_host_columns : scan_host_rows)(nest, target, plan);
}

}  // namespace weft::detail
