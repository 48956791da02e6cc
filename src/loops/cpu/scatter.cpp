// Emits scatters for the CPU. Every element gets its updates in the order of a sequential loop.
#include "loops/scatter.hpp"

#include "loops/emitters.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// Computes the updates of the points `[begin, end)` on the CPU. For each run of up to `lanes` of
/// them, it gives each update with its position and its lane to `keep`, and then calls `finish`
/// with their number.
void sweep_updates(NestWriter& out, Value begin, Value end, int lanes,
                   const std::function<void(const ScatterUpdate&, Value, Value)>& keep,
                   const ir::Builder::LoopBody& finish) {
  const int inner = out.nest().rank() - 1;
  const Value next = out.variable("next", begin);
  out.forever([&] {
    const Value first = out.read(next);
    out.when(first >= end, [&] { out.jump(true); });
    Point point = out.origin();
    out.unravel(first, 0, inner + 1, point);
    const Value column = point[inner];
    const Value run = ir::minimum(ir::minimum(end - first, out.extent(inner) - column), lanes);
    out.lanes(run, lanes, [&](Value lane) {
      point[inner] = column + lane;
      keep(updates_at(out, point)[0], first + lane, lane);
    });
    finish(run);
    out.assign(next, first + run);
  });
}

void apply_plainly(NestWriter& out, Value offset, Number value) {
  const Value memory = out.pointer(out.nest().main_write());
  if (const std::optional<Op> op = combiner_of(out.nest())) {
    std::vector<Value> parts(ir::parts_of(value.type()));
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = out.load(memory, offset + i);
    value = ir::apply(*op, std::array{ir::from_memory(value.type(), parts), value});
  }
  store_parts(out, memory, offset, value);
}

/// The updates of a batch, sorted by bucket within each task's span of them.
struct SortedUpdates {
  /// Binds the three temporaries.
  SortedUpdates(NestWriter& out, const std::array<Slot, 3>& slots, ir::Passing passing)
      : offsets(out.bound("offsets", Type::i32, passing, slots[0], 0)),
        values(out.bound("values", ir::memory_type(out.nest().main_write().type), passing, slots[1],
                         0)),
        starts(out.bound("starts", Type::i32, passing, slots[2], 0)) {}

  Value offsets, values;
  Value starts;  ///< for each task, where each bucket starts, and where the last one ends
};

/// Writes a counting sort. Updates that are not wanted go to one more bucket, which nothing
/// applies.
void write_bucket_sort(NestWriter& out, const CpuBucketedScatter& schedule, Value batch_start,
                       const SortedUpdates& sorted) {
  const Nest& nest = out.nest();
  const int span = schedule.points_per_task, buckets = schedule.buckets;
  const int parts = ir::parts_of(nest.main_write().type);
  const std::int64_t scalars = nest.scatter.value().dense_count * parts;
  const Value task = out.group_index(), begin = batch_start + task * span;
  const Value count = ir::minimum(out.number("count", nest.point_count()) - begin, span);
  const Value scale = out.number("scale", (std::int64_t{buckets} << 32) / scalars);
  const Value offsets = out.array("offsets", Type::i32, span);
  const Value keys = out.array("keys", Type::u8, span);
  const ir::NumberStore values(out, "values", nest.main_write().type, span);
  const auto keep = [&](const ScatterUpdate& update, Value position, Value /*lane*/) {
    const Value bucket = ir::select(update.is_wanted, (update.offset * scale) >> 32, buckets);
    out.store(keys, position - begin, out.convert(bucket, Type::u8));
    out.store(offsets, position - begin, out.convert(update.offset, Type::i32));
    values.store(position - begin, update.value);
  };
  sweep_updates(out, begin, begin + count, schedule.lanes, keep, [](Value) {});

  const Value places = out.array("places", Type::i32, buckets + 1);
  const Value zero = out.constant(Type::i32, 0);
  const auto take_place = [&](Value i) {
    const Value key = out.as_index(out.load(keys, i)), place = out.load(places, key);
    out.store(places, key, place + 1);
    return task * span + out.as_index(place);
  };
  out.loop(out.index(0), buckets + 1, 1, [&](Value bucket) { out.store(places, bucket, zero); });
  out.loop(0, count, 1, take_place);
  const Value total = out.variable("total", zero);
  out.loop(out.index(0), buckets + 1, 1, [&](Value bucket) {
    const Value start = out.read(total);
    out.assign(total, start + out.load(places, bucket));
    out.store(places, bucket, start);
    out.store(sorted.starts, task * (buckets + 1) + bucket, start);
  });
  out.loop(0, count, 1, [&](Value i) {
    const Value place = take_place(i);
    out.store(sorted.offsets, place, out.load(offsets, i));
    store_parts(out, sorted.values, place * parts, values.load(i));
  });
}

void write_bucket_updates(NestWriter& out, const CpuBucketedScatter& schedule, Value tasks,
                          const SortedUpdates& sorted) {
  const Type type = out.nest().main_write().type;
  out.loop(0, tasks, 1, [&](Value task) {
    const auto start = [&](Value bucket) {
      return task * schedule.points_per_task +
             out.as_index(out.load(sorted.starts, task * (schedule.buckets + 1) + bucket));
    };
    out.loop(start(out.group_index()), start(out.group_index() + 1), 1, [&](Value i) {
      std::vector<Value> parts(ir::parts_of(type));
      for (std::size_t k = 0; k < parts.size(); ++k)
        parts[k] = out.load(sorted.values, i * parts.size() + k);
      apply_plainly(out, out.as_index(out.load(sorted.offsets, i)), ir::from_memory(type, parts));
    });
  });
}

}  // namespace

// The offsets and values are computed in vector lanes, and then applied one by one, in order.
void emit_kernels(const Nest& nest, const CpuScatter& schedule, const Target& target, Plan& plan) {
  const std::int64_t count = nest.point_count(), span = schedule.points_per_task;
  NestWriter out(nest, scatter_name(nest), 1, target);
  const Value length = out.number("span", span), begin = out.group_index() * length;
  const Value offsets = out.array("offsets", Type::i64, schedule.lanes);
  const ir::NumberStore values(out, "values", nest.main_write().type, schedule.lanes);
  constexpr std::int64_t nowhere = INT64_MIN;
  const auto keep = [&](const ScatterUpdate& update, Value /*position*/, Value lane) {
    out.store(offsets, lane, ir::select(update.is_wanted, update.offset, nowhere));
    values.store(lane, update.value);
  };
  const Value end = ir::minimum(begin + length, out.number("count", count));
  sweep_updates(out, begin, end, schedule.lanes, keep, [&](Value run) {
    out.loop(0, run, 1, [&](Value lane) {
      const Value offset = out.load(offsets, lane);
      out.when(offset > nowhere, [&] { apply_plainly(out, offset, values.load(lane)); });
    });
  });
  out.add_launch(divide_up(count, span));
  out.add_to(plan);
}

void emit_kernels(const Nest& nest, const CpuBucketedScatter& schedule, const Target& target,
                  Plan& plan) {
  const std::int64_t span = schedule.points_per_task, tasks = divide_up(nest.point_count(), span);
  const std::int64_t batch = std::min(schedule.tasks_per_batch, tasks);
  const std::array slots{plan.add_temporary(batch * span * size_of(Type::i32)),
                         plan.add_temporary(batch * span * size_of(nest.main_write().type)),
                         plan.add_temporary(batch * (schedule.buckets + 1) * size_of(Type::i32))};
  NestWriter sorting(nest, "sort_updates", 1, target),
      applying(nest, scatter_name(nest), 1, target);
  const Value batch_start = sorting.number("first", 0), sorted_tasks = applying.number("tasks", 0);
  write_bucket_sort(sorting, schedule, batch_start, {sorting, slots, ir::Passing::write_pointer});
  write_bucket_updates(applying, schedule, sorted_tasks,
                       {applying, slots, ir::Passing::read_pointer});
  for (std::int64_t task = 0; task < tasks; task += batch) {
    sorting.set(batch_start, task * span);
    sorting.add_launch(std::min(batch, tasks - task));
    applying.set(sorted_tasks, std::min(batch, tasks - task));
    applying.add_launch(schedule.buckets);
  }
  // Each writer adds its launches together, but they must alternate.
  const std::size_t first = plan.steps.size();
  sorting.add_to(plan);
  applying.add_to(plan);
  const std::vector<Step> steps(plan.steps.begin() + static_cast<std::ptrdiff_t>(first),
                                plan.steps.end());
  for (std::size_t i = 0; i < steps.size(); ++i)
    plan.steps[first + i] = steps[i / 2 + i % 2 * (steps.size() / 2)];
}

}  // namespace weft::detail
