// Emits GpuChainedScan, which scans along rows in one pass over memory.
//
// The rows are laid end to end and cut into tiles, with a group for each. A group publishes its
// tile's total, and finds its prefix from the totals that earlier groups published. The usual
// decoupled look-back takes whichever totals are ready. Here they form a fixed tree instead, with a
// subgroup's width of children to each node, so the order of operations is fixed by the shape.
#include <bit>

#include "loops/emitters.hpp"
#include "loops/gpu/look_back.hpp"
#include "loops/gpu/tile.hpp"
#include "loops/scanner.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

class ChainedScanEmitter {
 public:
  ChainedScanEmitter(const Nest& nest, const GpuChainedScan& schedule, std::int64_t row_length,
                     const Target& target, Plan& plan)
      : nest_(nest),
        schedule_(schedule),
        lanes_(target.subgroup_width),
        lane_bits_(std::countr_zero(static_cast<unsigned>(lanes_))),
        subgroups_(group_items / lanes_),
        terms_(schedule.terms_per_item),
        size_(terms_ * group_items),
        tile_count_(divide_up(nest.point_count(), size_)),
        out_(nest, "scan_rows", group_items, target),
        scanner_(out_),
        table_(out_, scanner_.type(),
               tile_count_ > 1 ? tile_count_ + subgroups_ * upper_entries() : 0, plan),
        row_(out_.divisor("row", row_length)),
        tile_(out_, "tile", nest.main_write().type, size_ + size_ / 32 * padding_),
        sums_(out_, "sums", scanner_.type(), subgroups_),
        levels_(out_, "levels", scanner_.type(), subgroups_) {}

  void emit(Plan& plan) {
    out_.set_resident_groups(schedule_.resident_groups);
    take_tile();
    move_tile([&](const Run& run, Value first) {
      const std::vector<Number> terms = out_.evaluate(nest_.main_output().value, run);
      for (int i = 0; i < run.width; ++i) tile_.store(padded(first) + i, terms[i]);
    });
    out_.barrier();

    // A place is a position within a row. The scan is segmented: a total covers only the terms from
    // the start of the row in which it ends.
    const Value place = place_of(start_ + out_.as_index(item_ * terms_));
    const Value last_place = place_of(start_ + out_.as_index(item_ * terms_ + terms_ - 1));
    const Number own = scan_subgroup(sweep(scanner_.nothing(), place, false), [&](Value distance) {
      return (lane_ >= distance) & (last_place >= out_.as_index(distance * terms_));
    });
    out_.when(ir::equal(lane_, lanes_ - 1), [&] { sums_.store(subgroup_, own); });
    const Number neighbour = shuffled(own, item_ - 1);
    out_.barrier();

    look_back();
    const RunningTotal before(scanner_.nothing());
    out_.when(place > out_.as_index(item_ * terms_),
              [&] { before.assign(total_of_levels(subgroups_ - 1).value); });
    add_subgroups(before, item_, place);
    out_.when((lane_ > 0) & (place > 0),
              [&] { before.assign(scanner_.extended(before.read(), neighbour)); });
    sweep({before.read().value, out_.constant(Type::b8, true)}, place, true);
    out_.barrier();

    move_tile([&](const Run& run, Value first) {
      std::vector<Number> results(run.width);
      for (int i = 0; i < run.width; ++i) results[i] = tile_.load(padded(first) + i);
      out_.write(run, results);
    });
    out_.add_launch(tile_count_);
    out_.add_to(plan);
  }

 private:
  /// The entries of the table for each level above the tiles.
  std::int64_t upper_entries() const { return tile_count_ / lanes_ + 1; }

  /// The padding avoids bank conflicts, both between items' terms and between a subgroup's vectors.
  Value padded(Value position) const {
    return position + (position >> (terms_ > 32 ? 6 : 5)) * padding_;
  }
  Value place_of(Value position) const { return position - row_.divide(position) * row_.value; }

  void take_tile() {
    number_ = table_.take_tile(tiles_);
    start_ = out_.named("start", number_ * size_);
    first_tile_ = (start_ - place_of(start_)) / size_;
  }

  void repeat(int count, bool unrolls, const ir::Builder::LoopBody& body) {
    // Unrolling further makes NVIDIA's compiler hold results back until it spills them.
    constexpr int max_unroll = 32, partial_unroll = 16;
    const Value zero = out_.constant(Type::i32, 0);
    if (!unrolls) return out_.loop(zero, count, 1, body);
    if (count <= max_unroll) return out_.unrolled(count, body);
    out_.loop(zero, count, partial_unroll, [&](Value first) {
      out_.unrolled(partial_unroll, [&](Value i) { body(first + i); });
    });
  }

  /// Visits the tile's points with neighbouring items at neighbouring points.
  void move_tile(const std::function<void(const Run&, Value)>& visit) {
    const int inner = nest_.rank() - 1;
    const int width = schedule_.vector_width;
    const auto visit_at = [&](Value first, int count) {
      Run run{out_.origin(), inner, count};
      out_.unravel(start_ + out_.as_index(first), 0, nest_.rank(), run.first);
      visit(run, first);
    };
    const auto whole = [&](Value i) { visit_at((i * group_items + item_) * width, width); };
    const Value left = out_.convert(ir::minimum(count_ - start_, size_), Type::i32);
    out_.when(
        ir::equal(left, size_), [&] { repeat(terms_ / width, schedule_.unrolls, whole); },
        [&] { out_.loop(item_, left, group_items, [&](Value first) { visit_at(first, 1); }); });
  }

  /// Absorbs the item's terms. Past the last point it reads undefined values, which no result uses.
  Number sweep(const Total& before, Value first_place, bool stores) {
    const RunningTotal total(before);
    const auto absorb = [&](Value i, Value starts_row) {
      const Value slot = padded(item_ * terms_) + i;
      const auto [after, result] = scanner_.step(total.read(), tile_.load(slot), starts_row);
      total.assign(after);
      if (stores) tile_.store(slot, result);
    };
    const auto across_rows = [&] {
      const Value place = out_.variable("place", first_place);
      repeat(terms_, schedule_.unrolls && !schedule_.has_long_rows, [&](Value i) {
        const Value now = out_.read(place);
        absorb(i, ir::equal(now, 0));
        out_.assign(place, ir::select(ir::equal(now + 1, row_.value), 0, now + 1));
      });
    };
    const auto within_row = [&] {
      repeat(terms_, schedule_.unrolls,
             [&](Value i) { absorb(i, out_.constant(Type::b8, false)); });
    };
    if (schedule_.has_long_rows)
      out_.when((first_place > 0) & (first_place + terms_ <= row_.value), within_row, across_rows);
    else across_rows();
    return total.read().value;
  }

  Number shuffled(const Number& value, Value from) {
    std::vector<Value> parts = value.parts();
    for (Value& part : parts) part = out_.shuffle(part, from);
    return {scanner_.type(), std::move(parts)};
  }

  /// A segmented scan. `reaches(distance)` says whether to absorb the lane that far back.
  Number scan_subgroup(const Number& value, const std::function<Value(Value)>& reaches) {
    const ir::NumberStore total("scanned", value);
    out_.loop(out_.constant(Type::i32, 0), lane_bits_, 1, [&](Value level) {
      const Number earlier = shuffled(total.read(), item_ - (1 << level));
      total.assign(scanner_.extended({earlier, reaches(1 << level)}, total.read()));
    });
    return total.read();
  }

  /// Absorbs the totals of the subgroups before `item` that end in the row of its first term, which
  /// is at `place`.
  void add_subgroups(const RunningTotal& total, Value item, Value place) {
    out_.loop(0, item / lanes_, 1, [&](Value earlier) {
      out_.when(place > out_.as_index((item - (earlier + 1) * lanes_) * terms_),
                [&] { total.assign(scanner_.extended(total.read(), sums_.load(earlier))); });
    });
  }

  // At each level of the tree this tile is under one node. It needs the totals of that node's
  // earlier siblings, back to the one in which its first row starts.
  Value node_at(Value level) { return shifted(number_, level); }
  Value shifted(Value tile, Value level) {
    return ir::call(Op::right_shift, {tile, out_.as_index(level * lane_bits_)});
  }
  Value first_needed(Value level) {
    return ir::maximum(node_at(level) & -lanes_, shifted(first_tile_, level));
  }
  Value entry_of(Value level, Value node) {
    return ir::select(level > 0, tiles_ + out_.as_index(level - 1) * upper_, 0) + node;
  }

  Total total_of_levels(ir::Term highest) {
    const RunningTotal total(scanner_.nothing());
    const Value top = out_.constant(Type::i32, 0) + highest;
    out_.loop(0, top + 1, 1, [&](Value i) {
      out_.when(first_needed(top - i) < node_at(top - i),
                [&] { total.assign(scanner_.extended(total.read(), levels_.load(top - i))); });
    });
    return total.read();
  }

  // Subgroup k gathers level k. The last tile under a node publishes the node's total; on level 1
  // it does so without waiting for higher levels, or those waits would form one long chain.
  void look_back() {
    const Value end_place = place_of(start_ + (size_ - 1)) + 1;
    const Value has_successor = number_ + 1 < tiles_;
    const Value node = node_at(subgroup_);
    const Value sibling = (node & -lanes_) + out_.as_index(lane_);
    const auto publish = [&](Value level, Total earlier, const Number& own) {
      earlier.exists = earlier.exists & (end_place > size_);
      table_.publish(entry_of(level, node_at(level)), ready_, scanner_.extended(earlier, own));
    };
    const auto ends_node = [&](Value level) {
      return has_successor & (shifted(number_ + 1, level) > node_at(level));
    };

    const Value leads = ir::equal(item_, lanes_ - 1);
    const RunningTotal own(scanner_.nothing());
    out_.when(leads & has_successor, [&] {
      add_subgroups(own, out_.constant(Type::i32, group_items), end_place);
      table_.publish(number_, ready_, own.read().value);
    });
    const ir::NumberStore found("found", scanner_.nothing().value);
    const Value first = first_needed(subgroup_);
    out_.when((sibling >= first) & (sibling < node),
              [&] { found.assign(table_.await(entry_of(subgroup_, sibling), ready_)); });
    const Number scanned = scan_subgroup(
        found.read(), [&](Value distance) { return sibling - out_.as_index(distance) >= first; });
    const Number earlier_siblings =
        shuffled(scanned, out_.convert((node - 1) & (lanes_ - 1), Type::i32));
    const Value one = out_.constant(Type::i32, 1);
    out_.when(leads & ends_node(one), [&] {
      publish(one, {earlier_siblings, first < node}, own.read().value);
    });
    out_.when(ir::equal(lane_, 0), [&] { levels_.store(subgroup_, earlier_siblings); });
    out_.barrier();
    out_.when(leads & ends_node(one + 1), [&] {
      out_.loop(one + 1, subgroups_, 1, [&](Value level) {
        out_.when(ends_node(level),
                  [&] { publish(level, total_of_levels(level - 1), own.read().value); });
      });
    });
  }

  const Nest& nest_;
  const GpuChainedScan& schedule_;
  int lanes_;
  int lane_bits_;
  int subgroups_;
  int terms_;  ///< the consecutive terms that each item absorbs
  int size_;   ///< the terms in a tile
  std::int64_t tile_count_;
  int padding_ = elements_per_bank(nest_.main_write().type);
  NestWriter out_;
  Scanner scanner_;
  LookBackTable table_;
  Divisor row_;
  ir::NumberStore tile_;
  ir::NumberStore sums_;    ///< the total of each subgroup
  ir::NumberStore levels_;  ///< the total of the needed siblings on each level

  Value item_ = out_.item_index();
  Value lane_ = item_ & (lanes_ - 1);
  Value subgroup_ = item_ >> lane_bits_;
  Value count_ = out_.number("count", nest_.point_count());
  Value tiles_ = out_.number("tiles", tile_count_);
  Value upper_ = out_.number("upper", upper_entries());
  Value ready_ = out_.index(1);  ///< the tag of every entry
  Value number_;
  Value start_;
  Value first_tile_;  ///< the tile in which the row of this tile's first term starts
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuChainedScan& schedule, const Target& target,
                  Plan& plan) {
  Nest flat = nest;
  coalesce_if_possible(flat, nest.kept - 1);
  ChainedScanEmitter(flat, schedule, nest.extents.back(), target, plan).emit(plan);
}

}  // namespace weft::detail
