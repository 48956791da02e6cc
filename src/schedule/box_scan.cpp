// Scans for GPUs, of any layout.
//
// A group reads a box into local memory, scans the parts of rows that it holds, writes it, and goes
// on to the next box along the rows. Too few rows to fill the device are cut into pieces: one
// launch finds their totals, a second scans those, and a third writes. No order depends on timing.
#include <algorithm>
#include <bit>

#include "base/settings.hpp"
#include "schedule/box_writer.hpp"
#include "schedule/scanner.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// Scans `count` lines with the items of a group. Where there are fewer lines than items, each is
/// cut into segments.
class Lines {
 public:
  /// Goes through the positions `[begin, end)` of a line, and gives the new total.
  using Walk = std::function<Number(Value line, Value begin, Value end, const Total&, bool writes)>;

  Lines(NestWriter& out, Scanner& scanner, std::int64_t count, std::int64_t length)
      : out_(out), scanner_(scanner), sums_(out, "sums", scanner.type(), 2L * group_items) {
    // An odd length puts neighbouring segments in different banks.
    const std::int64_t part = divide_up(length, std::max<std::int64_t>(group_items / count, 1)) | 1;
    const std::int64_t segments = divide_up(length, part);
    const Divisor lines = out.divisor("lines", count);
    count_ = lines.value;
    segment_ = out.named("segment", lines.divide(item_));
    part_ = out.number("part", part);
    last_ = out.number("last_segment", segments - 1);
    levels_ = out.number("levels",
                         std::bit_width(static_cast<std::uint64_t>(std::max(segments - 2, 0L))));
  }

  Value line() const { return item_ - segment_ * count_; }
  Value starts_line() const { return ir::equal(segment_, 0); }

  /// `before` counts for the items that start a line. Unless it `writes`, it only calls `keep` with
  /// the total of each whole line. Beyond `length` lies rubbish, on which no result depends.
  void scan(Value length, const RunningTotal& before, Value writes, const Walk& walk,
            const std::function<void(Value, const Number&)>& keep) const {
    const Value begin = segment_ * part_;
    const Value end = ir::minimum(begin + part_, length);
    out_.when(last_ > 0, [&] {
      out_.when((segment_ < last_) & (begin < end),
                [&] { sums_.store(item_, walk(line(), begin, end, before.read(), false)); });
      out_.barrier();
      out_.loop(0, levels_, 1, [&](Value level) {
        const Value from = (level & 1) * group_items + item_;
        const Value distance = 1 << level;
        const Value reaches = segment_ >= distance;
        const Number earlier = sums_.load(from - ir::select(reaches, distance * count_, 0));
        sums_.store(from ^ group_items, scanner_.extended({earlier, reaches}, sums_.load(from)));
        out_.barrier();
      });
      out_.when(segment_ > 0,
                [&] { before.assign(sums_.load((levels_ & 1) * group_items + item_ - count_)); });
    });
    out_.when((segment_ <= last_) & (begin < end) & (writes | ir::equal(segment_, last_)), [&] {
      out_.loop(line(), count_, group_items, [&](Value own) {
        const Number total = walk(own, begin, end, before.read(), true);
        out_.when(ir::equal(segment_, last_), [&] { keep(own, total); });
      });
    });
  }

 private:
  NestWriter& out_;
  Scanner& scanner_;
  ir::NumberStore sums_;  ///< of segments, in two halves that take turns
  Value item_ = out_.as_index(out_.item_index());
  Value count_, segment_, part_, last_, levels_;
};

class BoxScan {
 public:
  BoxScan(const Nest& nest, const Target& target)
      : nest_(nest),
        target_(target),
        along_(nest.rank() - 1),
        routes_{route_of(nest, nest.write, nest.rank()),
                route_of(nest, nest.main_read(), nest.rank())},
        steps_(std::min(steps_for(nest, 128),
                        integer_setting("X_SCAN", 1, 256).value_or(64) / size_of(nest.write.type))),
        box_(choose_box()),
        lines_(count_of(box_) / box_[along_]) {}

  void schedule(Plan& plan) {
    NestWriter out(nest_, "scan_boxes", group_items, target_);
    Scanner scanner(nest_, out);
    const auto across = [&](const Axes& loops) {
      Axes kept;
      for (const std::int64_t loop : loops) {
        if (loop != along_) kept.push_back(loop);
      }
      return kept;
    };
    const Boxes blocks(out, box_, nest_.extents, across(box_order(box_, nest_.extents, routes_)));
    const std::int64_t turns = divide_up(nest_.extents[along_], box_[along_]);
    const std::int64_t wanted =
        integer_setting("X_WHOLE", 1, 256).value_or(6) * blocks.count() >= target_.parallel_groups
            ? 1
            : 2L * target_.parallel_groups / blocks.count();
    const std::int64_t piece_length = std::max(divide_up(turns, wanted) * box_[along_],
                                               divide_up(128, box_[along_]) * box_[along_]);
    const std::int64_t pieces = divide_up(nest_.extents[along_], piece_length);
    const std::int64_t rows = blocks.count() * lines_;
    // In one piece the kernel never touches them, and any address will do.
    const Slot slot = pieces > 1 ? plan.add_temporary((pieces - 1) * rows * size_of(scanner.type()))
                                 : nest_.write.slot;
    const PieceTotals totals(out, scanner.type(), slot, rows);

    const Value group = out.as_index(out.group_index());
    const Divisor block_count = out.divisor("blocks", blocks.count());
    const Value piece = out.named("piece", block_count.divide(group));
    const Value block = group - piece * block_count.value;
    Point corner = out.zero();
    blocks.locate(block, corner);
    const Value first_row = block * out.number("lines", lines_);
    const Value launch = out.number("writes", 0, Type::i32);
    const Value writes = launch > 0;

    const Axes kept = across(routes_[0].loops);
    Axes layout{along_};
    layout.append(kept.data(), kept.size());
    const std::array fronts{Front(box_, routes_[0].loops, group_items),
                            Front(box_, routes_[1].loops, group_items),
                            Front(box_, kept, group_items)};
    const Tile tile(out, nest_.write.type, box_, layout, fronts, steps_ * group_items);
    const Sweep writing(out, box_, fronts[0], steps_), reading(out, box_, fronts[1], steps_);
    const Grid starts(out, box_, kept);
    const Lines lines(out, scanner, lines_, box_[along_]);
    const ir::NumberStore carried(out, "carried", scanner.type(), group_items);

    const Value length = out.number("piece", piece_length), edge = out.number("edge", box_[along_]);
    const Value begin = piece * length, end = ir::minimum(begin + length, out.extent(along_));
    out.loop(begin, end, edge, [&](Value position) {
      corner[along_] = position;
      reading.visit(corner,
                    [&](const std::vector<Visit>& visits) { tile.fill(nest_.term, visits); });
      const RunningTotal before(scanner.nothing());
      out.when(lines.starts_line() & (position > begin),
               [&] { before.assign(carried.load(lines.line())); });
      out.when(lines.starts_line() & ir::equal(position, begin) & writes & (piece > 0),
               [&] { before.assign(totals.load(piece - 1, first_row + lines.line())); });
      out.barrier();
      const auto walk = [&](Value line, Value from, Value to, const Total& earlier, bool keeps) {
        Point start = out.zero();
        starts.locate(line, start);
        return scanner.walk(tile.elements(), tile.place(start) + from, to - from, earlier,
                            ir::equal(position + from, 0), keeps);
      };
      lines.scan(
          ir::minimum(end - position, edge), before, writes, walk,
          [&](Value line, const Number& total) {
            out.when(
                position + edge < end, [&] { carried.store(line, total); },
                [&] { out.when(!writes, [&] { totals.store(piece, first_row + line, total); }); });
          });
      out.barrier();
      out.when(writes, [&] {
        writing.visit(corner, [&](const std::vector<Visit>& visits) {
          for (const Visit& visit : visits)
            out.when(visit.is_inside,
                     [&] { out.write({visit.point}, std::array{tile.load(visit)}); });
        });
      });
      out.barrier();
    });

    if (pieces > 1) out.add_launch(blocks.count() * (pieces - 1));
    out.set(launch, 1);
    out.add_launch(blocks.count() * pieces);
    out.add_to(plan);
    if (pieces <= 2) return;
    scan_totals(slot, rows, pieces - 1, plan);
    std::swap(plan.steps.end()[-1], plan.steps.end()[-2]);
  }

 private:
  /// Few rows go in narrow boxes, so that there are enough groups.
  Shape choose_box() const {
    const bool crosses_rows = routes_[0].loops[0] != routes_[1].loops[0] &&
                              routes_[0].loops[0] != along_ && routes_[1].loops[0] != along_;
    const std::int64_t most_lines = std::max<std::int64_t>(
        crosses_rows
            ? group_items
            : std::max(integer_setting("X_NARROW", 1, 256).value_or(128) / routes_[0].bytes, 16),
        2 * nest_.count(0, nest_.kept) / target_.parallel_groups);
    Shape box = unit_box(nest_);
    box[along_] = even_edge(nest_.extents[along_], steps_);
    return grown(box, nest_.extents, routes_, [&](const Shape& it) {
      const std::int64_t lines = count_of(it) / it[along_];
      const auto has_steps = [&](const Route& route) {
        return Front(it, route.loops, group_items).step_count(it) <= steps_;
      };
      return lines <= most_lines && (it[along_] == nest_.extents[along_] || lines <= group_items) &&
             std::ranges::all_of(routes_, has_steps);
    });
  }

  void scan_totals(Slot slot, std::int64_t rows, std::int64_t pieces, Plan& plan) const {
    NestWriter out(nest_, "scan_totals", group_items, target_);
    Scanner scanner(nest_, out);
    const PieceTotals totals(out, scanner.type(), slot, rows);
    const std::int64_t per_group = divide_up(group_items, pieces);
    const Lines lines(out, scanner, per_group, pieces);
    const Value first = out.as_index(out.group_index()) * out.number("lines", per_group);
    const Value row_count = out.number("rows", rows);
    const auto walk = [&](Value line, Value begin, Value end, const Total& before, bool keeps) {
      const RunningTotal total(before);
      out.loop(begin, ir::select(first + line < row_count, end, begin), 1, [&](Value piece) {
        total.assign(scanner.extended(total.read(), totals.load(piece, first + line)));
        if (keeps) totals.store(piece, first + line, total.read().value);
      });
      return total.read().value;
    };
    lines.scan(out.number("pieces", pieces), RunningTotal(scanner.nothing()),
               out.constant(Type::b8, true), walk, [](Value /*line*/, const Number& /*total*/) {});
    out.add_launch(divide_up(rows, per_group));
    out.add_to(plan);
  }

  const Nest& nest_;
  const Target& target_;
  int along_;
  std::array<Route, 2> routes_;  ///< of the write and the read
  int steps_;
  Shape box_;
  std::int64_t lines_;  ///< the parts of rows in a box
};

}  // namespace

void schedule_box_scan(const Nest& nest, const Target& target, Plan& plan) {
  BoxScan(nest, target).schedule(plan);
}

}  // namespace weft::detail
