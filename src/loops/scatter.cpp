// Emits scatters: kernels that store or add at positions which depend on data.
#include "loops/emitters.hpp"
#include "loops/nest_writer.hpp"

namespace weft::detail {
namespace {

using ir::AtomicKind;
using ir::Number;
using ir::Value;
using Mode = node::Scatter::Mode;

/// What one point does to the destination.
struct ScatterUpdate {
  Value is_wanted;
  Value offset;
  Number value;
};

ScatterUpdate update_at(NestWriter& out, const Point& point) {
  const NestScatter& scatter = out.nest().scatter.value();
  const auto values = out.evaluate_all(
      {out.nest().main_output().value, scatter.position, scatter.counter}, {point});
  return {values[1][0].real >= 0, out.write_offset(point), values[0][0]};
}

void store_parts(NestWriter& out, Value memory, Value offset, const Number& value) {
  const std::vector<Value> parts = ir::memory_parts(value);
  for (std::size_t i = 0; i < parts.size(); ++i) out.store(memory, offset + i, parts[i]);
}

Type atomic_type(Type part) {
  return kind_of(part) == Kind::floating ? part : integer_type(false, size_of(part));
}

class GpuScatterEmitter {
 public:
  GpuScatterEmitter(const Nest& nest, const Target& target)
      : nest_(nest),
        scatter_(nest.scatter.value()),
        unit_(ir::memory_type(nest.main_write().type)),
        out_(nest, scatter_.mode == Mode::add ? "scatter_add" : "scatter", group_items, target) {}

  void emit(const GpuScatter& schedule, Plan& plan) {
    const std::int64_t count = nest_.point_count();
    const int unroll = schedule.unroll;
    const Value length = out_.number("span", schedule.points_per_group);
    const Value begin = out_.as_index(out_.group_index()) * length;
    const Value end = ir::minimum(begin + length, out_.number("count", count));
    const auto update_all = [&](const std::function<void(const ScatterUpdate&)>& apply) {
      out_.loop(begin + out_.as_index(out_.item_index()), end, std::int64_t{unroll} * group_items,
                [&](Value first) {
                  std::vector<ScatterUpdate> updates;
                  for (int i = 0; i < unroll; ++i) {
                    Point point = out_.origin();
                    out_.unravel(ir::minimum(first + i * group_items, end - 1), 0, nest_.rank(),
                                 point);
                    updates.push_back(update_at(out_, point));
                  }
                  for (int i = 0; i < unroll; ++i)
                    out_.when(updates[i].is_wanted & (first + i * group_items < end),
                              [&] { apply(updates[i]); });
                });
    };
    const Value memory = out_.pointer(nest_.main_write());
    if (schedule.privatises) {
      privatise(
          scatter_.dense_count * ir::parts_of(nest_.main_write().type), memory,
          [&](Value sums) { update_all([&](const ScatterUpdate& update) { add(sums, update); }); });
    } else if (scatter_.mode != Mode::add) {
      update_all([&](const ScatterUpdate& update) {
        store_parts(out_, memory, update.offset, update.value);
      });
    } else if (size_of(unit_) >= 4) {
      update_all([&](const ScatterUpdate& update) { add(memory, update); });
    } else {
      const std::int64_t bytes = nest_.main_write().offset.constant * size_of(unit_);
      const std::int64_t skipped = (nest_.main_write().misalignment + bytes) & 3;
      const Value words = out_.bound("words", Type::u32, ir::Passing::write_pointer,
                                     nest_.main_write().slot, bytes - skipped);
      const Value start = out_.number("skipped", skipped, Type::i64);
      update_all([&](const ScatterUpdate& update) {
        add_within_word(words, start + out_.convert(update.offset, Type::i64) * size_of(unit_),
                        update.value);
      });
    }
    out_.add_launch(divide_up(count, schedule.points_per_group));
    out_.add_to(plan);
  }

 private:
  void add(Value memory, const ScatterUpdate& update) {
    const std::vector<Value> parts = update.value.parts();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      out_.atomic(AtomicKind::add, out_.alias(memory, atomic_type(unit_)), update.offset + i,
                  {out_.bitcast(parts[i], atomic_type(unit_))});
    }
  }

  /// Lets `fill` add into a zeroed copy of the destination, and then adds that to `memory`.
  void privatise(std::int64_t cells, Value memory, const ir::Builder::LoopBody& fill) {
    const Type type = atomic_type(unit_);
    const Type bits = integer_type(false, size_of(type));
    const Value zero =
        kind_of(type) == Kind::floating ? out_.constant(type, -0.0) : out_.constant(type, 0);
    const Value sums = out_.array("sums", type, GpuScatter::max_private_scalars);
    const Value count = out_.number("cells", cells, Type::i32);
    out_.loop(out_.item_index(), count, group_items,
              [&](Value cell) { out_.store(sums, cell, zero); });
    out_.barrier();
    fill(sums);
    out_.barrier();
    out_.loop(out_.item_index(), count, group_items, [&](Value cell) {
      const Value sum = out_.load(sums, cell);
      out_.when(!ir::equal(out_.bitcast(sum, bits), out_.bitcast(zero, bits)), [&] {
        add(memory, {{}, cell, sum});
      });
    });
  }

  /// GPUs lack atomics for 8 and 16 bits, so this updates the enclosing word by compare-and-swap.
  void add_within_word(Value words, Value byte, const Number& value) {
    const Type bits = integer_type(false, size_of(unit_));
    const Value shift = out_.convert(byte & 3, Type::u32) * 8;
    const Value old = out_.variable("old", out_.atomic(AtomicKind::load, words, byte >> 2, {}));
    out_.forever([&] {
      const Value seen = out_.read(old);
      const Value before = out_.convert(seen >> shift, bits);
      const Value part = out_.bitcast(before, unit_);
      const Number sum =
          ir::apply(Op::add, std::array{ir::from_memory(value.type(), {&part, 1}), value});
      const Value change =
          out_.convert(out_.bitcast(ir::memory_parts(sum)[0], bits) ^ before, Type::u32);
      const Value found = out_.atomic(AtomicKind::compare_exchange, words, byte >> 2,
                                      {seen ^ (change << shift), seen});
      out_.assign(old, found);
      out_.when(ir::equal(found, seen), [&] { out_.jump(true); });
    });
  }

  const Nest& nest_;
  NestScatter scatter_;
  Type unit_;
  NestWriter out_;
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuScatter& schedule, const Target& target, Plan& plan) {
  GpuScatterEmitter(nest, target).emit(schedule, plan);
}

// The offsets and values are computed in vector lanes, and then applied one by one, in order.
void emit_kernels(const Nest& nest, const CpuScatter& schedule, const Target& target, Plan& plan) {
  const NestScatter& scatter = nest.scatter.value();
  const Type type = nest.main_write().type;
  const std::int64_t count = nest.point_count(), span = schedule.points_per_task;
  const int inner = nest.rank() - 1, lanes = schedule.lanes;

  NestWriter out(nest, scatter.mode == Mode::add ? "scatter_add" : "scatter", 1, target);
  const Value length = out.number("span", span);
  const Value next = out.variable("next", out.group_index() * length);
  const Value end = ir::minimum(out.read(next) + length, out.number("count", count));
  const Value offsets = out.array("offsets", Type::i64, lanes);
  const ir::NumberStore values(out, "values", type, lanes);
  const Value memory = out.pointer(nest.main_write());
  constexpr std::int64_t nowhere = INT64_MIN;
  out.forever([&] {
    const Value first = out.read(next);
    out.when(first >= end, [&] { out.jump(true); });
    Point point = out.origin();
    out.unravel(first, 0, nest.rank(), point);
    const Value column = point[inner];
    const Value run = ir::minimum(ir::minimum(end - first, out.extent(inner) - column), lanes);
    out.lanes(run, lanes, [&](Value lane) {
      point[inner] = column + lane;
      const ScatterUpdate update = update_at(out, point);
      out.store(offsets, lane, ir::select(update.is_wanted, update.offset, nowhere));
      values.store(lane, update.value);
    });
    out.loop(0, run, 1, [&](Value lane) {
      const Value offset = out.load(offsets, lane);
      out.when(offset > nowhere, [&] {
        Number value = values.load(lane);
        if (scatter.mode == Mode::add) {
          std::vector<Value> parts(ir::parts_of(type));
          for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = out.load(memory, offset + i);
          value = ir::apply(Op::add, std::array{ir::from_memory(type, parts), value});
        }
        store_parts(out, memory, offset, value);
      });
    });
    out.assign(next, first + run);
  });
  out.add_launch(divide_up(count, span));
  out.add_to(plan);
}

}  // namespace weft::detail
