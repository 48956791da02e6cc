// Two steps are ordered if one may write what the other may touch.
#include "exec/dependencies.hpp"

#include <algorithm>
#include <bitset>

namespace weft::detail {
namespace {

/// One step in this many is a barrier, which orders all earlier steps before all later ones. That
/// keeps the search linear.
constexpr std::size_t window = 256;
/// A fork and a join cost about as much as one or two small kernels. So branches must take at least
/// this many steps off the critical path, and at least one step in `max_steps_per_saved`.
constexpr std::size_t min_saved_steps = 3;
constexpr std::size_t max_steps_per_saved = 4;

bool conflict(const MemoryUses& first, const MemoryUses& second) {
  for (const MemoryUse& a : first) {
    for (const MemoryUse& b : second) {
      if ((a.writes || b.writes) && a.space == b.space && a.first <= b.last && b.first <= a.last)
        return true;
    }
  }
  return false;
}

std::size_t critical_path(const Dependencies& steps) {
  std::vector<std::size_t> lengths(steps.size(), 1);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const std::size_t earlier : steps[i])
      lengths[i] = std::max(lengths[i], lengths[earlier] + 1);
  }
  return steps.empty() ? 0 : std::ranges::max(lengths);
}

}  // namespace

// A library call is assumed to write all its operands except input slots, which no step writes.
MemoryUses memory_uses_of(const Step& step, const LoadedPlan& loaded, const MemoryPlan& memory) {
  using Space = MemoryUse::Space;
  MemoryUses uses;
  const auto add = [&](Slot slot, bool writes) {
    const std::size_t index = slot.index;
    if (slot.role == Slot::Role::temporary) {
      const std::size_t first = memory.offsets[index];
      const std::size_t bytes = std::max<std::int64_t>(loaded.plan.temporaries[index].bytes, 1);
      uses.push_back({Space::workspace, first, first + bytes - 1, writes});
    } else if (slot.role == Slot::Role::input) {
      if (const auto region = loaded.plan.inputs[index].region)
        uses.push_back({Space::region, *region, *region, false});
    } else if (slot.role == Slot::Role::result) {
      const std::optional<std::size_t>& region = loaded.plan.result_regions[index];
      const std::size_t number = region.value_or(index);
      uses.push_back({region ? Space::region : Space::new_result, number, number, writes});
    } else if (slot.role == Slot::Role::status || slot.role == Slot::Role::print_buffer) {
      uses.push_back({Space::reports, 0, 0, true});  // prints and faults keep their order
    }
  };
  for (const Binding& binding : step.bindings) {
    add(binding.slot,
        step.call || step.control ||
            std::ranges::count(loaded.kernels[step.kernel].read_only, binding.position) == 0);
  }
  if (step.cleared) add({Slot::Role::temporary, *step.cleared}, true);
  return uses;
}

Dependencies dependencies_of(const std::vector<MemoryUses>& steps) {
  Dependencies result(steps.size());
  // The ancestors of each step since the last barrier. Steps are numbered from that barrier.
  std::vector<std::bitset<window>> ancestors(window + 1);
  for (std::size_t i = 1; i < steps.size(); ++i) {
    const std::size_t barrier = (i - 1) / window * window;
    std::bitset<window>& own = ancestors[i - barrier].reset();
    for (std::size_t j = i; j-- > barrier;) {
      const bool meets_barrier = i % window == 0 || (j == barrier && j > 0);
      if (own[j - barrier] || !(meets_barrier || conflict(steps[i], steps[j]))) continue;
      result[i].push_back(j);
      own |= ancestors[j - barrier];
      own.set(j - barrier);
    }
  }
  return result;
}

bool is_wide(const Dependencies& steps) {
  const std::size_t saved = steps.size() - critical_path(steps);
  return saved >= min_saved_steps && max_steps_per_saved * saved >= steps.size();
}

MemoryPlan memory_for_branches(const LoadedPlan& loaded) {
  const auto dependencies_in = [&](const MemoryPlan& memory) {
    std::vector<MemoryUses> uses;
    uses.reserve(loaded.plan.steps.size());
    for (const Step& step : loaded.plan.steps) uses.push_back(memory_uses_of(step, loaded, memory));
    return dependencies_of(uses);
  };
  MemoryPlan tight(loaded.plan), spread(loaded.plan, true);
  const Dependencies apart = dependencies_in(spread);
  if (!is_wide(apart)) return tight;
  if (critical_path(apart) < critical_path(dependencies_in(tight))) return spread;
  tight.is_spread = true;  // the work areas still gain from being spread
  return tight;
}

}  // namespace weft::detail
