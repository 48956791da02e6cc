// Selection on the CPU. Keys are computed and compared in blocks, which vectorises, and scalar code
// sees only those that pass.
#include "ops/sort/kernels/prefix_sums.hpp"
#include "ops/sort/kernels/selection.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// A block has a bit for each of its keys in one word.
constexpr int block_keys = 64;
/// The candidates are counted in vectors of this many.
constexpr int counted_lanes = 16;

class CpuSelector final : public TileSelector {
 public:
  CpuSelector(SelectionKernel& kernel, const SelectionShape& shape)
      : kernel_(kernel), max_count_(shape.max_tile_count) {}

  void narrow(const CutSearch& search, Value histograms, Value first) override {
    const Value digit = out_.variable("digit", zero_), below = out_.variable("below", zero_);
    const auto count = [&] {
      return out_.as_index(out_.load(histograms, first + out_.read(digit)));
    };
    out_.forever([&] {
      const Value through = out_.read(below) + count();
      out_.when(through >= search.wanted(), [&] { out_.jump(true); });
      out_.assign(below, through);
      add(digit, one_);
    });
    search.narrow(out_.read(digit), out_.read(below), count());
  }

  void load() override {}

  void add_digits(const CutSearch& search, Value histograms, Value first) override {
    const Value own = out_.array("own", histograms.type(), digit_count);
    out_.loop(zero_, digit_count, 1,
              [&](Value digit) { out_.store(own, digit, out_.constant(own.type(), 0)); });
    for_each_block([&](Value start) {
      for_each_passing(
          start, [&](Value key) { return search.is_tied(key); },
          [&](Value /*at*/, Value key) {
            const Value digit = search.next_digit(key);
            out_.store(own, digit, out_.load(own, digit) + 1);
          });
    });
    out_.loop(zero_, digit_count, 1, [&](Value digit) {
      const Value count = out_.load(own, digit);
      out_.when(count > 0,
                [&] { out_.atomic(ir::AtomicKind::add, histograms, first + digit, {count}); });
    });
  }

  void count(const Cut& cut, const std::function<void(Value, Value)>& store) override {
    const Value below = out_.variable("below", zero_), tied = out_.variable("tied", zero_);
    for_each_block([&](Value start) {
      add(below, count_of_bits(marks(start, [&](Value key) { return cut.is_below(key); })));
      add(tied, count_of_bits(marks(start, [&](Value key) { return cut.is_tied(key); })));
    });
    store(out_.read(below), out_.read(tied));
  }

  void take(const Cut& cut, Value below, Value tied) override {
    const Value earlier_ties = ir::minimum(tied, cut.ties);
    const Value place = out_.variable("place", below + earlier_ties);
    const Value ties_left = out_.variable("ties_left", cut.ties - earlier_ties);
    for_each_block([&](Value start) {
      const Value wants_ties = out_.read(ties_left) > 0;
      for_each_passing(
          start, [&](Value key) { return cut.is_below(key) | (cut.is_tied(key) & wants_ties); },
          [&](Value at, Value key) {
            out_.when(cut.is_below(key) | (out_.read(ties_left) > 0), [&] {
              kernel_.take(at, out_.read(place));
              add(place, one_);
              out_.assign(ties_left, out_.read(ties_left) - out_.as_index(cut.is_tied(key)));
            });
          });
    });
  }

  /// Collects the keys that beat a bound. Whenever there are too many, it keeps the first of them,
  /// and the last of those becomes the bound. In a random row, fewer and fewer keys pass; in the
  /// worst order, each costs a constant time.
  void select_in_tile() override {
    const Type type = kernel_.task.key_type();
    const std::int64_t room = 2 * max_count_ + 2 * block_keys + counted_lanes;
    const Candidates held{out_.array("candidates", type, room),
                          out_.array("places", Type::u32, room), out_.variable("held", zero_),
                          out_.variable("bound", out_.constant(type, 0))};
    const Value takes_all = out_.variable("takes_all", out_.constant(Type::b8, true));
    const Value count = ir::minimum(kernel_.count, kernel_.size);
    const Value limit = count + ir::maximum(count, block_keys / 2);
    for_each_block([&](Value start) {
      const Value bound = out_.read(held.bound), is_first = out_.read(takes_all);
      for_each_passing(
          start, [&](Value key) { return (key < bound) | is_first; },
          [&](Value at, Value key) {
            out_.store(held.keys, out_.read(held.count), key);
            out_.store(held.places, out_.read(held.count), out_.convert(at, Type::u32));
            add(held.count, one_);
          });
      const Value is_last = start + block_keys >= kernel_.size;
      out_.when(out_.read(held.count) > ir::select(is_last, count, limit), [&] {
        keep_first(held, count);
        out_.assign(takes_all, out_.constant(Type::b8, false));
      });
    });
    out_.loop(zero_, count, 1, [&](Value i) {
      kernel_.take(out_.load(held.places, i), kernel_.tile * kernel_.count + i);
    });
  }

 private:
  using Test = std::function<Value(Value)>;

  struct Candidates {
    Value keys, places;  ///< arrays
    Value count, bound;  ///< variables
  };

  void add(Value variable, Value term) {
    out_.assign(variable, out_.read(variable) + out_.as_index(term));
  }

  void for_each_block(const ir::Builder::LoopBody& visit) {
    out_.loop(zero_, kernel_.size, block_keys, visit);
  }

  /// A bit for each key of the block that passes the test. Leaves the keys in `block_`.
  Value marks(Value start, const Test& test) {
    const Value size = ir::minimum(kernel_.size - start, block_keys);
    const auto mark = [&](Value lane) {
      const Value key = kernel_.key(start + lane);
      out_.store(block_, lane, key);
      out_.store(out_.alias(flags_, Type::u8), lane, out_.convert(test(key), Type::u8));
    };
    out_.when(
        ir::equal(size, block_keys), [&] { out_.lanes(out_.index(block_keys), block_keys, mark); },
        [&] {
          for (int i = 0; i < block_keys / 8; ++i)
            out_.store(flags_, out_.index(i), out_.constant(Type::u64, 0));
          out_.lanes(size, block_keys, mark);
        });
    // The product moves the lowest bit of each byte into the highest byte.
    Value bits = out_.constant(Type::u64, 0);
    for (int i = 0; i < block_keys / 8; ++i)
      bits = bits | (out_.load(flags_, out_.index(i)) * 0x0102040810204080U >> 56) << 8 * i;
    return bits;
  }

  /// Visits the block's keys that pass the test, in order, each with its index in the tile.
  void for_each_passing(Value start, const Test& test,
                        const std::function<void(Value, Value)>& visit) {
    const Value left = out_.variable("left", marks(start, test));
    out_.forever([&] {
      const Value bits = out_.read(left);
      out_.when(ir::equal(bits, 0), [&] { out_.jump(true); });
      const Value lane = out_.as_index(count_of_bits(bits ^ (bits - 1)) - 1);
      out_.assign(left, bits & (bits - 1));
      visit(start + lane, out_.load(block_, lane));
    });
  }

  Value count_below(const Candidates& held, Value bound) {
    const Value sums = out_.array("sums", bound.type(), counted_lanes);
    const auto for_each_lane = [&](const ir::Builder::LoopBody& visit) {
      out_.lanes(out_.index(counted_lanes), counted_lanes, visit);
    };
    for_each_lane([&](Value lane) { out_.store(sums, lane, out_.constant(sums.type(), 0)); });
    out_.loop(zero_, out_.read(held.count), counted_lanes, [&](Value first) {
      for_each_lane([&](Value lane) {
        const Value is_below = out_.load(held.keys, first + lane) < bound;
        out_.store(sums, lane, out_.load(sums, lane) + out_.convert(is_below, sums.type()));
      });
    });
    const Value total = out_.variable("total", out_.constant(sums.type(), 0));
    out_.loop(zero_, counted_lanes, 1,
              [&](Value lane) { out_.assign(total, out_.read(total) + out_.load(sums, lane)); });
    return out_.as_index(out_.read(total));
  }

  /// Finds, bit by bit, the highest key that has at most `count` candidates below it.
  void keep_first(const Candidates& held, Value count) {
    const SortTask& task = kernel_.task;
    const auto key_of = [&](std::uint64_t bits) { return out_.constant(task.key_type(), bits); };
    const Value size = out_.read(held.count);
    out_.lanes(out_.index(counted_lanes), counted_lanes,
               [&](Value lane) { out_.store(held.keys, size + lane, key_of(task.last_key())); });
    const Value cut = out_.variable("cut", key_of(0)), below = out_.variable("below", zero_);
    const Value bit = out_.variable("bit", key_of(task.last_key() / 2 + 1));
    out_.forever([&] {
      const Value trial = out_.read(cut) | out_.read(bit), found = count_below(held, trial);
      out_.assign(cut, ir::select(found <= count, trial, out_.read(cut)));
      out_.assign(below, ir::select(found <= count, found, out_.read(below)));
      out_.assign(bit, out_.read(bit) >> 1);
      out_.when(ir::equal(found, count) | ir::equal(out_.read(bit), 0), [&] { out_.jump(true); });
    });
    const Value ties_left = out_.variable("ties_left", count - out_.read(below));
    out_.assign(held.count, zero_);
    out_.assign(held.bound, out_.read(cut));
    out_.loop(zero_, size, 1, [&](Value i) {
      const Value key = out_.load(held.keys, i), place = out_.read(held.count);
      const Value is_tie = ir::equal(key, out_.read(cut)) & (out_.read(ties_left) > 0);
      out_.store(held.keys, place, key);
      out_.store(held.places, place, out_.load(held.places, i));
      out_.assign(ties_left, out_.read(ties_left) - out_.as_index(is_tie));
      add(held.count, (key < out_.read(cut)) | is_tie);
    });
  }

  SelectionKernel& kernel_;
  StepWriter& out_ = kernel_.out;
  std::int64_t max_count_;
  Value zero_ = out_.index(0), one_ = out_.index(1);
  Value block_ = out_.array("block", kernel_.task.key_type(), block_keys);
  Value flags_ = out_.array("flags", Type::u64, block_keys / 8);  ///< a byte for each key
};

}  // namespace

SelectionShape cpu_selection_shape(const SortTask& task, const Target& target) {
  // The candidates then fit the first-level cache.
  constexpr std::int64_t max_tile_count = 2048;
  // The longer a tile, the fewer of its keys pass, so rows are cut only to occupy the threads.
  const std::int64_t tiles = divide_up(target.parallel_groups / 4, task.rows);
  const std::int64_t tile =
      std::clamp<std::int64_t>(divide_up(task.length, tiles), 16 * max_tile_count, UINT32_MAX);
  return {1, tile, max_tile_count};
}

std::unique_ptr<TileSelector> cpu_selector(SelectionKernel& kernel, const SelectionShape& shape,
                                           const Target& /*target*/) {
  return std::make_unique<CpuSelector>(kernel, shape);
}

}  // namespace weft::detail
