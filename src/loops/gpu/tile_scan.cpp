// Emits GpuTiledScan, which scans any layout in one pass over memory.
//
// A group reads a tile into local memory, scans its lines (the parts of rows that it holds), and
// writes it. If there are fewer lines than items, each line is cut into segments. If a row has
// several tiles, either one group takes them in turn, or each finds its prefix from the totals that
// the earlier ones publish. Those form a fixed tree, so the shape fixes the order of operations.
#include <bit>

#include "loops/emitters.hpp"
#include "loops/gpu/local_tiles.hpp"
#include "loops/gpu/look_back.hpp"
#include "loops/scanner.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

class TiledScanEmitter {
 public:
  TiledScanEmitter(const Nest& nest, const GpuTiledScan& schedule, const Target& target)
      : nest_(nest),
        schedule_(schedule),
        tile_(schedule.tiling.tile),
        along_(nest.rank() - 1),
        line_count_(count_of(tile_) / tile_[along_]),
        out_(nest, "scan_tiles", group_items, target),
        scanner_(out_),
        blocks_(out_, tile_, schedule.tiling.grid_order),
        steps_(out_, tile_, {along_}) {}

  void emit(Plan& plan) {
    out_.set_resident_groups(resident_tiles);
    const bool looks_back = steps_.count() > 1 && !schedule_.steps_in_group;
    const std::int64_t groups = blocks_.count() * (looks_back ? steps_.count() : 1);
    if (looks_back) scan_one_of_many(groups, plan);
    else scan_whole_rows();
    out_.add_launch(groups);
    out_.add_to(plan);
  }

 private:
  void scan_one_of_many(std::int64_t tiles, Plan& plan) {
    LookBackTable table(out_, scanner_.type(), node_count() * blocks_.count() * line_count_, plan);
    const Value number = table.take_tile(out_.number("tiles", tiles));
    const Divisor block_count = out_.divisor("blocks", blocks_.count());
    step_ = out_.named("step", block_count.divide(number));
    const Value block = number - step_ * block_count.value, first_row = block * lines_.value;
    blocks_.locate(block, origin_);
    read_tile();
    if (segment_count_ > 1 || schedule_.levels > 0) {
      scan_in_segments([&](const Number& own) { return look_back(table, first_row, own); });
    } else {
      for_each_line([&](Value line) {
        const ir::NumberStore before("before", scanner_.nothing().value);
        out_.when(step_ > 0, [&] { before.assign(table.await(first_row + line, step_)); });
        table.publish(first_row + line, step_ + 1, walk(line, {before.read(), step_ > 0}, true));
      });
    }
    write_tile();
  }

  void scan_whole_rows() {
    blocks_.locate(out_.as_index(out_.group_index()), origin_);
    const ir::NumberStore carried("carried", scanner_.nothing().value);
    const auto scan_tile = [&](Value step, Value is_later) {
      step_ = step;
      read_tile();
      Total before{carried.read(), is_later};
      if (segment_count_ > 1)
        carried.assign(scan_in_segments([&](const Number& /*own*/) { return before; }));
      else for_each_line([&](Value line) { carried.assign(walk(line, before, true)); });
      write_tile();
    };
    // A single tile gets no loop, from which the compiler would hoist many offsets to registers.
    if (steps_.count() == 1) return scan_tile(out_.index(0), scanner_.nothing().exists);
    out_.share_pointers();
    out_.loop(0, out_.number("steps", steps_.count()), 1, [&](Value step) {
      scan_tile(step, step > 0);
      out_.barrier();
    });
  }

  void read_tile() {
    steps_.locate(step_, origin_);
    reading_.visit(
        origin_, [&](const TilePoints& points) { local_.fill(nest_.main_output().value, points); });
    out_.barrier();
    // The terms that the last tile shares with its predecessor are skipped.
    const Value part = out_.number("part", segment_length_);
    begin_ = origin_.overlap[along_] + segment_ * part;
    count_ = ir::minimum(part, out_.number("edge", length()) - begin_);
  }

  void write_tile() {
    out_.barrier();
    writing_.visit(origin_, [&](const TilePoints& points) {
      for (const TilePoint& visit : points) {
        const std::array result{local_.load(visit)};
        out_.locate_outputs(visit.point);
        out_.when(visit.is_owner, [&] { out_.write({visit.point}, result); });
      }
    });
  }

  /// Visits the lines of which this item has a segment.
  void for_each_line(const ir::Builder::LoopBody& visit) {
    out_.when(count_ > 0, [&] { out_.loop(line_, lines_.value, group_items, visit); });
  }

  /// Absorbs this item's segment of a line, and returns the new total.
  Number walk(Value line, const Total& before, bool stores) {
    Point start = out_.zero();
    line_starts_.locate(line, start);
    return scanner_.walk(local_.elements(), local_.place(start) + begin_, count_, before,
                         ir::equal(step_ + segment_, 0), stores);
  }

  /// `prefix` is given the total of the item's line in this tile, and returns that of the earlier
  /// tiles. The result is the total of both.
  Number scan_in_segments(const std::function<Total(const Number&)>& prefix) {
    const ir::NumberStore own("own", scanner_.nothing().value);
    out_.when(count_ > 0, [&] { own.assign(walk(line_, scanner_.nothing(), false)); });
    const auto [earlier_segments, whole] =
        scan_segments(own.read(), out_.number("segments", segment_count_),
                      out_.number("rounds", rounds_for(segment_count_)));
    const Total earlier_tiles = prefix(whole), before = joined(earlier_tiles, earlier_segments);
    out_.when(count_ > 0, [&] { walk(line_, before, true); });
    return scanner_.extended(earlier_tiles, whole);
  }

  /// How items write the tile, read it, and take its lines.
  std::array<ThreadLayout, 3> thread_layouts() const {
    const ThreadLayout written(tile_, AccessOrder(nest_, nest_.main_write()).loops, group_items);
    return {written, ThreadLayout(tile_, AccessOrder(nest_, nest_.main_read()).loops, group_items),
            ThreadLayout(tile_, written.part(0, along_).order, group_items)};
  }

  /// In local memory each line is contiguous.
  Axes local_order() const {
    Axes order{along_};
    order.append(layouts_[2].order.data(), layouts_[2].order.size());
    return order;
  }

  static int rounds_for(std::int64_t count) {
    return std::bit_width(static_cast<std::uint64_t>(count - 1));
  }

  std::int64_t length() const { return tile_[along_]; }

  /// An odd number of words puts the segments that share a subgroup in different banks.
  std::int64_t segment_length() const {
    constexpr std::int64_t warp_items = 32;
    const int word = line_count_ < warp_items ? elements_per_bank(nest_.main_write().type) : 1;
    const std::int64_t items = std::max<std::int64_t>(group_items / line_count_, 1);
    return (divide_up(length(), items * word) | 1) * word;
  }

  /// The entries that each row has in the table. With no levels, all its tiles reuse one.
  std::int64_t node_count() const {
    std::int64_t total = 0, nodes = steps_.count();
    for (int level = 0; level <= schedule_.levels; ++level)
      total += std::exchange(nodes, nodes / schedule_.radix + 1);
    return schedule_.levels == 0 ? 1 : total;
  }

  Total joined(const Total& left, const Total& right) {
    return {ir::choose(right.exists, scanner_.extended(left, right.value), left.value),
            left.exists | right.exists};
  }

  /// A Hillis-Steele scan of a value for each of a line's first `count` segments. Returns the total
  /// of those before this item's, and the total of all.
  std::pair<Total, Number> scan_segments(const Number& own, Value count, Value rounds) {
    sums_.store(item_, own);
    out_.barrier();
    out_.loop(0, rounds, 1, [&](Value round) {
      const Value from = (round & 1) * group_items + item_;
      const Value distance = 1 << round;
      const Value reaches = segment_ >= distance;
      const Number earlier = sums_.load(from - ir::select(reaches, distance * lines_.value, 0));
      sums_.store(from ^ group_items, scanner_.extended({earlier, reaches}, sums_.load(from)));
      out_.barrier();
    });
    const auto total_of = [&](Value segments) {
      return sums_.load((rounds & 1) * group_items + ir::maximum(segments - 1, 0) * lines_.value +
                        line_);
    };
    std::pair totals{Total{total_of(segment_), segment_ > 0}, total_of(count)};
    out_.barrier();
    return totals;
  }

  // On each level this tile is under one node, and a line's items fetch that node's earlier
  // siblings. The last tile under a node publishes the node's total, before it waits on that level.
  // On the top level a node publishes the total of all up to its end, for the next node alone.
  Total look_back(LookBackTable& table, Value first_row, const Number& own) {
    const Divisor radix = out_.divisor("radix", schedule_.radix);
    const Value levels = out_.number("levels", schedule_.levels);
    const Value rounds = out_.number("sibling_rounds", rounds_for(schedule_.radix - 1));
    const Value pitch =
        out_.number("pitch", schedule_.levels == 0 ? 0 : blocks_.count() * line_count_);
    const Value steps = out_.number("steps", steps_.count());

    const Value node = out_.variable("node", step_), nodes = out_.variable("nodes", steps);
    const Value first = out_.variable("first", first_row + line_);
    const Value publishes =
        out_.variable("publishes", ir::equal(segment_, 0) & (step_ + 1 < steps));
    const ir::NumberStore total("before", scanner_.nothing().value);
    const Value exists = out_.variable("exists", scanner_.nothing().exists);
    const auto so_far = [&] { return Total{total.read(), out_.read(exists)}; };
    out_.loop(0, levels + 1, 1, [&](Value level) {
      const Value here = out_.read(node), parent = radix.divide(here);
      const Value is_top = ir::equal(level, levels);
      const Value siblings = ir::select(is_top, ir::minimum(here, 1), here - parent * radix.value);
      const Value is_last_child = ir::equal(siblings + 1, radix.value);
      const auto entry = [&](Value number) { return out_.read(first) + number * pitch; };
      const auto publish_if = [&](Value condition) {
        out_.when(out_.read(publishes) & condition,
                  [&] { table.publish(entry(here), here + 1, scanner_.extended(so_far(), own)); });
      };
      publish_if((!is_top) & (!is_last_child));
      const ir::NumberStore found("found", scanner_.nothing().value);
      const Value sibling = here - siblings + segment_;
      out_.when(sibling < here, [&] { found.assign(table.await(entry(sibling), sibling + 1)); });
      const Number sum =
          scan_segments(found.read(), siblings, ir::select(is_top, 0, rounds)).second;
      const Total longer = joined({sum, siblings > 0}, so_far());
      total.assign(longer.value);
      out_.assign(exists, longer.exists);
      publish_if(is_top);

      out_.assign(publishes, out_.read(publishes) & is_last_child);
      out_.assign(first, entry(out_.read(nodes)));
      out_.assign(nodes, radix.divide(out_.read(nodes)) + 1);
      out_.assign(node, parent);
    });
    return so_far();
  }

  const Nest& nest_;
  const GpuTiledScan& schedule_;
  const Shape& tile_;
  int along_;                ///< the scanned loop
  std::int64_t line_count_;  ///< in a tile
  NestWriter out_;
  Scanner scanner_;
  TileGrid blocks_;  ///< across the rows
  TileGrid steps_;   ///< along them

  TileOrigin origin_{out_};
  std::array<ThreadLayout, 3> layouts_ = thread_layouts();
  LocalTile local_{out_, nest_.main_write().type, schedule_.tiling, local_order(), layouts_};
  TileWalk writing_{out_, tile_, layouts_[0]};
  TileWalk reading_{out_, tile_, layouts_[1]};

  IndexGrid line_starts_{out_, tile_, layouts_[2].order};
  std::int64_t segment_length_ = segment_length();
  std::int64_t segment_count_ = divide_up(length(), segment_length_);
  ir::NumberStore sums_{out_, "sums", scanner_.type(), 2L * group_items};  ///< double-buffered
  Divisor lines_ = out_.divisor("lines", line_count_);
  Value item_ = out_.as_index(out_.item_index());
  Value segment_ = out_.named("segment", lines_.divide(item_));
  Value line_ = out_.named("line", item_ - segment_ * lines_.value);

  // For the current tile.
  Value step_;           ///< its number along the rows
  Value begin_, count_;  ///< of the terms in this item's segment
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuTiledScan& schedule, const Target& target,
                  Plan& plan) {
  TiledScanEmitter(nest, schedule, target).emit(plan);
}

}  // namespace weft::detail
