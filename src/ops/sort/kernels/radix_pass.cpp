// The kernels of one pass of a radix sort.
#include "ops/sort/kernels/radix_pass.hpp"

#include <algorithm>

#include "loops/schedules.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Passing;
using ir::Value;

static_assert(digit_count == group_items, "each item of a group lays out one digit");

std::int64_t tile_size(const SortTask& task, const Target& target) {
  // Each tile of the CPU has a histogram to clear and scan, so they are few and long.
  constexpr std::int64_t min_host_tile = 1 << 14;
  if (!target.has_groups())
    return std::max<std::int64_t>(divide_up(task.length, target.parallel_groups / 4),
                                  min_host_tile);
  const int bytes =
      size_of(task.type) + (task.sort.gives_positions ? size_of(task.position_type()) : 0);
  // Beside the tile are each subgroup's counters, a target for each digit, and a few sums.
  const int subgroups = group_items / target.subgroup_width;
  const std::int64_t free_bytes =
      target.group_local_bytes() - digit_count * (4 * subgroups + 8) - 64;
  // More keys for each item make longer runs to write, but it holds them and their ranks in
  // registers. A short row takes a smaller tile.
  constexpr int max_item_bytes = 128, max_item_keys = 24;
  const std::int64_t max_keys = std::min<std::int64_t>(
      {free_bytes / group_items / bytes, max_item_bytes / bytes, max_item_keys});
  for (const std::int64_t keys : {2, 8}) {
    if (keys <= max_keys && task.length <= keys * group_items) return keys * group_items;
  }
  return max_keys * group_items;
}

class RadixPass {
 public:
  RadixPass(RadixJob job, const SortTask& task, Slot counts, const Target& target)
      : task_(task),
        job_(job),
        lanes_(target.subgroup_width),
        tile_size_(tile_size(task, target)),
        tile_count_(tiles_per_row(task, target)),
        out_(text("radix_{}_{}", job == RadixJob::count ? "count" : "move",
                  ir::short_name(task.type)),
             target.has_groups() ? group_items : 1, task.is_narrow(), target) {
    const Type bits = integer_type(false, size_of(task.type));
    keys_ = out_.bound("keys", bits, Passing::read_pointer, counts, 0);
    counts_ = out_.bound("counts", out_.index_type(), Passing::write_pointer, counts, 0);
    if (job == RadixJob::move) {
      sorted_keys_ = out_.bound("sorted", bits, Passing::write_pointer, counts, 0);
      positions_ = out_.bound("positions", task.position_type(), Passing::read_pointer, counts, 0);
      sorted_positions_ =
          out_.bound("sorted", task.position_type(), Passing::write_pointer, counts, 0);
    }
    const Value group = out_.as_index(out_.group_index());
    const Value length = out_.number("length", task.length);
    const Value full =
        target.has_groups() ? out_.index(tile_size_) : out_.number("tile", tile_size_);
    row_ = out_.named("row", group / tiles_);
    tile_ = out_.named("tile", group - row_ * tiles_);
    row_start_ = row_ * length;
    start_ = out_.named("start", row_start_ + tile_ * full);
    size_ = out_.named("size", out_.convert(ir::minimum(length - tile_ * full, full), Type::i32));

    if (job == RadixJob::count) target.has_groups() ? count_in_group() : count_on_host();
    else target.has_groups() ? move_in_group() : move_on_host();
  }

  void add_launch(int pass, const PassSlots& slots) {
    out_.set(shift_, std::int64_t{pass} * digit_bits);
    out_.rebind(keys_, slots.keys);
    if (job_ == RadixJob::move) {
      out_.rebind(sorted_keys_, slots.sorted_keys);
      out_.rebind(positions_, slots.positions);
      out_.rebind(sorted_positions_, slots.sorted_positions);
    }
    out_.add_launch(task_.rows * tile_count_);
  }

  void add_to(Plan& plan) { out_.add_to(plan); }

 private:
  Value digit_of(Value part) {
    const Value key = ordered_key(task_, part);
    return out_.convert(key >> out_.convert(shift_, key.type()), Type::i32) & (digit_count - 1);
  }

  Value count_slot(Value digit) {
    return (row_ * digit_count + out_.as_index(digit)) * tiles_ + tile_;
  }

  /// The original position in its row of the tile's key `at`.
  Value position_of(Value at) {
    const Value index = start_ + out_.as_index(at);
    const Value position =
        out_.variable("position", out_.convert(index - row_start_, task_.position_type()));
    out_.when(shift_ > 0, [&] { out_.assign(position, out_.load(positions_, index)); });
    return out_.read(position);
  }

  // When sorting positions, the last pass writes them to the result as i64, and writes no keys.
  void write_key(Value place, Value key, const std::function<Value()>& position) {
    if (!task_.sort.gives_positions) return out_.store(sorted_keys_, place, key);
    const Value from = position();
    out_.when(
        ir::equal(shift_, 8 * size_of(task_.type) - digit_bits),
        [&] {
          out_.store(out_.alias(sorted_positions_, Type::u64), place,
                     out_.convert(from, Type::u64));
        },
        [&] {
          out_.store(sorted_keys_, place, key);
          out_.store(sorted_positions_, place, from);
        });
  }

  /// Visits each key of the tile with its digit. Digits are computed in blocks, which vectorises.
  void for_each_key_on_host(const std::function<void(Value, Value)>& visit) {
    constexpr int lanes = 512;
    const Value digits = out_.array("digits", Type::i32, lanes);
    out_.loop(0, out_.as_index(size_), lanes, [&](Value first) {
      const Value count = ir::minimum(out_.as_index(size_) - first, lanes);
      out_.lanes(count, lanes, [&](Value lane) {
        out_.store(digits, lane, digit_of(out_.load(keys_, start_ + first + lane)));
      });
      out_.loop(0, count, 1, [&](Value lane) { visit(first + lane, out_.load(digits, lane)); });
    });
  }

  void tally_on_host(Value counts) {
    out_.loop(out_.index(0), digit_count, 1,
              [&](Value digit) { out_.store(counts, digit, out_.index(0)); });
    for_each_key_on_host([&](Value /*at*/, Value digit) {
      out_.store(counts, digit, out_.load(counts, digit) + 1);
    });
  }

  void count_on_host() {
    const Value histogram = out_.array("own", Type::i64, digit_count);
    tally_on_host(histogram);
    out_.loop(out_.index(0), digit_count, 1, [&](Value digit) {
      out_.store(counts_, count_slot(digit), out_.load(histogram, digit));
    });
  }

  void move_on_host() {
    const Value next = out_.array("next", Type::i64, digit_count);
    const auto for_each_digit = [&](const ir::Builder::LoopBody& visit) {
      out_.loop(out_.index(0), digit_count, 1, visit);
    };
    out_.when(
        tiles_ > 1,
        [&] {
          for_each_digit([&](Value digit) {
            out_.store(next, digit, row_start_ + out_.load(counts_, count_slot(digit)));
          });
        },
        [&] {
          tally_on_host(next);
          const Value total = out_.variable("total", row_start_);
          for_each_digit([&](Value digit) {
            const Value before = out_.read(total);
            out_.assign(total, before + out_.load(next, digit));
            out_.store(next, digit, before);
          });
        });
    for_each_key_on_host([&](Value at, Value digit) {
      const Value place = out_.load(next, digit);
      out_.store(next, digit, place + 1);
      write_key(place, out_.load(keys_, start_ + at), [&] { return position_of(at); });
    });
  }

  void count_in_group() {
    const int per_item = static_cast<int>(tile_size_ / group_items);
    const Value item = out_.item_index();
    const Value counts = out_.array("counts", Type::u32, digit_count);
    const auto count = [&](Value key) {
      out_.atomic(ir::AtomicKind::add, counts, digit_of(key), {out_.constant(Type::u32, 1)});
    };
    const auto key_at = [&](Value at) { return out_.load(keys_, start_ + out_.as_index(at)); };
    out_.store(counts, item, out_.constant(Type::u32, 0));
    out_.barrier();
    out_.when(
        ir::equal(size_, tile_size_),
        [&] {
          const Value keys = out_.private_array(keys_.type(), per_item);
          out_.unrolled(per_item,
                        [&](Value i) { out_.store(keys, i, key_at(item + i * group_items)); });
          out_.unrolled(per_item, [&](Value i) { count(out_.load(keys, i)); });
        },
        [&] { out_.loop(item, size_, group_items, [&](Value at) { count(key_at(at)); }); });
    out_.barrier();
    out_.store(counts_, count_slot(item), out_.as_index(out_.load(counts, item)));
  }

  /// Turns each subgroup's counts into the position in the tile of its first key of each digit.
  /// Gives, for each digit, what to add to such a position to get the one in the row.
  Value lay_out_digits(Value counters) {
    const int subgroups = group_items / lanes_;
    const Value digit = out_.item_index();
    const Value lane = digit & (lanes_ - 1);
    const Value earlier = out_.variable("earlier", out_.index(0));
    out_.when(tiles_ > 1, [&] { out_.assign(earlier, out_.load(counts_, count_slot(digit))); });
    std::vector<Value> before{out_.constant(Type::i32, 0)};
    for (int i = 0; i < subgroups; ++i)
      before.push_back(before.back() + out_.load(counters, digit + i * digit_count));

    Value through = before.back();
    for (int distance = 1; distance < lanes_; distance *= 2)
      through = through + ir::select(lane >= distance, out_.shuffle(through, digit - distance), 0);
    const Value sums = out_.array("sums", Type::i32, subgroups);
    out_.when(ir::equal(lane, lanes_ - 1), [&] { out_.store(sums, digit / lanes_, through); });
    out_.barrier();
    Value first = through - before.back();
    for (int i = 0; i + 1 < subgroups; ++i)
      first = first + ir::select(digit >= (i + 1) * lanes_, out_.load(sums, out_.index(i)), 0);

    for (int i = 0; i < subgroups; ++i)
      out_.store(counters, digit + i * digit_count, first + before[i]);
    const Value targets = out_.array("targets", out_.index_type(), digit_count);
    out_.store(targets, digit,
               row_start_ + ir::select(tiles_ > 1, out_.read(earlier) - out_.as_index(first), 0));
    return targets;
  }

  // Each subgroup ranks a contiguous part of the tile, one key for each lane at a time. The tile is
  // then sorted in local memory, so that the writes coalesce. Padding beyond the end of a row takes
  // the last digit, which leaves the real keys in front.
  void move_in_group() {
    const int per_item = static_cast<int>(tile_size_ / group_items);
    const Value item = out_.item_index();
    const Value lane = item & (lanes_ - 1);
    out_.set_resident_groups(3);  // caps the registers, so that groups hide each other's barriers
    const Value first = (item - lane) * per_item + lane;
    const Value subgroup_counters = item / lanes_ * digit_count;
    const Value counters =
        out_.array("counters", Type::i32, std::int64_t{group_items} / lanes_ * digit_count);
    const Value keys = out_.private_array(keys_.type(), per_item);
    const Value ranks = out_.private_array(Type::i32, per_item);  // with the digit in the low bits

    const auto load_keys = [&](bool whole) {
      out_.unrolled(per_item, [&](Value i) {
        const Value at = whole ? first + i * lanes_ : ir::minimum(first + i * lanes_, size_ - 1);
        out_.store(keys, i, out_.load(keys_, start_ + out_.as_index(at)));
      });
    };
    out_.when(
        ir::equal(size_, tile_size_), [&] { load_keys(true); }, [&] { load_keys(false); });
    for (int i = 0; i < group_items / lanes_; ++i)
      out_.store(counters, item + i * digit_count, out_.constant(Type::i32, 0));
    out_.barrier();
    const Type mask = integer_type(false, lanes_ / 8);
    const Value lower_lanes = (1 << out_.convert(lane, mask)) - 1;
    const auto count_of = [&](Value bits) {
      return out_.convert(ir::call(Op::bitwise_count, {bits}), Type::i32);
    };
    out_.unrolled(per_item, [&](Value i) {
      const Value digit =
          ir::select(i * lanes_ < size_ - first, digit_of(out_.load(keys, i)), digit_count - 1);
      const Value peers = out_.convert(out_.match(out_.convert(digit, Type::u32)), mask);
      const Value rank =
          out_.load(counters, subgroup_counters + digit) + count_of(peers & lower_lanes);
      out_.subgroup_barrier();
      out_.when(ir::equal(peers >> out_.convert(lane, mask), 1),
                [&] { out_.store(counters, subgroup_counters + digit, rank + 1); });
      out_.subgroup_barrier();
      out_.store(ranks, i, rank * digit_count + digit);
    });
    out_.barrier();
    const Value targets = lay_out_digits(counters);
    out_.barrier();

    const Value tile = out_.array("tile", keys_.type(), tile_size_);
    const Value positions = out_.array("positions", task_.position_type(), tile_size_);
    out_.unrolled(per_item, [&](Value i) {
      const Value both = out_.load(ranks, i);
      const Value place = out_.load(counters, subgroup_counters + (both & (digit_count - 1))) +
                          (both >> digit_bits);
      out_.store(tile, place, out_.load(keys, i));
      if (task_.sort.gives_positions)
        out_.store(positions, place, position_of(ir::minimum(first + i * lanes_, size_ - 1)));
    });
    out_.barrier();
    const auto send = [&](Value at) {
      const Value key = out_.load(tile, at);
      write_key(out_.load(targets, digit_of(key)) + out_.as_index(at), key,
                [&] { return out_.load(positions, at); });
    };
    out_.when(
        ir::equal(size_, tile_size_),
        [&] { out_.unrolled(per_item, [&](Value i) { send(item + i * group_items); }); },
        [&] { out_.loop(item, size_, group_items, send); });
  }

  SortTask task_;
  RadixJob job_;
  int lanes_;
  std::int64_t tile_size_;
  std::int64_t tile_count_;
  StepWriter out_;

  Value shift_ = out_.number("shift", 0, Type::i32);
  Value tiles_ = out_.number("tiles", tile_count_);
  Value keys_, counts_, sorted_keys_, positions_, sorted_positions_;
  Value row_, tile_, row_start_;
  Value start_;  ///< of the tile, among all keys
  Value size_;   ///< of this tile, as i32
};

}  // namespace

Value ordered_key(const SortTask& task, Value element) {
  const std::uint64_t reversal =
      task.sort.descending ? UINT64_MAX >> (64 - 8 * size_of(task.type)) : 0;
  const Value key = ir::sort_key(element, task.type);
  return key ^ key.builder->constant(key.type(), reversal);
}

std::int64_t tiles_per_row(const SortTask& task, const Target& target) {
  return divide_up(task.length, tile_size(task, target));
}

void add_radix_launches(RadixJob job, const SortTask& task, Slot counts,
                        const std::vector<PassSlots>& passes, const Target& target, Plan& plan) {
  RadixPass kernel(job, task, counts, target);
  for (int pass = 0; const PassSlots& slots : passes) kernel.add_launch(pass++, slots);
  kernel.add_to(plan);
}

}  // namespace weft::detail
