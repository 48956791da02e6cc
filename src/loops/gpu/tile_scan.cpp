// Scans for GPUs, of any layout.
//
// A group reads a box into local memory, scans the parts of rows that it holds, writes it, and goes
// on to the next box along the rows. Too few rows to fill the device are cut into pieces: one
// launch finds their totals, a second scans those, and a third writes. No order depends on timing.
#include <algorithm>

#include "loops/gpu/local_tiles.hpp"
#include "loops/gpu/scan_lines.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// The points of a box for each item. Its tile shares local memory with three totals for each item.
int max_steps(const Nest& nest, const Target& target) {
  const int size = size_of(nest.write.type);
  const int total_size = size_of(nest.program[nest.scan->operation].type);
  const std::int64_t room = target.group_local_bytes() - 3 * group_items * total_size;
  return static_cast<int>(std::min<std::int64_t>(64, room / Tile::capacity(group_items)) / size);
}

class BoxScan {
 public:
  BoxScan(const Nest& nest, const Target& target)
      : nest_(nest),
        target_(target),
        along_(nest.rank() - 1),
        routes_{route_of(nest, nest.write, nest.rank()),
                route_of(nest, nest.main_read(), nest.rank())},
        steps_(std::min(steps_for(nest, 128, 16), max_steps(nest, target))),
        box_(choose_box()),
        lines_(count_of(box_) / box_[along_]),
        out_(nest, "scan_boxes", group_items, target),
        scanner_(nest, out_),
        blocks_(out_, box_, across(box_order(box_, nest.extents, routes_))),
        turns_(out_, box_, {along_}) {}

  void schedule(Plan& plan) {
    out_.set_resident_groups(resident_boxes);
    // Cutting costs a second pass, so rows stay whole if they keep most of the device busy.
    const bool stays_whole = 6 * blocks_.count() >= target_.parallel_groups;
    const std::int64_t wanted = stays_whole ? 1 : 4L * target_.parallel_groups / blocks_.count();
    const std::int64_t piece =
        std::max(divide_up(turns_.count(), wanted), divide_up(shortest_piece, box_[along_]));
    const std::int64_t pieces = divide_up(turns_.count(), piece);
    const std::int64_t rows = blocks_.count() * lines_;
    // In one piece the kernel never touches them, and any address will do.
    const Slot totals = pieces > 1
                            ? plan.add_temporary((pieces - 1) * rows * size_of(scanner_.type()))
                            : nest_.write.slot;

    const Value writes = out_.number("writes", 0, Type::i32);
    write_kernel(PieceTotals(out_, scanner_.type(), totals, rows), out_.number("piece", piece),
                 writes > 0);
    if (pieces > 1) out_.add_launch(blocks_.count() * (pieces - 1));
    out_.set(writes, 1);
    out_.add_launch(blocks_.count() * pieces);
    out_.add_to(plan);
    insert_scan_of_totals(nest_, totals, rows, pieces - 1, target_, plan);
  }

 private:
  static constexpr int shortest_piece = 256;

  Axes across(const Axes& loops) const { return Front(box_, loops, 1).part(0, along_).order; }

  void write_kernel(const PieceTotals& totals, Value piece_length, Value writes) {
    const Value group = out_.as_index(out_.group_index());
    const Divisor block_count = out_.divisor("blocks", blocks_.count());
    const Value piece = out_.named("piece", block_count.divide(group));
    const Value block = group - piece * block_count.value;
    const Value first_row = block * out_.number("lines", lines_);
    Corner corner(out_);
    blocks_.locate(block, corner);

    // In the tile each line is dense.
    const Axes kept = across(routes_[0].loops);
    Axes layout{along_};
    layout.append(kept.data(), kept.size());
    const std::array fronts{Front(box_, routes_[0].loops, group_items),
                            Front(box_, routes_[1].loops, group_items),
                            Front(box_, kept, group_items)};
    const Tile tile(out_, nest_.write.type, box_, layout, fronts, steps_ * group_items);
    const Sweep writing(out_, box_, fronts[0]), reading(out_, box_, fronts[1]);
    const Grid starts(out_, box_, kept);
    const Lines lines(out_, scanner_, lines_, box_[along_]);
    const ir::NumberStore carried(out_, "carried", scanner_.type(), group_items);

    const Value begin = piece * piece_length;
    const Value end = ir::minimum(begin + piece_length, out_.number("turns", turns_.count()));
    const auto take_turn = [&](Value turn) {
      turns_.locate(turn, corner);
      reading.visit(corner,
                    [&](const std::vector<Visit>& visits) { tile.fill(nest_.term, visits); });
      const RunningTotal before(scanner_.nothing());
      out_.when(lines.starts_line() & (turn > begin),
                [&] { before.assign(carried.load(lines.line())); });
      out_.when(lines.starts_line() & ir::equal(turn, begin) & writes & (piece > 0),
                [&] { before.assign(totals.load(piece - 1, first_row + lines.line())); });
      out_.barrier();

      const Value slid = corner.slid[along_];
      const auto walk = [&](Value line, Value from, Value to, const Total& earlier, bool keeps) {
        Point start = out_.zero();
        starts.locate(line, start);
        return scanner_.walk(tile.elements(), tile.place(start) + slid + from, to - from, earlier,
                             ir::equal(turn + from, 0), keeps);
      };
      const auto keep = [&](Value line, const Number& total) {
        out_.when(turn + 1 < end, [&] { carried.store(line, total); });
        out_.when(ir::equal(turn + 1, end) & !writes,
                  [&] { totals.store(piece, first_row + line, total); });
      };
      lines.scan(out_.number("edge", box_[along_]) - slid, before, writes, walk, keep);
      out_.barrier();

      out_.when(writes, [&] {
        writing.visit(corner, [&](const std::vector<Visit>& visits) {
          out_.locate_outputs(visits[0].point);
          for (const Visit& visit : visits) {
            const std::array result{tile.load(visit)};
            out_.when(visit.counts, [&] { out_.write({visit.point}, result); });
          }
        });
      });
    };
    // A compiler keeps a loop's many offsets in registers.
    if (turns_.count() == 1) return take_turn(out_.index(0));

    out_.loop(begin, end, 1, [&](Value turn) {
      take_turn(turn);
      out_.barrier();
    });
  }

  /// Few rows go in narrow boxes, so that there are enough groups.
  Shape choose_box() const {
    const bool crosses_rows = routes_[0].loops[0] != routes_[1].loops[0] &&
                              routes_[0].loops[0] != along_ && routes_[1].loops[0] != along_;
    const std::int64_t max_lines =
        std::max<std::int64_t>(crosses_rows ? group_items : std::max(128 / routes_[0].bytes, 16),
                               2 * nest_.count(0, nest_.kept) / target_.parallel_groups);
    Shape box = unit_box(nest_);
    box[along_] = even_edge(nest_.extents[along_], steps_);
    return grown(box, nest_.extents, routes_, [&](const Shape& it) {
      const std::int64_t lines = count_of(it) / it[along_];
      const auto has_steps = [&](const Route& route) {
        return Front(it, route.loops, group_items).step_count(it) <= steps_;
      };
      return lines <= max_lines && (it[along_] == nest_.extents[along_] || lines <= group_items) &&
             std::ranges::all_of(routes_, has_steps);
    });
  }

  const Nest& nest_;
  const Target& target_;
  int along_;
  std::array<Route, 2> routes_;  ///< of the write and the read
  int steps_;
  Shape box_;
  std::int64_t lines_;  ///< the parts of rows in a box
  NestWriter out_;
  Scanner scanner_;
  Boxes blocks_;  ///< across the rows
  Boxes turns_;   ///< along them
};

bool needs_boxes(const Nest& nest, const Target& target) {
  constexpr std::int64_t short_row = 128, line_bytes = 128;
  const Route write = route_of(nest, nest.write, nest.rank());
  if (crosses(route_of(nest, nest.main_read(), nest.rank()), write, nest.extents)) return true;
  if (write.loops[0] >= nest.kept) return nest.extents.back() <= short_row;
  if (nest.extents[write.loops[0]] * write.bytes < line_bytes) return true;
  // An item can walk each row alone. But with a middling number of rows it would have to cut them,
  // where boxes keep the device busy with whole ones.
  const std::int64_t rows = nest.count(0, nest.kept);
  return rows < std::int64_t{group_items} * target.parallel_groups &&
         2 * rows * write.bytes >= line_bytes * target.parallel_groups;
}

}  // namespace

bool schedule_box_scan(const Nest& nest, const Target& target, Plan& plan) {
  if (!fills_device(nest, target) || size_of(nest.write.type) > max_line_bytes ||
      max_steps(nest, target) < 1 || !needs_boxes(nest, target))
    return false;
  BoxScan(nest, target).schedule(plan);
  return true;
}

}  // namespace weft::detail
