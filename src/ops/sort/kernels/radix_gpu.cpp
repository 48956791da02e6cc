// The passes of a radix sort on a GPU, after A. Adinets and D. Merrill, "Onesweep" (2022). One
// kernel counts all digits of each row. Each pass then reads the keys once, and a tile learns where
// its keys go by looking back at the counts of the tiles before it.
#include "loops/schedules.hpp"
#include "ops/sort/kernels/prefix_sums.hpp"
#include "ops/sort/kernels/radix.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::AtomicKind;
using ir::Passing;
using ir::Value;

static_assert(digit_count == group_items, "each item of a group lays out one digit");

/// Counts in global memory. A tile's status keeps its state in their two highest bits.
Type radix_count_type(const SortTask& task) {
  return task.length < (1 << 30) - (1 << 16) ? Type::u32 : Type::u64;
}

/// Adds up how often each digit occurs, ordered by row, then pass, then digit. It first zeroes the
/// whole temporary, which these totals begin.
void count_all_digits(const SortTask& task, const KeyRows& from, Slot totals, const Target& target,
                      Plan& plan) {
  constexpr int item_keys = 8, chunk = item_keys * group_items;
  StepWriter out(text("radix_count_{}", ir::short_name(task.type)), group_items, task.is_narrow(),
                 target);
  const KeyReader source(out, task, from);
  // Each group ends with an atomic for each counter, so it takes many chunks.
  const std::int64_t chunks = std::clamp<std::int64_t>(
      divide_up(task.rows * task.length / chunk, target.parallel_groups), 2, 1 << 16);
  const std::int64_t parts = divide_up(task.length, chunks * chunk);
  const Value item = out.item_index(), group = out.as_index(out.group_index());
  const Value length = out.number("length", task.length), part = out.number("part", chunks * chunk);
  const Value per_row = out.number("parts", parts), row = group / per_row;
  const Value skipped = (group - row * per_row) * part, start = row * length + skipped;
  const Value size = out.convert(ir::minimum(length - skipped, part), Type::i32);

  const Value counts = out.array("counts", Type::u32, std::int64_t{task.digits()} * digit_count);
  const auto count = [&](Value element) {
    const Value key = ordered_key(task, element);
    for (int pass = 0; pass < task.digits(); ++pass) {
      const Value digit = out.convert(key >> pass * digit_bits, Type::i32) & (digit_count - 1);
      out.atomic(AtomicKind::add, counts, digit + pass * digit_count, {out.constant(Type::u32, 1)});
    }
  };
  const auto element_at = [&](Value at) { return source.element(start + out.as_index(at)); };
  for (int pass = 0; pass < task.digits(); ++pass)
    out.store(counts, item + pass * digit_count, out.constant(Type::u32, 0));
  out.barrier();
  const Value whole = size / chunk * chunk;
  const Value elements = out.private_array(task.bits_type(), item_keys);
  out.loop(item, whole, chunk, [&](Value at) {
    out.unrolled(item_keys,
                 [&](Value i) { out.store(elements, i, element_at(at + i * group_items)); });
    out.unrolled(item_keys, [&](Value i) { count(out.load(elements, i)); });
  });
  out.loop(whole + item, size, group_items, [&](Value at) { count(element_at(at)); });
  out.barrier();
  const Value sums = out.bound("totals", radix_count_type(task), Passing::write_pointer, totals, 0);
  for (int pass = 0; pass < task.digits(); ++pass) {
    const Value at = item + pass * digit_count;
    out.atomic(AtomicKind::add, sums, row * (task.digits() * digit_count) + out.as_index(at),
               {out.convert(out.load(counts, at), sums.type())});
  }
  out.clear_first(totals);
  out.add_launch(task.rows * parts);
  out.add_to(plan);
}

int radix_item_keys(const SortTask& task, const Target& target) {
  const int bytes =
      size_of(task.type) + (task.sort.gives_positions ? size_of(task.position_type) : 0);
  // Beside the tile are each subgroup's counters, a target for each digit, and a few sums.
  const int subgroups = group_items / target.subgroup_width;
  const std::int64_t free_bytes =
      target.group_local_bytes() - digit_count * (4 * subgroups + 8) - 256;
  // More keys for each item make longer runs to write, but it holds them and their ranks in
  // registers. On an H100, 28 floats take 0.91 of the time of 24, and 32 gain no more.
  constexpr int max_item_bytes = 128, max_item_keys = 28;
  return std::min(
      {static_cast<int>(free_bytes / group_items / bytes), max_item_bytes / bytes, max_item_keys});
}

/// Each subgroup ranks a contiguous part of the tile, one key for each lane at a time. The tile is
/// then sorted in local memory, so that the writes coalesce. Padding beyond the end of a row takes
/// the last digit, which leaves the real keys in front.
class GpuRadixKernel {
 public:
  GpuRadixKernel(const SortTask& task, const RadixPass& pass, const Target& target)
      : task_(task),
        lanes_(target.subgroup_width),
        item_keys_(radix_item_keys(task, target)),
        out_(text("radix_move_{}", ir::short_name(task.type)), group_items, task.is_narrow(),
             target),
        arguments_(out_, task, pass) {
    // `add_to` binds these three.
    totals_ = out_.bound("totals", count_type_, Passing::read_pointer, pass.keys, 0);
    statuses_ = out_.bound("statuses", count_type_, Passing::write_pointer, pass.keys, 0);
    next_statuses_ = out_.bound("next", count_type_, Passing::write_pointer, pass.keys, 0);
    // Caps the registers, so that groups hide each other's barriers.
    out_.set_resident_groups(3);

    take_tile();
    load_keys();
    rank_keys();
    const auto [count, first] = lay_out_digits();
    sort_tile();
    out_.store(targets_, item_,
               row_start_ + out_.as_index(look_back(count)) - out_.as_index(first));
    out_.barrier();
    write_tile();
    if (task.digits() > 1) clear_next_status();
  }

  /// Passes take turns with two sets of statuses, and each zeroes those of the next.
  void add_to(const std::vector<RadixPass>& passes, const Target& target, Plan& plan) {
    const std::int64_t groups = task_.rows * divide_up(task_.length, tile_size_);
    const std::int64_t digit_bytes = std::int64_t{digit_count} * size_of(count_type_);
    const std::int64_t total_bytes = task_.rows * task_.digits() * digit_bytes;
    const std::int64_t status_bytes = (groups + 1) * digit_bytes;
    const Slot counts =
        plan.add_temporary(total_bytes + std::min(task_.digits(), 2) * status_bytes);
    count_all_digits(task_, passes[0].from, counts, target, plan);
    out_.rebind(totals_, counts);
    for (int digit = 0; digit < task_.digits(); ++digit) {
      arguments_.rebind(digit, passes[digit]);
      out_.rebind(statuses_, counts, total_bytes + digit % 2 * status_bytes);
      out_.rebind(next_statuses_, counts, total_bytes + (digit + 1) % 2 * status_bytes);
      out_.add_launch(groups);
    }
    out_.add_to(plan);
  }

 private:
  /// Tiles are taken from a counter, so a group waits only for groups that have started.
  void take_tile() {
    const Value ticket = out_.array("ticket", out_.index_type(), 1), zero = out_.index(0);
    out_.when(ir::equal(item_, 0), [&] {
      const Value one = out_.constant(count_type_, 1);
      out_.store(ticket, zero, out_.as_index(out_.atomic(AtomicKind::add, statuses_, zero, {one})));
    });
    for (int i = 0; i < subgroups_; ++i)
      out_.store(counters_, item_ + i * digit_count, out_.constant(Type::i32, 0));
    out_.barrier();
    const Value group = out_.load(ticket, zero), length = out_.number("length", task_.length);
    const Divisor tiles = out_.divisor("tiles", divide_up(task_.length, tile_size_));
    row_ = out_.named("row", tiles.divide(group));
    tile_ = out_.named("tile", group - row_ * tiles.value);
    status_ = (group + 1) * digit_count + out_.as_index(item_);
    row_start_ = row_ * length;
    start_ = out_.named("start", row_start_ + tile_ * tile_size_);
    size_ = out_.named(
        "size", out_.convert(ir::minimum(length - tile_ * tile_size_, tile_size_), Type::i32));
  }

  /// Where the item's key `i` lies among all keys. Padding repeats the tile's last key.
  Value index_of(Value i) {
    return start_ + out_.as_index(ir::minimum(first_ + i * lanes_, size_ - 1));
  }

  void load_keys() {
    const KeyReader& source = arguments_.source();
    const Value padding = out_.constant(task_.bits_type(), last_element());
    out_.when(
        ir::equal(size_, tile_size_),
        [&] {
          out_.unrolled(item_keys_, [&](Value i) {
            out_.store(keys_, i, source.element(start_ + out_.as_index(first_ + i * lanes_)));
          });
        },
        [&] {
          out_.unrolled(item_keys_, [&](Value i) {
            out_.store(
                keys_, i,
                ir::select(first_ + i * lanes_ < size_, source.element(index_of(i)), padding));
          });
        });
  }

  /// The element that goes last. Descending floats have none whose digits are all the last, so
  /// `rank_keys` tests for their padding.
  std::uint64_t last_element() const {
    const std::uint64_t ones = task_.last_key(), sign = ones / 2 + 1;
    if (kind_of(task_.type) == Kind::floating) return ones;
    return (task_.sort.descending ? 0 : ones) ^ (is_signed(task_.type) ? sign : 0);
  }

  void rank_keys() {
    const Type mask = integer_type(false, lanes_ / 8);
    const Value lower_lanes = (1 << out_.convert(lane_, mask)) - 1;
    out_.unrolled(item_keys_, [&](Value i) {
      Value digit = arguments_.digit_of(out_.load(keys_, i));
      if (kind_of(task_.type) == Kind::floating && task_.sort.descending)
        digit = ir::select(i * lanes_ < size_ - first_, digit, digit_count - 1);
      const Value peers = out_.convert(out_.match(out_.convert(digit, Type::u32)), mask);
      const Value counter = own_counters_ + digit;
      const Value rank = out_.load(counters_, counter) + count_of_bits(peers & lower_lanes);
      out_.subgroup_barrier();
      out_.when(ir::equal(peers >> out_.convert(lane_, mask), 1),
                [&] { out_.store(counters_, counter, rank + 1); });
      out_.subgroup_barrier();
      out_.store(ranks_, i, rank * (1 << 16) + counter);
    });
    out_.barrier();
  }

  std::uint64_t counted_flag() const { return std::uint64_t{1} << (8 * size_of(count_type_) - 2); }

  /// Publishes the tile's count of the item's digit, and turns each subgroup's count into the
  /// position in the tile of its first such key. Gives the count and the first of those positions.
  std::pair<Value, Value> lay_out_digits() {
    std::vector<Value> before{out_.constant(Type::i32, 0)};
    for (int i = 0; i < subgroups_; ++i)
      before.push_back(before.back() + out_.load(counters_, item_ + i * digit_count));
    const Value count = out_.convert(before.back(), count_type_);
    out_.when(tile_ > 0,
              [&] { out_.atomic(AtomicKind::add, statuses_, status_, {count + counted_flag()}); });
    const Value first = sum_before_item(before.back(), lanes_);
    for (int i = 0; i < subgroups_; ++i)
      out_.store(counters_, item_ + i * digit_count, first + before[i]);
    out_.barrier();
    return {count, first};
  }

  void sort_tile() {
    out_.unrolled(item_keys_, [&](Value i) {
      const Value both = out_.load(ranks_, i);
      const Value place = out_.load(counters_, both & 0xffff) + (both >> 16);
      out_.store(tile_keys_, place, out_.load(keys_, i));
      if (task_.sort.gives_positions)
        out_.store(tile_positions_, place, arguments_.source().position(index_of(i), row_start_));
    });
  }

  /// Where in the row the tile's keys of the item's digit begin. A status is 0 at first. With the
  /// flag once, it holds its tile's count; with the flag twice, where the next tile's keys begin.
  Value look_back(Value count) {
    const std::uint64_t counted = counted_flag(), placed = 2 * counted;
    const Value begin = out_.variable("begin", out_.constant(count_type_, 0));
    const auto start_row = [&] {
      const Value pass = row_ * task_.digits() + out_.as_index(arguments_.pass());
      const Value total = out_.load(totals_, pass * digit_count + out_.as_index(item_));
      out_.assign(begin, sum_before_item(total, lanes_));
      out_.atomic(AtomicKind::add, statuses_, status_, {out_.read(begin) + count + placed});
    };
    const auto follow = [&] {
      // Several statuses are read at once, as each read takes longer than it takes to start a tile.
      // On an H100, a window of 1 takes 5% longer, and one of 4 takes 7% longer.
      constexpr int window = 2;
      const Value next = out_.variable("next", status_ - digit_count);
      out_.forever([&] {
        const Value at = out_.read(next);
        std::vector<Value> seen(window);
        for (int i = 0; i < window; ++i) {
          const Value index = ir::maximum(at - i * digit_count, out_.as_index(item_));
          seen[i] = out_.atomic(AtomicKind::load, statuses_, index, {});
        }
        Value goes_on = out_.constant(Type::b8, true), is_placed = !goes_on;
        Value sum = out_.read(begin), reached = at;
        for (const Value status : seen) {
          const Value counts = goes_on & (status >= counted);
          sum = sum + ir::select(counts, status & (counted - 1), 0);
          reached = ir::select(counts, reached - digit_count, reached);
          is_placed = is_placed | (goes_on & (status >= placed));
          goes_on = counts & (status < placed);
        }
        out_.assign(begin, sum);
        out_.assign(next, reached);
        out_.when(is_placed, [&] { out_.jump(true); });
      });
      out_.atomic(AtomicKind::add, statuses_, status_, {out_.read(begin) + counted});
    };
    out_.when(ir::equal(tile_, 0), start_row, follow);
    return out_.read(begin);
  }

  void write_tile() {
    const auto send = [&](Value at) {
      const Value key = out_.load(tile_keys_, at);
      arguments_.write(out_.load(targets_, arguments_.digit_of(key)) + out_.as_index(at), key,
                       [&] { return out_.load(tile_positions_, at); });
    };
    out_.when(
        ir::equal(size_, tile_size_),
        [&] { out_.unrolled(item_keys_, [&](Value i) { send(item_ + i * group_items); }); },
        [&] { out_.loop(item_, size_, group_items, send); });
  }

  void clear_next_status() {
    const Value zero = out_.constant(count_type_, 0);
    out_.store(next_statuses_, status_, zero);
    out_.when(ir::equal(status_, digit_count),
              [&] { out_.store(next_statuses_, out_.index(0), zero); });
  }

  const SortTask& task_;
  int lanes_;
  int subgroups_ = group_items / lanes_;
  int item_keys_;
  std::int64_t tile_size_ = std::int64_t{item_keys_} * group_items;
  Type count_type_ = radix_count_type(task_);
  StepWriter out_;
  RadixArguments arguments_;

  Value item_ = out_.item_index();
  Value lane_ = item_ & (lanes_ - 1);
  Value first_ = (item_ - lane_) * item_keys_ + lane_;  ///< the item's first key in the tile
  Value own_counters_ = item_ / lanes_ * digit_count;
  Value counters_ = out_.array("counters", Type::i32, std::int64_t{subgroups_} * digit_count);
  /// For each digit, what to add to a position in the sorted tile to get the one among all keys.
  Value targets_ = out_.array("targets", out_.index_type(), digit_count);
  Value tile_keys_ = out_.array("tile", task_.bits_type(), tile_size_);
  Value tile_positions_ = out_.array("positions", task_.position_type, tile_size_);
  Value keys_ = out_.private_array(task_.bits_type(), item_keys_);
  /// Each key's rank among its subgroup's keys of that digit, and in the low half its counter.
  Value ranks_ = out_.private_array(Type::i32, item_keys_);

  Value totals_;
  Value statuses_;  ///< the counter of tiles, padded to a tile's size, and then each tile's
  Value next_statuses_;
  Value row_, tile_, row_start_;
  Value status_;  ///< the index of this tile's status for the item's digit
  Value start_;   ///< of the tile, among all keys
  Value size_;    ///< of this tile, as i32
};

}  // namespace

void add_gpu_radix_passes(const SortTask& task, const std::vector<RadixPass>& passes,
                          const Target& target, Plan& plan) {
  GpuRadixKernel(task, passes[0], target).add_to(passes, target, plan);
}

}  // namespace weft::detail
