// Derives the traffic of steps from their nests or buffers.
#include "loops/traffic.hpp"

#include <algorithm>
#include <map>

#include "codegen/number.hpp"
#include "core/layout.hpp"

namespace weft::detail {
namespace {

Touch touch_of(const Nest& nest, const Access& access, bool writes) {
  const std::int64_t unit = size_of(ir::memory_type(access.type));
  Touch touch{access.slot, access.offset.constant * unit, {access.type, {}, {}}, writes};
  touch.is_irregular = !access.offset.derived.empty();
  for (int loop = 0; loop < nest.rank(); ++loop) {
    if (!nest.varies_along(access.offset, loop)) continue;
    touch.layout.shape.push_back(nest.extents[loop]);
    touch.layout.strides.push_back(access.offset.loops[loop] * unit);
  }
  return touch;
}

bool depends_on_data(const Nest& nest) {
  return nest.scatter ||
         std::ranges::count(nest.derived, Derived::Form::indirect, &Derived::form) > 0 ||
         std::ranges::count(nest.program, Instruction::Form::search, &Instruction::form) > 0;
}

/// Whether it reads a slice of a pad or concatenation that leaves out over 1/32 of an operand.
bool skips_part(const Nest& nest) {
  return std::ranges::any_of(nest.derived, [&](const Derived& counter) {
    const auto [low, high] = nest.range_of(counter.of);
    const std::int64_t skipped =
        std::max<std::int64_t>(low, 0) + std::max<std::int64_t>(counter.bound - high, 0);
    return counter.form == Derived::Form::clamp && 32 * skipped > counter.bound;
  });
}

}  // namespace

void note_traffic(const Nest& nest, std::size_t first, Plan& plan) {
  if (first == plan.steps.size() || depends_on_data(nest) || skips_part(nest)) return;
  for (std::size_t step = first; step < plan.steps.size(); ++step)
    plan.steps[step].traffic.emplace();
  for (const Access& read : nest.reads)
    plan.steps[first].traffic->push_back(touch_of(nest, read, false));
  std::vector<Touch>& last = *plan.steps.back().traffic;
  for (const Output& output : nest.outputs) last.push_back(touch_of(nest, output.access, true));
}

void note_traffic(const std::vector<BufferRef>& buffers, std::size_t first, Plan& plan) {
  if (first == plan.steps.size() || (first + 1 < plan.steps.size() && !plan.steps.back().call))
    return;
  std::vector<Touch>& all = plan.steps.back().traffic.emplace();
  for (const BufferRef& buffer : buffers) {
    if (buffer.slot.role != Slot::Role::argument)
      all.push_back({buffer.slot, buffer.offset, buffer.layout, &buffer == &buffers.back()});
  }
}

// A roll, a pad or a reshape reads all of its operand, unless it has too few points for that.
void finish_traffic(const std::vector<std::optional<BufferRef>>& buffers, Plan& plan) {
  std::map<Slot, const BufferRef*> largest;
  for (const std::optional<BufferRef>& buffer : buffers) {
    if (!buffer) continue;
    const BufferRef*& known = largest[buffer->slot];
    if (known == nullptr || byte_count(known->layout) < byte_count(buffer->layout))
      known = &*buffer;
  }
  const auto settle = [&](Touch& touch) {
    if (!touch.is_irregular) return true;
    const BufferRef* whole = largest[touch.slot];
    if (whole == nullptr || byte_count(touch.layout) < byte_count(whole->layout)) return false;
    touch = {touch.slot, whole->offset, whole->layout, touch.writes};
    return true;
  };
  for (Step& step : plan.steps) {
    if (step.traffic && !std::ranges::all_of(*step.traffic, settle)) step.traffic.reset();
  }
}

PlanCost cost_of(const Plan& plan) {
  PlanCost cost;
  for (std::size_t step = 0; const Note& note : plan.notes) {
    const std::int64_t before = cost.launches;
    for (; step < note.end_step; ++step) cost.launches += plan.steps[step].control ? 0 : 1;
    if (cost.launches > before) cost.bytes += note.bytes_read + note.bytes_written;
  }
  return cost;
}

}  // namespace weft::detail
