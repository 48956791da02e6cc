// The launches of a selection, and the parts of its kernels that all devices share.
#include "ops/sort/kernels/selection.hpp"

#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail {

using ir::Value;

CutSearch::CutSearch(ir::Builder& out, const SortTask& task, Value wanted)
    : out_(out),
      prefix_(out.variable("prefix", out.constant(task.key_type(), 0))),
      shift_(out.variable("shift", out.constant(task.key_type(), task.digits() * digit_bits))),
      ties_(out.variable("ties", wanted)),
      is_open_(out.variable("is_open", out.constant(Type::b8, true))) {}

Value CutSearch::next_digit(Value key) const {
  return (key >> (out_.read(shift_) - digit_bits)) - out_.read(prefix_) * digit_count;
}

void CutSearch::narrow(Value digit, Value below, Value equal) const {
  const Value ties = wanted() - below;
  out_.assign(prefix_, out_.read(prefix_) * digit_count + out_.convert(digit, prefix_.type()));
  out_.assign(shift_, out_.read(shift_) - digit_bits);
  out_.assign(ties_, ties);
  out_.assign(is_open_, ties < equal);
}

SelectionKernel::SelectionKernel(const char* name, const SortTask& whole, int items,
                                 std::int64_t max_tile, Slot keys, const Target& target)
    : task(whole),
      out(text("{}_{}", name, ir::short_name(task.type)), items, task.is_narrow(), target),
      count(out.number("count", task.count)),
      tiles(out.number("tiles", 0)),
      max_tile_(max_tile),
      source_(out, task, {keys}),
      length_(out.number("length", 0)),
      selected_length_(out.number("selected_length", 0)),
      keys_(out.bound("selected", task.bits_type(), ir::Passing::write_pointer, keys, 0)),
      positions_(out.bound("selected", task.position_type, ir::Passing::write_pointer, keys, 0)) {
  const Value group = out.as_index(out.group_index()), full = out.number("tile", max_tile);
  row = out.named("row", group / tiles);
  tile = out.named("tile", group - row * tiles);
  size = out.named("size", ir::minimum(length_ - tile * full, full));
  row_start_ = row * length_;
  start_ = out.named("start", row_start_ + tile * full);
}

std::int64_t SelectionKernel::rebind(const KeyRows& from, std::int64_t length, const KeyRows& to,
                                     std::int64_t selected_length) {
  source_.rebind(from);
  out.set(length_, length);
  out.set(tiles, divide_up(length, max_tile_));
  out.set(selected_length_, selected_length);
  out.rebind(keys_, to.keys);
  out.rebind(positions_, to.positions.value_or(to.keys));
  return task.rows * divide_up(length, max_tile_);
}

void SelectionKernel::take(Value at, Value place) {
  const Value from = start_ + out.as_index(at), to = row * selected_length_ + out.as_index(place);
  const Value element = source_.element(from), position = source_.position(from, row_start_);
  out.store(keys_, to, element);
  out.store(positions_, to, position);
}

namespace {

KeyRows new_key_rows(const SortTask& task, std::int64_t length, Plan& plan) {
  return {plan.add_temporary(task.rows * length * size_of(task.type)),
          plan.add_temporary(task.rows * length * size_of(task.position_type))};
}

/// Each tile selects its own first elements, and the next launch selects among those.
KeyRows select_in_rounds(SelectionKernel& kernel, TileSelector& selector, Slot keys,
                         std::int64_t tile, Plan& plan) {
  const SortTask& task = kernel.task;
  selector.select_in_tile();
  KeyRows rows{keys};
  for (std::int64_t length = task.length; length > task.count;) {
    const std::int64_t left = length / tile * task.count + std::min(length % tile, task.count);
    const KeyRows selected = new_key_rows(task, left, plan);
    kernel.out.add_launch(kernel.rebind(rows, length, selected, left));
    rows = selected;
    length = left;
  }
  kernel.out.add_to(plan);
  return rows;
}

/// One kernel is launched for each stage. Every group repeats the search as far as the earlier
/// stages' histograms take it, which saves a launch for each digit.
KeyRows select_across_tiles(SelectionKernel& kernel, TileSelector& selector, Slot keys,
                            const Target& target, Plan& plan) {
  const SortTask& task = kernel.task;
  StepWriter& out = kernel.out;
  const int digits = task.digits();
  const KeyRows selected = new_key_rows(task, task.count, plan);
  const std::int64_t groups = kernel.rebind({keys}, task.length, selected, task.count);
  const Type type = out.index_type();
  const Slot histogram_slot = plan.add_temporary(task.rows * digits * digit_count * size_of(type));
  const Slot count_slot = plan.add_temporary(2 * groups * size_of(type));
  const Value histograms = out.bound("histograms", integer_type(false, size_of(type)),
                                     ir::Passing::write_pointer, histogram_slot, 0);
  // For each row, each tile's count of keys below the cut, and then each tile's count of ties.
  const Value counts = out.bound("counts", type, ir::Passing::write_pointer, count_slot, 0);
  const Value below = 2 * kernel.row * kernel.tiles + kernel.tile, tied = below + kernel.tiles;
  const Value stage = out.number("stage", 0);

  const auto histogram = [&](Value digit) { return (kernel.row * digits + digit) * digit_count; };
  const CutSearch search(out, task, kernel.count);
  out.loop(0, ir::minimum(stage, digits), 1, [&](Value digit) {
    out.when(search.is_open(), [&] { selector.narrow(search, histograms, histogram(digit)); });
  });
  const auto count = [&] {
    selector.count(search.cut(), [&](Value keys_below, Value ties) {
      out.store(counts, below, out.as_index(keys_below));
      out.store(counts, tied, out.as_index(ties));
    });
  };
  const auto take = [&] {
    selector.take(search.cut(), out.load(counts, below), out.load(counts, tied));
  };
  out.when(search.is_open() | (stage >= digits), [&] {
    selector.load();
    out.when(
        stage < digits, [&] { selector.add_digits(search, histograms, histogram(stage)); },
        [&] { out.when(ir::equal(stage, digits), count, take); });
  });

  for (int i = 0; i < digits + 2; ++i) {
    out.set(stage, i);
    out.add_launch(groups);
  }
  std::vector<Step> stages = steps_of(plan, [&] { out.add_to(plan); });
  stages[0].cleared = histogram_slot.index;
  plan.steps.insert(plan.steps.end(), stages.begin(), stages.end() - 1);
  add_running_counts(count_slot, type, 2 * task.rows, groups / task.rows, target, plan);
  plan.steps.push_back(stages.back());
  return selected;
}

}  // namespace

KeyRows select_first(const SortTask& task, Slot keys, const Target& target, Plan& plan) {
  const bool on_gpu = target.has_groups();
  const SelectionShape shape = (on_gpu ? gpu_selection_shape : cpu_selection_shape)(task, target);
  const bool in_tiles = task.count <= shape.max_tile_count;
  SelectionKernel kernel(in_tiles ? "select_in_tiles" : "select_across_tiles", task, shape.items,
                         shape.tile, keys, target);
  const auto selector = (on_gpu ? gpu_selector : cpu_selector)(kernel, shape, target);
  return in_tiles ? select_in_rounds(kernel, *selector, keys, shape.tile, plan)
                  : select_across_tiles(kernel, *selector, keys, target, plan);
}

}  // namespace weft::detail
