// Stable sorts of dense rows: short ones by counting, and the rest by radix, lowest digit first.
#include "codegen/number.hpp"
#include "loops/lowering.hpp"
#include "loops/schedules.hpp"
#include "ops/sort/kernels/radix_pass.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// A group takes whole rows. Each item counts the keys of its row that go before its own.
void sort_by_counting(const SortTask& task, Slot keys, Slot result, const Target& target,
                      Plan& plan) {
  StepWriter out(text("sort_short_rows_{}", ir::short_name(task.type)), group_items,
                 task.is_narrow(), target);
  const Type bits = integer_type(false, size_of(task.type));
  const std::int64_t span = group_items / task.length * task.length;
  const Value item = out.item_index();
  const Value length = out.number("length", task.length, Type::i32);
  const Value per_group = out.number("span", span);
  const Value start = out.as_index(out.group_index()) * per_group;
  const Value size = ir::minimum(out.number("count", task.rows * task.length) - start, per_group);
  const Value element = out.load(out.bound("keys", bits, ir::Passing::read_pointer, keys, 0),
                                 start + ir::minimum(out.as_index(item), size - 1));
  const Value key = ordered_key(task, element);
  const Value shared = out.array("keys", key.type(), group_items);
  out.store(shared, item, key);
  out.barrier();
  out.when(out.as_index(item) < size, [&] {
    const Value first = item - item % length;
    const Value place = out.variable("place", first);
    out.counted_loop(first, first + length, 1, [&](Value at) {
      const Value other = out.load(shared, at);
      const Value is_before = (other < key) | (ir::equal(other, key) & (at < item));
      out.assign(place, out.read(place) + out.convert(is_before, Type::i32));
    });
    const Value value = task.sort.gives_positions ? out.convert(item - first, Type::i64) : element;
    out.store(out.bound("sorted", value.type(), ir::Passing::write_pointer, result, 0),
              start + out.as_index(out.read(place)), value);
  });
  out.add_launch(divide_up(task.rows * task.length, span));
  out.add_to(plan);
}

/// The exclusive sums of dense rows, in place.
Nest running_counts(Slot counts, Type type, std::int64_t rows, std::int64_t length) {
  using Form = Instruction::Form;
  Nest nest;
  nest.extents = {rows, length};
  nest.kept = 1;
  nest.reads = {{counts, type, {0, {length, 1}, {}}}};
  nest.outputs = {{nest.reads[0], 0}};
  nest.indices = {{0, {0, 0}, {}}};
  nest.program = {{Form::load, type},
                  {Form::side, type, 0},
                  {Form::side, type, 1},
                  {Form::apply, type, 0, Op::add, {1, 2}},
                  {Form::index, type}};
  nest.scan = {true, 3, 4};
  return nest;
}

/// Removes from the plan the steps that `add` appends to it, and gives them.
std::vector<Step> steps_of(Plan& plan, const std::function<void()>& add) {
  const auto known = std::ssize(plan.steps);
  add();
  std::vector<Step> added(plan.steps.begin() + known, plan.steps.end());
  plan.steps.resize(known);
  return added;
}

std::vector<PassSlots> slots_of_passes(const SortTask& task, Slot keys, Slot result, Plan& plan) {
  const int passes = 8 * size_of(task.type) / digit_bits;
  const auto buffer = [&](Type type, bool is_needed) {
    return is_needed ? plan.add_temporary(task.rows * task.length * size_of(type)) : result;
  };
  // The result is written by every second pass, counted from the last.
  const bool indexes = task.sort.gives_positions;
  const Slot key_buffers[] = {buffer(task.type, indexes && passes > 2),
                              buffer(task.type, passes > 1)};
  const Slot position_buffers[] = {result, buffer(task.position_type(), indexes && passes > 1)};
  std::vector<PassSlots> all{{keys, {}, keys, {}}};
  for (int left = passes - 1; left >= 0; --left) {
    PassSlots& pass = all.back();
    pass.sorted_keys = key_buffers[left % 2];
    pass.sorted_positions = position_buffers[left % 2];
    if (left > 0) all.push_back({pass.sorted_keys, {}, pass.sorted_positions, {}});
  }
  return all;
}

void sort_by_radix(const SortTask& task, Slot keys, Slot result, const Target& target, Plan& plan) {
  const std::vector<PassSlots> passes = slots_of_passes(task, keys, result, plan);
  const std::int64_t tiles = tiles_per_row(task, target);
  const Type count_type = index_type_for(task.is_narrow(), target);
  const Slot counts =
      tiles > 1 ? plan.add_temporary(task.rows * tiles * digit_count * size_of(count_type))
                : result;
  const auto launches_of = [&](RadixJob job) {
    return steps_of(plan, [&] { add_radix_launches(job, task, counts, passes, target, plan); });
  };
  const std::vector<Step> moving = launches_of(RadixJob::move);
  if (tiles == 1) {
    plan.steps.insert(plan.steps.end(), moving.begin(), moving.end());
    return;
  }
  const std::vector<Step> counting = launches_of(RadixJob::count);
  const Nest sums = running_counts(counts, count_type, task.rows, tiles * digit_count);
  const std::vector<Step> summing =
      steps_of(plan, [&] { emit(sums, choose_schedule(sums, target), target, plan); });
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    plan.steps.push_back(counting[pass]);
    plan.steps.insert(plan.steps.end(), summing.begin(), summing.end());
    plan.steps.push_back(moving[pass]);
  }
}

}  // namespace

void schedule_sort(const Sort& sort, const BufferRef& keys, const BufferRef& result,
                   const Target& target, Plan& plan) {
  const std::int64_t length = keys.layout.shape.back();
  const SortTask task{keys.layout.type, count_of(keys.layout.shape) / length, length, sort};
  // Counting takes quadratic time, which is still less than the radix passes over a short row.
  const bool is_short = length <= (target.has_groups() ? group_items : 8 * size_of(task.type));
  (is_short ? sort_by_counting : sort_by_radix)(task, keys.slot, result.slot, target, plan);
}

}  // namespace weft::detail
