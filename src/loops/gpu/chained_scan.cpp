// A GPU's scan along rows, in one pass over memory.
//
// The rows lie end to end and are cut into tiles, a group for each. A group publishes its tile's
// total, and learns what precedes it from those that earlier groups published. Unlike the usual
// look-back, which takes whatever is ready, the totals form a fixed tree with a subgroup's width of
// children to a node. So the order of the operations, and with it every bit, depends on the shape
// alone.
#include <algorithm>
#include <bit>

#include "loops/scanner.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// The bytes of a tile that one item takes in. A larger tile spreads the wait for earlier groups
/// over more work, but lets fewer groups share a compute unit. The tile's padding and totals take
/// under an eighth more.
int item_bytes(const Target& target) {
  return power_below(target.group_local_bytes() * 8 / 9 / group_items, 128);
}

int terms_per_item(Type type, const Target& target) {
  return power_below(item_bytes(target) / size_of(type), 64);
}

/// Totals in device memory. Each word holds 32 bits and a flag, so no order between words matters.
/// The first word hands out tiles.
class Board {
 public:
  Board(NestWriter& out, Type type, Slot slot)
      : out_(out),
        type_(type),
        words_(out.bound("board", Type::u64, ir::Passing::write_pointer, slot, 0)) {}

  static int words_for(Type type) { return ir::parts_of(type) * (align_of(type) == 8 ? 2 : 1); }

  Value take_ticket() {
    return out_.atomic(ir::AtomicKind::add, words_, out_.index(0), {out_.constant(Type::u64, 1)});
  }

  void publish(Value entry, const Number& total) {
    Value at = entry * words_for(type_);
    for (const Value& part : ir::memory_parts(total)) {
      const Value bits = out_.convert(out_.bitcast(part, unit()), Type::u64);
      for (int shift = 0; shift < 8 * size_of(unit()); shift += 32)
        out_.atomic(ir::AtomicKind::exchange, words_, at = at + 1,
                    {(bits >> shift & low) | (low + 1)});
    }
  }

  Number await(Value entry) {
    std::vector<Value> words(words_for(type_));
    for (Value& word : words) word = out_.variable("word", out_.constant(Type::u64, 0));
    out_.forever([&] {
      Value flags = out_.constant(Type::u64, low + 1);
      for (std::size_t i = 0; i < words.size(); ++i) {
        const Value word =
            out_.atomic(ir::AtomicKind::load, words_, entry * words.size() + (i + 1), {});
        out_.assign(words[i], word);
        flags = flags & word;
      }
      out_.when(flags > 0, [&] { out_.jump(true); });
    });
    std::vector<Value> parts;
    for (std::size_t i = 0; i < words.size(); ++i) {
      Value bits = out_.read(words[i]) & low;
      if (size_of(unit()) == 8) bits = bits | out_.read(words[++i]) << 32;
      parts.push_back(out_.bitcast(out_.convert(bits, unit()), ir::memory_type(type_)));
    }
    return ir::from_memory(type_, parts);
  }

 private:
  static constexpr std::uint64_t low = 0xffffffff;

  Type unit() const { return integer_type(false, align_of(type_)); }

  NestWriter& out_;
  Type type_;
  Value words_;
};

class ChainedScan {
 public:
  ChainedScan(const Nest& nest, std::int64_t row_length, const Target& target, Plan& plan)
      : nest_(nest),
        lanes_(target.subgroup_width),
        lane_bits_(std::countr_zero(static_cast<unsigned>(lanes_))),
        subgroups_(group_items / lanes_),
        run_(terms_per_item(nest.write.type, target)),
        size_(run_ * group_items),
        has_long_rows_(row_length >= 8 * std::int64_t{size_}),
        tile_count_(divide_up(nest.count(0, nest.rank()), size_)),
        out_(nest, "scan_rows", group_items, target),
        scanner_(nest, out_),
        board_(out_, scanner_.type(), board_slot(plan)),
        row_(out_.divisor("row", row_length)),
        tile_(out_, "tile", nest.write.type, size_ + size_ / 32),
        sums_(out_, "sums", scanner_.type(), subgroups_),
        levels_(out_, "levels", scanner_.type(), subgroups_) {}

  void schedule(Plan& plan) {
    // The tiles in local memory are what hides the wait for earlier groups.
    if (nest_.cost() <= 8 && size_of(scanner_.type()) <= 8) out_.set_resident_groups(6);
    choose_tile();
    move_tile([&](const Run& run, Value first) {
      const std::vector<Number> terms = out_.evaluate(nest_.term, run);
      for (int i = 0; i < run.width; ++i) tile_.store(padded(first + i), terms[i]);
    });
    out_.barrier();

    // A place is a position in a row. A total goes back only as far as the start of its last row.
    const Value place = place_of(start_ + out_.as_index(item_ * run_));
    const Value last_place = place_of(start_ + out_.as_index(item_ * run_ + run_ - 1));
    const Number own = scan_subgroup(sweep(scanner_.nothing(), place, false), [&](Value distance) {
      return (lane_ >= distance) & (last_place >= out_.as_index(distance * run_));
    });
    out_.when(ir::equal(lane_, lanes_ - 1), [&] { sums_.store(subgroup_, own); });
    const Number neighbour = shuffled(own, item_ - 1);
    out_.barrier();

    look_back();
    const RunningTotal before(scanner_.nothing());
    out_.when(place > out_.as_index(item_ * run_),
              [&] { before.assign(total_of_levels(subgroups_ - 1).value); });
    add_subgroups(before, item_, place);
    out_.when((lane_ > 0) & (place > 0),
              [&] { before.assign(scanner_.extended(before.read(), neighbour)); });
    sweep({before.read().value, out_.constant(Type::b8, true)}, place, true);
    out_.barrier();

    move_tile([&](const Run& run, Value first) {
      std::vector<Number> results(run.width);
      for (int i = 0; i < run.width; ++i) results[i] = tile_.load(padded(first + i));
      out_.write(run, results);
    });
    out_.add_launch(tile_count_);
    out_.add_to(plan);
  }

 private:
  /// Whether an item's run is short enough in code to be unrolled.
  bool is_light() const { return run_ * nest_.cost() <= 500; }
  std::int64_t upper_entries() const { return tile_count_ / lanes_ + 1; }

  Slot board_slot(Plan& plan) {
    if (tile_count_ == 1) return nest_.write.slot;  // never touched
    const std::int64_t entries = tile_count_ + subgroups_ * upper_entries();
    const Slot slot = plan.add_temporary(8 * (1 + entries * Board::words_for(scanner_.type())));
    out_.clear_first(slot);
    return slot;
  }

  /// So that an item's run, and a subgroup's packs, both lie in different banks.
  Value padded(Value position) const { return position + (position >> (run_ > 32 ? 6 : 5)); }
  Value place_of(Value position) const { return position - row_.divide(position) * row_.value; }

  // Tiles are handed out in the order in which groups start, so a group waits only for running
  // ones.
  void choose_tile() {
    const Value chosen = out_.array("chosen", out_.index_type(), 1);

    out_.when(ir::equal(item_, 0), [&] {
      out_.store(chosen, item_, out_.index(0));
      out_.when(tiles_ > 1,
                [&] { out_.store(chosen, item_, out_.as_index(board_.take_ticket())); });
    });
    out_.barrier();
    number_ = out_.named("tile", out_.load(chosen, out_.index(0)));

    start_ = out_.named("start", number_ * size_);
    first_tile_ = (start_ - place_of(start_)) / size_;
  }

  void repeat(int count, bool unrolls, const ir::Builder::LoopBody& body) {
    if (unrolls) out_.unrolled(count, body);
    else out_.loop(out_.constant(Type::i32, 0), count, 1, body);
  }

  /// Visits the tile's points with neighbouring items at neighbouring points.
  void move_tile(const std::function<void(const Run&, Value)>& visit) {
    const int inner = nest_.rank() - 1;
    const int width = std::min(run_width(nest_, nest_.write, inner, inner == 0), run_);
    const auto visit_at = [&](Value first, int count) {
      Run run{out_.origin(), inner, count};
      out_.unravel(start_ + out_.as_index(first), 0, nest_.rank(), run.first);
      visit(run, first);
    };
    const auto whole = [&](Value turn) { visit_at((turn * group_items + item_) * width, width); };
    const Value left = out_.convert(ir::minimum(count_ - start_, size_), Type::i32);
    out_.when(
        ir::equal(left, size_), [&] { repeat(run_ / width, is_light(), whole); },
        [&] { out_.loop(item_, left, group_items, [&](Value first) { visit_at(first, 1); }); });
  }

  /// Takes in the item's run. Beyond the last term it meets rubbish, on which no result depends.
  Number sweep(const Total& before, Value first_place, bool keeps_results) {
    const RunningTotal total(before);
    const auto take_in = [&](Value i, Value starts_row) {
      const Value slot = padded(item_ * run_) + i;
      const auto [after, result] = scanner_.step(total.read(), tile_.load(slot), starts_row);
      total.assign(after);
      if (keeps_results) tile_.store(slot, result);
    };
    const auto across_rows = [&] {
      const Value place = out_.variable("place", first_place);
      repeat(run_, is_light() && !has_long_rows_, [&](Value i) {
        const Value now = out_.read(place);
        take_in(i, ir::equal(now, 0));
        out_.assign(place, ir::select(ir::equal(now + 1, row_.value), 0, now + 1));
      });
    };
    const auto within_row = [&] {
      repeat(run_, is_light(), [&](Value i) { take_in(i, out_.constant(Type::b8, false)); });
    };
    if (has_long_rows_)
      out_.when((first_place > 0) & (first_place + run_ <= row_.value), within_row, across_rows);
    else across_rows();
    return total.read().value;
  }

  Number shuffled(const Number& value, Value from) {
    std::vector<Value> parts = value.parts();
    for (Value& part : parts) part = out_.shuffle(part, from);
    return {scanner_.type(), std::move(parts)};
  }

  /// `reaches(distance)` says whether the lane so far before this one counts for it.
  Number scan_subgroup(const Number& value, const std::function<Value(Value)>& reaches) {
    const ir::NumberStore total("scanned", value);
    out_.loop(out_.constant(Type::i32, 0), lane_bits_, 1, [&](Value level) {
      const Number earlier = shuffled(total.read(), item_ - (1 << level));
      total.assign(scanner_.extended({earlier, reaches(1 << level)}, total.read()));
    });
    return total.read();
  }

  /// Takes in the subgroups before `item` whose ends are in the row of its first term, at `place`.
  void add_subgroups(const RunningTotal& total, Value item, Value place) {
    out_.loop(0, item / lanes_, 1, [&](Value earlier) {
      out_.when(place > out_.as_index((item - (earlier + 1) * lanes_) * run_),
                [&] { total.assign(scanner_.extended(total.read(), sums_.load(earlier))); });
    });
  }

  // At each level of the tree this tile is under one node. It needs those of the node's elder
  // siblings that reach its first row.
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
    out_.loop(0, top + 1, 1, [&](Value turn) {
      out_.when(first_needed(top - turn) < node_at(top - turn),
                [&] { total.assign(scanner_.extended(total.read(), levels_.load(top - turn))); });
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
      board_.publish(entry_of(level, node_at(level)), scanner_.extended(earlier, own));
    };
    const auto ends_node = [&](Value level) {
      return has_successor & (shifted(number_ + 1, level) > node_at(level));
    };

    const Value leads = ir::equal(item_, lanes_ - 1);
    const RunningTotal own(scanner_.nothing());
    out_.when(leads & has_successor, [&] {
      add_subgroups(own, out_.constant(Type::i32, group_items), end_place);
      board_.publish(number_, own.read().value);
    });
    const ir::NumberStore found("found", scanner_.nothing().value);
    const Value first = first_needed(subgroup_);
    out_.when((sibling >= first) & (sibling < node),
              [&] { found.assign(board_.await(entry_of(subgroup_, sibling))); });
    const Number scanned = scan_subgroup(
        found.read(), [&](Value distance) { return sibling - out_.as_index(distance) >= first; });
    const Number elders = shuffled(scanned, out_.convert((node - 1) & (lanes_ - 1), Type::i32));
    const Value one = out_.constant(Type::i32, 1);
    out_.when(leads & ends_node(one), [&] {
      publish(one, {elders, first < node}, own.read().value);
    });
    out_.when(ir::equal(lane_, 0), [&] { levels_.store(subgroup_, elders); });
    out_.barrier();
    out_.when(leads & ends_node(one + 1), [&] {
      out_.loop(one + 1, subgroups_, 1, [&](Value level) {
        out_.when(ends_node(level),
                  [&] { publish(level, total_of_levels(level - 1), own.read().value); });
      });
    });
  }

  const Nest& nest_;
  int lanes_;
  int lane_bits_;
  int subgroups_;
  int run_;   ///< the neighbouring terms that one item takes in
  int size_;  ///< of a tile
  bool has_long_rows_;
  std::int64_t tile_count_;
  NestWriter out_;
  Scanner scanner_;
  Board board_;
  Divisor row_;
  ir::NumberStore tile_;
  ir::NumberStore sums_;    ///< of each subgroup
  ir::NumberStore levels_;  ///< of the needed siblings on each level

  Value item_ = out_.item_index();
  Value lane_ = item_ & (lanes_ - 1);
  Value subgroup_ = item_ >> lane_bits_;
  Value count_ = out_.number("count", nest_.count(0, nest_.rank()));
  Value tiles_ = out_.number("tiles", tile_count_);
  Value upper_ = out_.number("upper", upper_entries());
  Value number_;
  Value start_;
  Value first_tile_;  ///< in which the row of this tile's first term starts
};

}  // namespace

bool schedule_chained_scan(Nest nest, const Target& target, Plan& plan) {
  if (size_of(nest.write.type) > item_bytes(target)) return false;
  const std::int64_t tiles =
      nest.count(0, nest.rank()) / group_items / terms_per_item(nest.write.type, target);
  const int tree_bits = group_items / target.subgroup_width *
                        std::countr_zero(static_cast<unsigned>(target.subgroup_width));
  if (tiles >> tree_bits != 0) return false;
  const std::int64_t row_length = nest.extents.back();
  merge_if_possible(nest, nest.kept - 1);
  ChainedScan(nest, row_length, target, plan).schedule(plan);
  return true;
}

}  // namespace weft::detail
