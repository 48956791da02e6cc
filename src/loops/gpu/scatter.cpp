// Emits scatters for GPUs: kernels that store or add at positions which depend on data.
#include "loops/scatter.hpp"

#include "loops/emitters.hpp"

namespace weft::detail {
namespace {

using ir::AtomicKind;
using ir::Number;
using ir::Value;
using Mode = node::Scatter::Mode;

Type atomic_type(Type part) {
  return kind_of(part) == Kind::floating ? part : integer_type(false, size_of(part));
}

class GpuScatterEmitter {
 public:
  GpuScatterEmitter(const Nest& nest, const Target& target)
      : nest_(nest),
        scatter_(nest.scatter.value()),
        unit_(ir::memory_type(nest.main_write().type)),
        subgroup_width_(target.subgroup_width),
        out_(nest, scatter_name(nest), group_items, target) {}

  void emit(const GpuScatter& schedule, Plan& plan) {
    const std::int64_t count = nest_.point_count();
    const int unroll = schedule.unroll;
    const Value length = out_.number("span", schedule.points_per_group);
    const Value begin = out_.as_index(out_.group_index()) * length;
    const Value end = ir::minimum(begin + length, out_.number("count", count));
    const auto update_all = [&](const std::function<void(const ScatterUpdate&)>& apply) {
      // Items that exchange updates must all take the same number of iterations.
      const Value item = out_.as_index(out_.item_index());
      out_.loop(schedule.interleaves ? begin : begin + item, end,
                std::int64_t{unroll} * group_items, [&](Value start) {
                  const Value first = schedule.interleaves ? start + item : start;
                  std::vector<ScatterUpdate> updates;
                  for (int i = 0; i < unroll; ++i) {
                    Point point = out_.origin();
                    out_.unravel(ir::minimum(first + i * group_items, end - 1), 0, nest_.rank(),
                                 point);
                    for (ScatterUpdate& update : updates_at(out_, point)) {
                      update.is_wanted = update.is_wanted & (first + i * group_items < end);
                      updates.push_back(update);
                    }
                  }
                  if (schedule.interleaves) interleave(updates);
                  for (const ScatterUpdate& update : updates)
                    out_.when(update.is_wanted, [&] { apply(update); });
                });
    };
    const Value memory = out_.pointer(nest_.main_write());
    if (schedule.privatises) {
      privatise(
          scatter_.dense_count * ir::parts_of(nest_.main_write().type), memory,
          [&](Value sums) { update_all([&](const ScatterUpdate& update) { add(sums, update); }); });
    } else if (!combiner_of(nest_)) {
      update_all([&](const ScatterUpdate& update) {
        store_parts(out_, memory, update.offset, update.value);
      });
    } else if (size_of(unit_) >= 4) {
      const Value words = out_.alias(memory, integer_type(false, size_of(unit_)));
      update_all([&](const ScatterUpdate& update) {
        if (scatter_.mode == Mode::add) add(memory, update);
        else combine_in_word(words, update.offset, out_.constant(Type::u32, 0), update.value);
      });
    } else {
      const std::int64_t bytes = nest_.main_write().offset.constant * size_of(unit_);
      const std::int64_t skipped = (nest_.main_write().misalignment + bytes) & 3;
      const Value words = out_.bound("words", Type::u32, ir::Passing::write_pointer,
                                     nest_.main_write().slot, bytes - skipped);
      const Value start = out_.number("skipped", skipped, Type::i64);
      update_all([&](const ScatterUpdate& update) {
        const Value byte = start + out_.convert(update.offset, Type::i64) * size_of(unit_);
        combine_in_word(words, byte >> 2, out_.convert(byte & 3, Type::u32) * 8, update.value);
      });
    }
    out_.add_launch(divide_up(count, schedule.points_per_group));
    out_.add_to(plan);
  }

 private:
  /// Lists each subgroup's updates point by point, and deals them out to its items in turn.
  void interleave(std::vector<ScatterUpdate>& updates) {
    const int count = static_cast<int>(updates.size());
    const Value offsets = out_.array("offsets", out_.index_type(), count * group_items);
    const ir::NumberStore values(out_, "values", nest_.main_write().type, count * group_items);
    const Value nowhere = out_.index(out_.index_type() == Type::i32 ? INT32_MIN : INT64_MIN);
    const Value item = out_.item_index(), lane = item % subgroup_width_;
    for (int i = 0; i < count; ++i) {
      out_.store(offsets, item * count + i,
                 ir::select(updates[i].is_wanted, updates[i].offset, nowhere));
      values.store(item * count + i, updates[i].value);
    }
    out_.subgroup_barrier();
    for (int i = 0; i < count; ++i) {
      const Value place = (item - lane) * count + i * subgroup_width_ + lane;
      const Value offset = out_.load(offsets, place);
      updates[i] = {offset > nowhere, offset, values.load(place)};
    }
    out_.subgroup_barrier();
  }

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

  /// Combines the value with the element that starts at bit `shift` of a word, by compare-and-swap.
  /// GPUs lack atomics for 8 and 16 bits, and their atomic minimum and maximum drop NaN.
  void combine_in_word(Value words, Value index, Value shift, const Number& value) {
    const Type bits = integer_type(false, size_of(unit_));
    const Value old = out_.variable("old", out_.atomic(AtomicKind::load, words, index, {}));
    out_.forever([&] {
      const Value seen = out_.read(old), start = out_.convert(shift, seen.type());
      const Value before = out_.convert(seen >> start, bits);
      const Value part = out_.bitcast(before, unit_);
      const Number after = ir::apply(combiner_of(nest_).value(),
                                     std::array{ir::from_memory(value.type(), {&part, 1}), value});
      const Value change =
          out_.convert(out_.bitcast(ir::memory_parts(after)[0], bits) ^ before, seen.type());
      out_.when(ir::equal(change, 0), [&] { out_.jump(true); });
      const Value found =
          out_.atomic(AtomicKind::compare_exchange, words, index, {seen ^ (change << start), seen});
      out_.assign(old, found);
      out_.when(ir::equal(found, seen), [&] { out_.jump(true); });
    });
  }

  const Nest& nest_;
  NestScatter scatter_;
  Type unit_;
  int subgroup_width_;
  NestWriter out_;
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuScatter& schedule, const Target& target, Plan& plan) {
  GpuScatterEmitter(nest, target).emit(schedule, plan);
}

}  // namespace weft::detail
