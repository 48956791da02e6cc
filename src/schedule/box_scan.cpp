// Scans for GPUs, of any layout.
//
// A group reads a box into local memory, scans the parts of rows that it holds, writes it, and goes
// on to the next box along the rows. Too few rows to fill the device are cut into pieces: one
// launch finds their totals, a second scans those, and a third writes. No order depends on timing.
#include <algorithm>
#include <bit>

#include "base/settings.hpp"
#include "schedule/box_tiles.hpp"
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
        steps_(std::min(steps_for(nest, 128), 64 / size_of(nest.write.type))),
        box_(choose_box()),
        lines_(count_of(box_) / box_[along_]),
        out_(nest, "scan_boxes", group_items, target),
        scanner_(nest, out_),
        blocks_(out_, box_, across(box_order(box_, nest.extents, routes_))),
        turns_(out_, box_, {along_}) {}

  void schedule(Plan& plan) {
    out_.set_resident_groups(resident_boxes);
    // Cutting costs a second pass, so rows stay whole if they keep most of the device busy.
    const bool stays_whole =
        integer_setting("X_WHOLE", 1, 256).value_or(6) * blocks_.count() >= target_.parallel_groups;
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
    if (pieces <= 2) return;
    scan_totals(totals, rows, pieces - 1, plan);
    std::swap(plan.steps.end()[-1], plan.steps.end()[-2]);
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
  NestWriter out_;
  Scanner scanner_;
  Boxes blocks_;  ///< across the rows
  Boxes turns_;   ///< along them
};

}  // namespace

bool schedule_box_scan(const Nest& nest, const Target& target, Plan& plan) {
  constexpr std::int64_t largest_element = 32, short_row = 128;
  if (!fills_device(nest, target) || size_of(nest.write.type) > largest_element) return false;
  // Long rows are better chained, and rows side by side need no local memory if they fill the
  // device.
  const Route write = route_of(nest, nest.write, nest.rank());
  const bool has_better =
      write.loops[0] < nest.kept
          ? nest.count(0, nest.kept) >= std::int64_t{group_items} * target.parallel_groups &&
                nest.extents[write.loops[0]] * write.bytes >= 16
          : nest.extents.back() > short_row;
  if (has_better && !crosses(route_of(nest, nest.main_read(), nest.rank()), write, nest.extents) &&
      !setting("X_BOX"))
    return false;
  BoxScan(nest, target).schedule(plan);
  return true;
}

}  // namespace weft::detail
