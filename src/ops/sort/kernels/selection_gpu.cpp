// Selection on a GPU. Each item holds a few consecutive keys in registers, and the group counts
// their digits in local memory.
#include "ops/sort/kernels/prefix_sums.hpp"
#include "ops/sort/kernels/selection.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class GpuSelector final : public TileSelector {
 public:
  GpuSelector(SelectionKernel& kernel, const SelectionShape& shape, const Target& target)
      : kernel_(kernel),
        lanes_(target.subgroup_width),
        items_(shape.items),
        item_keys_(static_cast<int>(shape.tile / shape.items)) {}

  /// Every subgroup scans the whole histogram, so none has to wait for the answer.
  void narrow(const CutSearch& search, Value histograms, Value first) override {
    const int lane_digits = digit_count / lanes_;
    const Value wanted = search.wanted();
    const auto count_of = [&](Value digit) {
      return out_.convert(out_.load(histograms, first + out_.convert(digit, first.type())),
                          wanted.type());
    };
    std::vector<Value> through;
    for (int i = 0; i < lane_digits; ++i) {
      const Value count = count_of((item_ & (lanes_ - 1)) * lane_digits + i);
      through.push_back(i == 0 ? count : through.back() + count);
    }
    const Value after = sum_through_lane(through.back(), lanes_), before = after - through.back();
    Value passed = out_.constant(Type::i32, 0), below = out_.constant(wanted.type(), 0);
    for (int i = 0; i + 1 < lane_digits; ++i) {
      const Value is_passed = through[i] < wanted - before;
      passed = ir::select(is_passed, i + 1, passed);
      below = ir::select(is_passed, through[i], below);
    }
    const Value lane = count_of_bits(out_.ballot(after < wanted));
    const Value digit = lane * lane_digits + out_.shuffle(passed, lane);
    search.narrow(digit, out_.shuffle(before + below, lane), count_of(digit));
  }

  /// The loads coalesce, and local memory rearranges them. Padding takes the last key. It also
  /// comes last among ties, so it is never taken.
  void load() override {
    const SortTask& task = kernel_.task;
    const Value size = out_.convert(kernel_.size, Type::i32);
    const Value tile = out_.array("tile", task.key_type(), std::int64_t{items_} * (item_keys_ + 1));
    out_.unrolled(item_keys_, [&](Value i) {
      const Value at = item_ + i * items_, key = kernel_.key(ir::minimum(at, size - 1));
      out_.store(tile, item_ + item_ / item_keys_ + i * (items_ + items_ / item_keys_),
                 ir::select(at < size, key, task.last_key()));
    });
    for_each_share(task.digits() * digit_count,
                   [&](Value at) { out_.store(histograms_, at, out_.constant(Type::u32, 0)); });
    out_.barrier();
    out_.unrolled(item_keys_, [&](Value i) {
      out_.store(keys_, i, out_.load(tile, item_ * (item_keys_ + 1) + i));
    });
  }

  void add_digits(const CutSearch& search, Value histograms, Value first) override {
    count_digits(search, out_.constant(Type::i32, 0));
    for_each_share(digit_count, [&](Value digit) {
      const Value count = out_.convert(out_.load(histograms_, digit), histograms.type());
      out_.when(count > 0, [&] {
        out_.atomic(ir::AtomicKind::add, histograms, first + out_.as_index(digit), {count});
      });
    });
  }

  void count(const Cut& cut, const std::function<void(Value, Value)>& store) override {
    const Value own = marks_of(cut).counts(), all = sum_before_item(own, lanes_) + own;
    out_.when(ir::equal(item_, items_ - 1), [&] { store(all & 0xffff, all >> 16); });
  }

  void take(const Cut& cut, Value below, Value tied) override {
    const Marks marks = marks_of(cut);
    const Value before = sum_before_item(marks.counts(), lanes_), ties = out_.as_index(cut.ties);
    const Value earlier_ties = ir::minimum(tied + out_.as_index(before >> 16), ties);
    const Value place =
        out_.variable("place", below + out_.as_index(before & 0xffff) + earlier_ties);
    const Value ties_left = out_.variable("ties_left", ties - earlier_ties);
    const Value left = out_.variable("left", marks.below | marks.tied);
    out_.forever([&] {
      const Value rest = out_.read(left) & ir::select(out_.read(ties_left) > 0, -1, marks.below);
      out_.when(ir::equal(rest, 0), [&] { out_.jump(true); });
      const Value bit = rest & -rest;
      kernel_.take(item_ * item_keys_ + count_of_bits(bit - 1), out_.read(place));
      out_.assign(place, out_.read(place) + 1);
      out_.assign(ties_left, out_.read(ties_left) - out_.as_index((bit & marks.tied) > 0));
      out_.assign(left, rest - bit);
    });
  }

  void select_in_tile() override {
    load();
    const CutSearch search(out_, kernel_.task,
                           out_.convert(ir::minimum(kernel_.count, kernel_.size), Type::i32));
    const Value end = out_.constant(Type::i32, kernel_.task.digits() * digit_count);
    out_.loop(0, end, digit_count, [&](Value first) {
      out_.when(search.is_open(), [&] {
        count_digits(search, first);
        narrow(search, histograms_, first);
      });
    });
    take(search.cut(), kernel_.tile * kernel_.count, out_.index(0));
  }

 private:
  /// A bit for each of the item's keys.
  struct Marks {
    Value below, tied;

    /// Both counts in one word, so that one scan adds them up.
    Value counts() const { return count_of_bits(below) + count_of_bits(tied) * (1 << 16); }
  };

  Marks marks_of(const Cut& cut) {
    Marks marks{out_.constant(Type::i32, 0), out_.constant(Type::i32, 0)};
    for (int i = 0; i < item_keys_; ++i) {
      const Value key = out_.load(keys_, out_.constant(Type::i32, i));
      marks.below = ir::select(cut.is_below(key), marks.below + (1 << i), marks.below);
      marks.tied = ir::select(cut.is_tied(key), marks.tied + (1 << i), marks.tied);
    }
    return marks;
  }

  /// Shares the numbers below `count` among the items.
  void for_each_share(int count, const ir::Builder::LoopBody& visit) {
    if (count % items_ != 0) return out_.loop(item_, count, items_, visit);
    out_.unrolled(count / items_, [&](Value i) { visit(item_ + i * items_); });
  }

  void count_digits(const CutSearch& search, Value first) {
    out_.unrolled(item_keys_, [&](Value i) {
      const Value digit = search.next_digit(out_.load(keys_, i));
      out_.when(digit < digit_count, [&] {
        out_.atomic(ir::AtomicKind::add, histograms_, first + out_.convert(digit, Type::i32),
                    {out_.constant(Type::u32, 1)});
      });
    });
    out_.barrier();
  }

  SelectionKernel& kernel_;
  StepWriter& out_ = kernel_.out;
  int lanes_;
  int items_;
  int item_keys_;
  Value item_ = out_.item_index();
  Value keys_ = out_.private_array(kernel_.task.key_type(), item_keys_);
  Value histograms_ =
      out_.array("histograms", Type::u32, std::int64_t{kernel_.task.digits()} * digit_count);
};

}  // namespace

SelectionShape gpu_selection_shape(const SortTask& task, const Target& target) {
  // More keys for each item spread the cost of scanning a histogram, but take more registers.
  constexpr int max_item_keys = 16;
  // A larger group leaves fewer keys to the next round, but waits longer at its barriers. On an
  // H100, a group of 512 takes a tenth longer for each key than one of 256.
  const int max_items = task.count > 256 ? 512 : 256;
  const auto fits = [&](int items) {
    const int bytes = items * (max_item_keys + 1) * size_of(task.key_type()) +
                      task.digits() * digit_count * 4 + 64;
    return items <= max_items && bytes <= target.group_local_bytes();
  };
  int items = target.subgroup_width, item_keys = max_item_keys;
  while (task.length > std::int64_t{items} * item_keys && fits(2 * items)) items *= 2;
  while (task.length <= std::int64_t{items} * item_keys / 2) item_keys /= 2;
  const std::int64_t tile = std::int64_t{items} * item_keys;
  // With a larger count, the rounds would shorten a row too slowly.
  return {items, tile, task.length <= tile ? tile : tile / 4};
}

std::unique_ptr<TileSelector> gpu_selector(SelectionKernel& kernel, const SelectionShape& shape,
                                           const Target& target) {
  return std::make_unique<GpuSelector>(kernel, shape, target);
}

}  // namespace weft::detail
