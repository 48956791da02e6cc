// Places temporaries and work areas.
#include "exec/memory_plan.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

namespace weft::detail {
namespace {

/// A step with a larger buffer fills a GPU by itself, so it gains nothing from being spread.
constexpr std::int64_t small_bytes = std::int64_t{2} << 20;
/// The memory that spreading may add for temporaries, and again for work areas. Both together
/// should fit in a GPU's L2 cache.
constexpr std::int64_t max_spread_bytes = std::int64_t{8} << 20;

/// Bounds the number of gaps that spreading adds, and so the time of the first-fit search.
constexpr std::size_t max_idle = 256;

/// Keeps each buffer as aligned as a GPU's own allocations are.
std::int64_t rounded(std::int64_t bytes) {
  constexpr std::int64_t alignment = 256;
  return divide_up(bytes, alignment) * alignment;
}

/// Maps the start of each free range to its end. Searching the gaps rather than the temporaries
/// stays fast when very many are alive, as in a gradient.
using Gaps = std::map<std::int64_t, std::int64_t>;

std::int64_t take_gap(Gaps& gaps, std::int64_t size) {
  const auto gap =
      std::ranges::find_if(gaps, [&](const auto& it) { return it.second - it.first >= size; });
  if (gap == gaps.end()) throw OutOfMemory("a function's temporaries exceed any memory.");
  const auto [start, end] = *gap;
  gaps.erase(gap);
  if (start + size < end) gaps[start + size] = end;
  return start;
}

void add_gap(Gaps& gaps, std::int64_t start, std::int64_t end) {
  if (const auto next = gaps.extract(end)) end = next.mapped();
  const auto after = gaps.lower_bound(start);
  const bool extends = after != gaps.begin() && std::prev(after)->second == start;
  gaps[extends ? std::prev(after)->first : start] = end;
}

}  // namespace

// First fit: at its first step, each temporary takes the lowest gap that is large enough.
MemoryPlan::MemoryPlan(const Plan& plan, bool spreads)
    : offsets(plan.temporaries.size(), -1), is_spread(spreads) {
  std::map<std::int64_t, std::int64_t> taken;  // from start to end
  std::deque<std::int64_t> idle;               // starts, the oldest first
  std::int64_t idle_bytes = 0;
  Gaps gaps{{0, INT64_MAX}};
  const auto release = [&](std::int64_t start) {
    const std::int64_t end = taken.extract(start).mapped();
    add_gap(gaps, start, end);
    return end - start;
  };
  for (std::size_t number = 0; number < plan.steps.size(); ++number) {
    std::set<std::int64_t> ending;
    for (const Binding& binding : plan.steps[number].bindings) {
      if (binding.slot.role != Slot::Role::temporary) continue;
      const Temporary& temporary = plan.temporaries[binding.slot.index];
      std::int64_t& offset = offsets[binding.slot.index];
      if (offset < 0) {
        const std::int64_t size = rounded(std::max<std::int64_t>(temporary.bytes, 1));
        offset = take_gap(gaps, size);
        bytes = std::max(bytes, taken[offset] = offset + size);
      }
      if (temporary.last_step == number) ending.insert(offset);
    }
    for (const std::int64_t offset : ending) {
      const std::int64_t size = taken[offset] - offset;
      if (spreads && size <= small_bytes) {
        idle.push_back(offset);
        idle_bytes += size;
      } else {
        release(offset);
      }
    }
    for (; idle_bytes > max_spread_bytes || idle.size() > max_idle; idle.pop_front())
      idle_bytes -= release(idle.front());
  }
}

WorkAreas::WorkAreas(const MemoryPlan& memory, const PlanResources& resources) : end(memory.bytes) {
  std::int64_t next = 0;
  for (const PreparedCall& call : resources.calls) {
    const std::int64_t size = rounded(static_cast<std::int64_t>(call.work_bytes));
    if (!memory.is_spread || size > small_bytes || next + size > max_spread_bytes) next = 0;
    offsets.push_back(memory.bytes + next);
    next += size;
    end = std::max(end, memory.bytes + next);
  }
}

}  // namespace weft::detail
