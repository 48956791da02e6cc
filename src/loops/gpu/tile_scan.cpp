// Emits GpuTiledScan, which suits any layout.
//
// A group reads a tile into local memory, scans its lines (the parts of rows that it holds), writes
// it, and steps to the next tile along the rows. Split rows take three launches: one totals each
// part, one scans those totals, and one writes the results.
#include "loops/emitters.hpp"
#include "loops/gpu/local_tiles.hpp"
#include "loops/gpu/scan_lines.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

class TiledScanEmitter {
 public:
  TiledScanEmitter(const Nest& nest, const Tiling& tiling, const Target& target)
      : nest_(nest),
        tiling_(tiling),
        tile_(tiling.tile),
        along_(nest.rank() - 1),
        lines_(count_of(tile_) / tile_[along_]),
        out_(nest, "scan_tiles", group_items, target),
        scanner_(out_),
        blocks_(out_, tile_, tiling.grid_order),
        iterations_(out_, tile_, {along_}) {}

  void emit(std::int64_t tiles_per_split, const Target& target, Plan& plan) {
    out_.set_resident_groups(resident_tiles);
    const std::int64_t splits = divide_up(iterations_.count(), tiles_per_split);
    const std::int64_t rows = blocks_.count() * lines_;
    const Slot totals = SplitTotals::add_to(plan, nest_, (splits - 1) * rows);

    const Value writes = out_.number("writes", 0, Type::i32);
    write_kernel(SplitTotals(out_, scanner_.type(), totals, rows),
                 out_.number("piece", tiles_per_split), writes > 0);
    if (splits > 1) out_.add_launch(blocks_.count() * (splits - 1));
    out_.set(writes, 1);
    out_.add_launch(blocks_.count() * splits);
    out_.add_to(plan);
    insert_scan_of_totals(nest_, totals, rows, splits - 1, target, plan);
  }

 private:
  void write_kernel(const SplitTotals& totals, Value split_length, Value writes) {
    const Value group = out_.as_index(out_.group_index());
    const Divisor block_count = out_.divisor("blocks", blocks_.count());
    const Value split = out_.named("piece", block_count.divide(group));
    const Value block = group - split * block_count.value;
    const Value first_row = block * out_.number("lines", lines_);
    TileOrigin origin(out_);
    blocks_.locate(block, origin);

    // In local memory each line is contiguous.
    const ThreadLayout written(tile_, AccessOrder(nest_, nest_.main_write()).loops, group_items);
    const Axes kept = written.part(0, along_).order;
    Axes order{along_};
    order.append(kept.data(), kept.size());
    const std::array layouts{
        written, ThreadLayout(tile_, AccessOrder(nest_, nest_.main_read()).loops, group_items),
        ThreadLayout(tile_, kept, group_items)};
    const LocalTile local(out_, nest_.main_write().type, tiling_, order, layouts);
    const TileWalk writing(out_, tile_, layouts[0]), reading(out_, tile_, layouts[1]);
    const IndexGrid starts(out_, tile_, kept);
    const LineScan lines(out_, scanner_, lines_, tile_[along_]);
    const ir::NumberStore carried(out_, "carried", scanner_.type(), group_items);

    const Value begin = split * split_length;
    const Value end = ir::minimum(begin + split_length, out_.number("turns", iterations_.count()));
    const auto scan_tile = [&](Value iteration) {
      iterations_.locate(iteration, origin);
      reading.visit(
          origin, [&](const TilePoints& points) { local.fill(nest_.main_output().value, points); });
      const RunningTotal before(scanner_.nothing());
      out_.when(lines.starts_line() & (iteration > begin),
                [&] { before.assign(carried.load(lines.line())); });
      out_.when(lines.starts_line() & ir::equal(iteration, begin) & writes & (split > 0),
                [&] { before.assign(totals.load(split - 1, first_row + lines.line())); });
      out_.barrier();

      const Value overlap = origin.overlap[along_];
      const auto walk = [&](Value line, Value from, Value to, const Total& earlier, bool stores) {
        Point start = out_.zero();
        starts.locate(line, start);
        return scanner_.walk(local.elements(), local.place(start) + overlap + from, to - from,
                             earlier, ir::equal(iteration + from, 0), stores);
      };
      const auto keep = [&](Value line, const Number& total) {
        out_.when(iteration + 1 < end, [&] { carried.store(line, total); });
        out_.when(ir::equal(iteration + 1, end) & !writes,
                  [&] { totals.store(split, first_row + line, total); });
      };
      lines.scan(out_.number("edge", tile_[along_]) - overlap, before, writes, walk, keep);
      out_.barrier();

      out_.when(writes, [&] {
        writing.visit(origin, [&](const TilePoints& points) {
          out_.locate_outputs(points[0].point);
          for (const TilePoint& visit : points) {
            const std::array result{local.load(visit)};
            out_.when(visit.is_owner, [&] { out_.write({visit.point}, result); });
          }
        });
      });
    };
    // A single tile gets no loop, from which the compiler would hoist many offsets to registers.
    if (iterations_.count() == 1) return scan_tile(out_.index(0));

    out_.loop(begin, end, 1, [&](Value iteration) {
      scan_tile(iteration);
      out_.barrier();
    });
  }

  const Nest& nest_;
  const Tiling& tiling_;
  const Shape& tile_;
  int along_;           ///< the scanned loop
  std::int64_t lines_;  ///< in a tile
  NestWriter out_;
  Scanner scanner_;
  TileGrid blocks_;      ///< across the rows
  TileGrid iterations_;  ///< along them
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuTiledScan& schedule, const Target& target,
                  Plan& plan) {
  TiledScanEmitter(nest, schedule.tiling, target).emit(schedule.tiles_per_split, target, plan);
}

}  // namespace weft::detail
