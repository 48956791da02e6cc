// Two steps are ordered if one may write what the other may touch.
#include "exec/dependencies.hpp"

#include <bitset>

namespace weft::detail {
namespace {

/// Every so many steps one waits for all before it, and all after wait for it, which keeps the
/// search linear.
constexpr std::size_t window = 256;

bool conflict(const Claims& first, const Claims& second) {
  for (const Claim& a : first) {
    for (const Claim& b : second) {
      if ((a.writes || b.writes) && a.in == b.in && a.first <= b.last && b.first <= a.last)
        return true;
    }
  }
  return false;
}

std::size_t longest_chain(const Dependencies& steps) {
  std::vector<std::size_t> lengths(steps.size(), 1);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const std::size_t earlier : steps[i])
      lengths[i] = std::max(lengths[i], lengths[earlier] + 1);
  }
  return steps.empty() ? 0 : std::ranges::max(lengths);
}

}  // namespace

// A library is taken to write all its operands but the function's inputs, which no step writes.
Claims claims_of(const Step& step, const LoadedPlan& loaded, const Regions& regions,
                 const MemoryPlan& memory) {
  using In = Claim::In;
  Claims claims;
  const auto add = [&](Slot slot, bool writes) {
    const std::size_t index = slot.index;
    if (slot.role == Slot::Role::temporary) {
      const std::size_t first = memory.offsets[index];
      const std::size_t bytes = std::max<std::int64_t>(loaded.plan.temporaries[index].bytes, 1);
      claims.push_back({In::workspace, first, first + bytes - 1, writes});
    } else if (slot.role == Slot::Role::input) {
      if (const auto region = regions.inputs[index])
        claims.push_back({In::region, *region, *region, false});
    } else if (slot.role == Slot::Role::result) {
      const std::size_t number = regions.results[index].value_or(index);
      claims.push_back(
          {regions.results[index] ? In::region : In::new_result, number, number, writes});
    } else if (slot.role == Slot::Role::status || slot.role == Slot::Role::print_buffer) {
      claims.push_back({In::reports, 0, 0, true});  // prints and faults keep their order
    }
  };
  for (const Binding& binding : step.bindings) {
    add(binding.slot,
        step.call || step.control ||
            std::ranges::count(loaded.kernel_of(step).read_only, binding.position) == 0);
  }
  if (step.cleared) add({Slot::Role::temporary, *step.cleared}, true);
  return claims;
}

Dependencies dependencies_of(const std::vector<Claims>& steps) {
  Dependencies result(steps.size());
  // Of the steps since the last barrier, by their distance from it.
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

// A fork and a join cost about what a small kernel or two do.
bool is_wide(const Dependencies& steps) {
  const std::size_t saved = steps.size() - longest_chain(steps);
  return saved >= 3 && 4 * saved >= steps.size();
}

MemoryPlan memory_for_branches(const LoadedPlan& loaded, const Regions& regions) {
  const auto dependencies_in = [&](const MemoryPlan& memory) {
    std::vector<Claims> claims;
    claims.reserve(loaded.plan.steps.size());
    for (const Step& step : loaded.plan.steps)
      claims.push_back(claims_of(step, loaded, regions, memory));
    return dependencies_of(claims);
  };
  MemoryPlan tight(loaded.plan), spread(loaded.plan, true);
  const Dependencies apart = dependencies_in(spread);
  if (!is_wide(apart)) return tight;
  if (longest_chain(apart) < longest_chain(dependencies_in(tight))) return spread;
  tight.is_spread = true;  // for its work areas
  return tight;
}

}  // namespace weft::detail
