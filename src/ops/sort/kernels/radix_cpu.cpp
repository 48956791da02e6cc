// The passes of a radix sort on the CPU. Each counts its tiles' digits, scans the counts and moves
// the keys. A row of one tile needs only the last of those kernels.
#include "ops/sort/kernels/radix.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// Each tile has a histogram to clear and scan, so they are few and long.
std::int64_t cpu_radix_tile(const SortTask& task, const Target& target) {
  return std::max<std::int64_t>(divide_up(task.length, target.parallel_groups / 4), 1 << 14);
}

class CpuRadixKernel {
 public:
  CpuRadixKernel(const char* job, const SortTask& task, const std::vector<RadixPass>& passes,
                 Slot counts, const Target& target)
      : passes_(passes),
        out_(text("radix_{}_{}", job, ir::short_name(task.type)), 1, task.is_narrow(), target),
        arguments_(out_, task, passes[0]),
        counts_(out_.bound("counts", Type::i64, ir::Passing::write_pointer, counts, 0)) {
    const std::int64_t tile = cpu_radix_tile(task, target), tiles = divide_up(task.length, tile);
    const Value length = out_.number("length", task.length), full = out_.number("tile", tile);
    groups_ = task.rows * tiles;
    tiles_ = out_.number("tiles", tiles);
    row_ = out_.named("row", out_.group_index() / tiles_);
    tile_ = out_.named("tile", out_.group_index() - row_ * tiles_);
    row_start_ = row_ * length;
    start_ = out_.named("start", row_start_ + tile_ * full);
    size_ = out_.named("size", ir::minimum(length - tile_ * full, full));
  }

  /// Writes the histogram of each tile's digits, ordered by row, then digit, then tile.
  void count() {
    const Value histogram = out_.array("own", Type::i64, digit_count);
    tally(histogram);
    for_each_digit(
        [&](Value digit) { out_.store(counts_, count_slot(digit), out_.load(histogram, digit)); });
  }

  void move() {
    const Value next = out_.array("next", Type::i64, digit_count);
    out_.when(
        tiles_ > 1,
        [&] {
          for_each_digit([&](Value digit) {
            out_.store(next, digit, row_start_ + out_.load(counts_, count_slot(digit)));
          });
        },
        [&] {
          tally(next);
          const Value total = out_.variable("total", row_start_);
          for_each_digit([&](Value digit) {
            const Value before = out_.read(total);
            out_.assign(total, before + out_.load(next, digit));
            out_.store(next, digit, before);
          });
        });
    const KeyReader& source = arguments_.source();
    for_each_key([&](Value index, Value digit) {
      const Value place = out_.load(next, digit);
      out_.store(next, digit, place + 1);
      arguments_.write(place, source.element(index),
                       [&] { return source.position(index, row_start_); });
    });
  }

  /// Adds the kernel to the plan, and gives its launch for each pass.
  std::vector<Step> launches(Plan& plan) {
    for (int digit = 0; const RadixPass& pass : passes_) {
      arguments_.rebind(digit++, pass);
      out_.add_launch(groups_);
    }
    return steps_of(plan, [&] { out_.add_to(plan); });
  }

 private:
  Value count_slot(Value digit) { return (row_ * digit_count + digit) * tiles_ + tile_; }

  void for_each_digit(const ir::Builder::LoopBody& visit) {
    out_.loop(out_.index(0), digit_count, 1, visit);
  }

  /// Visits each key of the tile with its digit. Digits are computed in blocks, which vectorises.
  void for_each_key(const std::function<void(Value, Value)>& visit) {
    constexpr int lanes = 512;
    const Value digits = out_.array("digits", Type::i32, lanes);
    out_.loop(start_, start_ + size_, lanes, [&](Value first) {
      const Value count = ir::minimum(start_ + size_ - first, lanes);
      out_.lanes(count, lanes, [&](Value lane) {
        out_.store(digits, lane, arguments_.digit_of(arguments_.source().element(first + lane)));
      });
      out_.loop(0, count, 1, [&](Value lane) { visit(first + lane, out_.load(digits, lane)); });
    });
  }

  void tally(Value counts) {
    for_each_digit([&](Value digit) { out_.store(counts, digit, out_.index(0)); });
    for_each_key([&](Value /*index*/, Value digit) {
      out_.store(counts, digit, out_.load(counts, digit) + 1);
    });
  }

  const std::vector<RadixPass>& passes_;
  StepWriter out_;
  RadixArguments arguments_;
  Value counts_;
  std::int64_t groups_ = 0;
  Value tiles_, row_, tile_, row_start_;
  Value start_;  ///< of the tile, among all keys
  Value size_;   ///< of this tile
};

}  // namespace

void add_cpu_radix_passes(const SortTask& task, const std::vector<RadixPass>& passes,
                          const Target& target, Plan& plan) {
  const std::int64_t tiles = divide_up(task.length, cpu_radix_tile(task, target));
  const Slot counts =
      tiles > 1 ? plan.add_temporary(task.rows * tiles * digit_count * 8) : passes[0].keys;
  CpuRadixKernel mover("move", task, passes, counts, target);
  mover.move();
  const std::vector<Step> moving = mover.launches(plan);
  if (tiles == 1) {
    plan.steps.insert(plan.steps.end(), moving.begin(), moving.end());
    return;
  }
  CpuRadixKernel counter("count", task, passes, counts, target);
  counter.count();
  const std::vector<Step> counting = counter.launches(plan);
  const std::vector<Step> summing = steps_of(plan, [&] {
    add_running_counts(counts, Type::i64, task.rows, tiles * digit_count, target, plan);
  });
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    plan.steps.push_back(counting[pass]);
    plan.steps.insert(plan.steps.end(), summing.begin(), summing.end());
    plan.steps.push_back(moving[pass]);
  }
}

}  // namespace weft::detail
